//! Moves work out of a routine that runs often to where it runs once: from a loop's body to the front of the loop, and
//! from a function to a prelude on the inputs that never change. That is mostly scalar work, and the packing of weights.

use einloom_loops::{ArrayId, Arrays, Assignment, Effects, Origin, Routine, Statement, writer_counts};
use rustc_hash::FxHashMap;

/// A prelude's result may be of any size up to this.
const SMALL_BYTES: usize = 64 << 10;

/// Takes the invariant assignments out of a scheduled body, over the arrays of the routine around it. Their results
/// become further operands of the loop.
pub(crate) fn out_of_loop(body: &mut Routine, operands: &mut Vec<ArrayId>, outer: &mut Arrays) -> Vec<Assignment> {
    let mut invariant: FxHashMap<ArrayId, ArrayId> =
        body.inputs.iter().copied().zip(operands.iter().copied()).collect();
    for alias in &body.aliases {
        invariant.remove(&body.inputs[alias.input]);
    }
    let (hoisted, results) = hoist(body, invariant, outer, |_, _| true);
    operands.extend(results);
    hoisted
}

/// Takes what follows from the fixed inputs alone out of a scheduled routine. The routine that it gives takes those
/// inputs, and its outputs become further inputs of this one.
pub(crate) fn prelude(routine: &mut Routine) -> Option<Routine> {
    let mut prelude: Routine = Routine::default();
    let fixed: Vec<ArrayId> = routine.inputs.iter().copied().filter(|&input| routine.arrays[input].fixed).collect();
    prelude.inputs = fixed.iter().map(|&input| prelude.arrays.adopt(&routine.arrays[input])).collect();
    if fixed.is_empty() {
        return None;
    }
    // What widens narrow weights to floats stays behind: they are narrow so as to be quick to read. But an array
    // that lowering has pinned is stored either way.
    let compact = |assignment: &Assignment, arrays: &Arrays| {
        let bytes = |mut list: Vec<ArrayId>| {
            list.sort_unstable();
            list.dedup();
            list.into_iter().map(|array| arrays[array].ty.bytes()).sum::<usize>()
        };
        let widens = assignment.loads().any(|(node, _)| assignment.dtype(node).size() < assignment.lane_bytes());
        let makes_floats =
            assignment.writes().into_iter().any(|array| arrays[array].ty.dtype.is_float() && !arrays[array].pinned);
        let allowed = if widens && makes_floats { 1 } else { 2 } * bytes(assignment.reads());
        bytes(assignment.writes()) <= allowed.max(SMALL_BYTES)
    };
    let invariant = fixed.into_iter().zip(prelude.inputs.iter().copied()).collect();
    let (hoisted, results) = hoist(routine, invariant, &mut prelude.arrays, compact);
    results.iter().for_each(|&result| prelude.arrays[result].origin = Origin::Interface);
    (prelude.statements, prelude.outputs) = (hoisted.into_iter().map(Statement::Compute).collect(), results);
    (!prelude.outputs.is_empty()).then_some(prelude)
}

/// Takes out the `wanted` assignments that read only `invariant` arrays, which map to those of `outer`. Also gives the
/// results there that the rest reads, and appends them to its inputs.
fn hoist(
    routine: &mut Routine,
    mut invariant: FxHashMap<ArrayId, ArrayId>,
    outer: &mut Arrays,
    wanted: impl Fn(&Assignment, &Arrays) -> bool,
) -> (Vec<Assignment>, Vec<ArrayId>) {
    let (arrays, writers) = (&routine.arrays, writer_counts(&routine.arrays, &routine.statements));
    let (mut hoisted, mut results, mut read) = (Vec::new(), Vec::new(), arrays.table(false));
    for statement in std::mem::take(&mut routine.statements) {
        let known =
            |array: &ArrayId| invariant.contains_key(array) || matches!(arrays[*array].origin, Origin::Constant(_));
        let is_own = |array: ArrayId| {
            let is_passed = || routine.inputs.contains(&array) || routine.outputs.contains(&array);
            arrays[array].origin == Origin::Temporary || arrays[array].fixed && !is_passed()
        };
        let movable = |&array: &ArrayId| writers[array] == 1 && is_own(array);
        match statement {
            Statement::Compute(mut assignment)
                if assignment.reads().iter().all(known)
                    && assignment.writes().iter().all(movable)
                    && wanted(&assignment, arrays) =>
            {
                results.extend(assignment.writes());
                assignment.map_accesses(|access| {
                    access.array = *invariant.entry(access.array).or_insert_with(|| outer.adopt(&arrays[access.array]));
                });
                hoisted.push(assignment);
            }
            other => {
                other.reads().into_iter().for_each(|array| read[array] = true);
                routine.statements.push(other);
            }
        }
    }
    results.retain(|&result| read[result]);
    results.iter().for_each(|&result| routine.arrays[result].origin = Origin::Interface);
    routine.inputs.extend(&results);
    (hoisted, results.iter().map(|result| invariant[result]).collect())
}
