//! What an assignment does, apart from the arrays that it does it to. The layers of a model repeat a few such patterns.

use std::mem::{Discriminant, discriminant};

use einloom_core::{ArrayType, Axes};

use crate::{ArrayId, Arrays, Assignment, Declaration, Origin};

/// An assignment over arrays of its own, with all that is declared of them but their values and their lineage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    assignment: Assignment,
    arrays: Vec<Blank>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Blank {
    ty: ArrayType,
    origin: Discriminant<Origin>,
    order: Axes,
    sparse_factor: Option<usize>,
    flags: [bool; 4],
}

impl Pattern {
    /// That of an assignment, and the arrays that fill its blanks, in the order of their first use.
    pub fn of(assignment: &Assignment, arrays: &Arrays) -> (Pattern, Vec<ArrayId>) {
        let (mut assignment, mut used) = (assignment.clone(), Vec::new());
        assignment.map_accesses(|access| access.array = access.array.numbered_in(&mut used));
        let blank = |&array: &ArrayId| {
            let Declaration { ty, origin, order, pinned, sparse_factor, is_correction, fixed, is_cold, lineage: _ } =
                &arrays[array];
            let (ty, order, flags) = (ty.clone(), order.clone(), [*pinned, *is_correction, *fixed, *is_cold]);
            Blank { ty, origin: discriminant(origin), order, sparse_factor: *sparse_factor, flags }
        };
        (Pattern { assignment, arrays: used.iter().map(blank).collect() }, used)
    }
}

impl ArrayId {
    /// Its position in `known`, to which it is added if it is new.
    pub fn numbered_in(self, known: &mut Vec<ArrayId>) -> ArrayId {
        ArrayId(known.iter().position(|&array| array == self).unwrap_or_else(|| {
            known.push(self);
            known.len() - 1
        }))
    }
}
