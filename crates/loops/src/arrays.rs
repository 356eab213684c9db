//! The arrays of a routine, and the order in which each lays out its axes.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Index as Lookup, IndexMut as LookupMut};

use einloom_core::{Array, ArrayType, Axes};

use crate::{Access, Assignment, Index, LoopId};

/// An array of one routine or kernel, by its position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArrayId(pub usize);

impl fmt::Display for ArrayId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a{}", self.0)
    }
}

/// Who, besides the routine's assignments, has a say in an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nobody: it may be laid out at will, or never be stored at all.
    Temporary,
    /// The caller, or another routine: it is stored, in row-major order.
    Interface,
    /// It holds this value.
    Constant(Array),
}

/// What is known of an array.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// Its type.
    pub ty: ArrayType,
    /// Who has a say in it.
    pub origin: Origin,
    /// The axes from outermost to innermost.
    pub order: Axes,
    /// Whether lowering chose to store this temporary, and in this order.
    pub pinned: bool,
    /// If it is a sum of products: the factor whose zeros let a term be left out, whatever the other is.
    pub sparse_factor: Option<usize>,
    /// Whether it is computed only in the rows where a guard is in doubt.
    pub is_correction: bool,
    /// Whether it follows from inputs that never change, so that work on it alone is done only once.
    pub fixed: bool,
    /// Whether it is one of more inputs than the caches hold, and so comes from memory on each call.
    pub is_cold: bool,
    /// For profiles: the op that defined it, and that op's operands.
    pub lineage: (Cow<'static, str>, Vec<ArrayId>),
}

impl Declaration {
    /// The number of its cells.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.ty.shape.numel()
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> Axes<i64> {
        let (mut strides, mut stride) = (Axes::from_elem(0, self.order.len()), 1);
        for &axis in self.order.iter().rev() {
            strides[axis] = stride;
            stride *= self.ty.shape[axis].max(1) as i64;
        }
        strides
    }
}

/// The arrays of a routine.
#[derive(Clone, Debug, Default)]
pub struct Arrays(Vec<Declaration>);

impl Arrays {
    /// Declares a row-major array.
    pub fn declare(&mut self, ty: ArrayType, origin: Origin) -> ArrayId {
        let order = (0..ty.shape.rank()).collect();
        self.0.push(Declaration {
            ty,
            origin,
            order,
            pinned: false,
            sparse_factor: None,
            is_correction: false,
            fixed: false,
            is_cold: false,
            lineage: Default::default(),
        });
        ArrayId(self.0.len() - 1)
    }

    /// Declares an array like one of another routine.
    pub fn adopt(&mut self, other: &Declaration) -> ArrayId {
        self.0.push(Declaration { lineage: (other.lineage.0.clone(), Vec::new()), ..other.clone() });
        ArrayId(self.0.len() - 1)
    }

    /// Every array.
    pub fn ids(&self) -> impl Iterator<Item = ArrayId> + use<> {
        (0..self.0.len()).map(ArrayId)
    }

    /// A table with an entry for each array.
    pub fn table<T: Clone>(&self, entry: T) -> Table<T> {
        Table(vec![entry; self.0.len()])
    }

    /// Whether an assignment chooses, row by row, between a short cut and its correction. Those two read the same operands,
    /// so they must share their tiles: the choice is neither repeated, nor put in a kernel that only one of them could join.
    pub fn corrects_rows(&self, assignment: &Assignment) -> bool {
        assignment.loads().any(|(_, load)| self[load.array].is_correction)
    }

    /// The position in its array that an access reaches, in elements.
    pub fn position(&self, access: &Access) -> Index {
        let steps = access.indices.iter().zip(self[access.array].strides());
        steps.fold(Index::default(), |position, (index, stride)| position + index.clone() * stride)
    }

    /// How many elements one step of a loop moves an access.
    pub fn stride(&self, access: &Access, id: LoopId) -> i64 {
        let steps = access.indices.iter().zip(self[access.array].strides());
        steps.map(|(index, stride)| index.coefficient(id).wrapping_mul(stride)).fold(0, i64::wrapping_add)
    }
}

/// An entry for each array.
#[derive(Clone, Debug)]
pub struct Table<T>(Vec<T>);

macro_rules! by_array {
    ($table:ty => $entry:ty $(, $generic:ident)?) => {
        impl$(<$generic>)? Lookup<ArrayId> for $table {
            type Output = $entry;

            fn index(&self, id: ArrayId) -> &$entry {
                &self.0[id.0]
            }
        }

        impl$(<$generic>)? LookupMut<ArrayId> for $table {
            fn index_mut(&mut self, id: ArrayId) -> &mut $entry {
                &mut self.0[id.0]
            }
        }
    };
}

by_array!(Arrays => Declaration);
by_array!(Table<T> => T, T);
