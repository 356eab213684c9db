//! Moves what a loop's body computes alike in every iteration out in front of the loop: scalar work, and the packing of
//! weights.

use rustc_hash::FxHashMap;

use crate::arrays::{Arrays, Origin};
use crate::routine::{Effects, writer_counts};
use crate::{ArrayId, Assignment, Routine, Statement};

/// Takes the invariant assignments out of a scheduled body, over the arrays of the routine around it. Their results
/// become further operands of the loop.
pub(super) fn hoist(body: &mut Routine, operands: &mut Vec<ArrayId>, outer: &mut Arrays) -> Vec<Assignment> {
    let mut invariant: FxHashMap<ArrayId, ArrayId> =
        body.inputs.iter().copied().zip(operands.iter().copied()).collect();
    for alias in &body.aliases {
        invariant.remove(&body.inputs[alias.input]);
    }
    let writers = writer_counts(&body.arrays, &body.statements);
    let mut hoisted = Vec::new();
    for statement in std::mem::take(&mut body.statements) {
        let known = |array: &ArrayId| {
            invariant.contains_key(array) || matches!(body.arrays[*array].origin, Origin::Constant(_))
        };
        let movable = |&array: &ArrayId| writers[array] == 1 && body.arrays[array].origin == Origin::Temporary;
        match statement {
            Statement::Compute(mut assignment)
                if assignment.reads().iter().all(known) && assignment.writes().iter().all(movable) =>
            {
                let results = assignment.writes();
                assignment.map_accesses(|access| {
                    access.array =
                        *invariant.entry(access.array).or_insert_with(|| outer.adopt(&body.arrays[access.array]));
                });
                operands.extend(results.iter().map(|result| invariant[result]));
                body.inputs.extend(results);
                hoisted.push(assignment);
            }
            other => body.statements.push(other),
        }
    }
    hoisted
}
