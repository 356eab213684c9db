//! Cuts work that must keep its order into several launches, since a GPU lets no thread run for long.

use einloom_core::{Array, ArrayType, DType, Scalar, Shape};
use einloom_loops::{Access, ArrayId, Arrays, Assignment, Composer, Index, LoopId, LoopKind, LoopSet, Node, Origin};

use crate::arithmetic::reduction::in_runs;

/// The assignments that run the loops of `kind` in order, about `run` points at a time.
pub(super) fn in_passes(assignment: &Assignment, kind: LoopKind, run: usize, arrays: &mut Arrays) -> Vec<Assignment> {
    let (split, outer) = in_runs(assignment, assignment.loops_of(kind), run);
    if kind == LoopKind::Ordered {
        return one_for_each(&split, outer, arrays);
    }

    // Between passes, the accumulators wait in arrays.
    let kept = Vec::from_iter((split.all_loops() - split.loops_of(kind)).iter());
    let shape: Shape = kept.iter().map(|&id| split.extent(id)).collect();
    let dtypes = Vec::from_iter(split.accumulators.iter().map(|each| split.dtype(each.initial)));
    let states =
        Vec::from_iter(dtypes.iter().map(|&dtype| arrays.declare(ArrayType::new(dtype, &shape), Origin::Temporary)));
    let state = |counters: &[Index], each: usize| {
        Access::new(states[each], kept.iter().map(|id| counters[id.0].clone()).collect())
    };

    let (mut start, counters) = split.restricted_to(&kept);
    let initial = split.accumulators.iter().map(|accumulator| accumulator.initial);
    let renaming = start.import(&split, split.needed(initial.clone()), &counters, Composer::add);
    initial.enumerate().for_each(|(each, node)| start.write(state(&counters, each), renaming.node(node)));

    let (mut pass, counters) = (Composer::over(split.loops.clone()), split.counters());
    let mut body = Assignment { accumulators: Vec::new(), ..split.clone() };
    body.writes.retain(|write| split.is_inner(write));
    let renaming = pass.import_body(&body, &counters, Composer::add);
    pass.import_writes(&body, &renaming);
    for (each, &accumulator) in split.accumulators.iter().enumerate() {
        let before = pass.add(Node::Load(state(&counters, each)), dtypes[each]);
        let after = pass.accumulate(before, renaming.accumulator(accumulator).update);
        pass.write(state(&counters, each), after);
    }

    let end = split.epilogue(|composer, counters, each| composer.add(Node::Load(state(counters, each)), dtypes[each]));
    let passes = one_for_each(&pass.finish(), outer, arrays);
    [start.finish()].into_iter().chain(passes).chain([end].into_iter().filter(|end| !end.writes.is_empty())).collect()
}

/// An assignment for each point of the `outer` loops. It reads their counters as data, so all are the same kernel.
fn one_for_each(assignment: &Assignment, outer: LoopSet, arrays: &mut Arrays) -> Vec<Assignment> {
    let extents: Shape = outer.iter().map(|id| assignment.extent(id)).collect();
    let inner: Vec<LoopId> = (assignment.all_loops() - outer).iter().collect();
    let pass = |point: &[usize], arrays: &mut Arrays| {
        let ty = ArrayType::new(DType::I32, [point.len()]);
        let values =
            Array::from_fn(ty.clone(), |at| Scalar::new(point[at[0]] as i32)).expect("a few cells fit in memory");
        let array: ArrayId = arrays.declare(ty, Origin::Constant(values));
        let mut composer = Composer::over(inner.iter().map(|id| assignment.loops[id.0]).collect());
        let mut counters = vec![Index::default(); assignment.loops.len()];
        inner.iter().enumerate().for_each(|(position, id)| counters[id.0] = LoopId(position).into());
        for (position, id) in outer.iter().enumerate() {
            let counter = composer.add(Node::Load(Access::new(array, vec![Index::from(position as i64)])), DType::I32);
            counters[id.0] = composer.clamped(counter, assignment.extent(id) as i64 - 1);
        }
        composer.import_all(assignment, &counters, Composer::add);
        composer.finish()
    };
    extents.indices().map(|point| pass(&point, arrays)).collect()
}
