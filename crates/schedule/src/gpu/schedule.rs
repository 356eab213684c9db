//! Prepares each assignment for a GPU: orders its loops as memory lies, and cuts up what is too long for one thread.

use std::cmp::Reverse;

use einloom_loops::{Arrays, Assignment, LoopKind};

use super::passes::in_passes;
use super::product::{Staged, for_library, in_any_order};
use super::scatter::in_buckets;
use super::{Limits, Spread};
use crate::arithmetic::reduction::in_chunks;
use crate::placement::nest::flattened;

/// The most terms that one thread adds up, which bounds the rounding error.
const MAX_TERMS: usize = 1 << 14;
/// A fold is not cut into chunks for the sake of idle cores if that leaves a thread fewer turns than these.
const MIN_TURNS: usize = 64;

pub(super) fn schedule(assignment: Assignment, arrays: &mut Arrays, limits: &Limits) -> Vec<Assignment> {
    let assignment = in_memory_order(&in_any_order(assignment, limits), arrays);
    if let Some(Staged { copies, product, epilogue }) = for_library(&assignment, arrays, limits) {
        let in_order = |step: &Assignment| in_memory_order(step, arrays);
        return copies.iter().map(in_order).chain([product]).chain(epilogue.iter().map(in_order)).collect();
    }
    let stages = in_buckets(&assignment, arrays, limits).unwrap_or_else(|| vec![assignment]);
    stages.into_iter().flat_map(|stage| in_short_runs(stage, arrays, limits)).collect()
}

/// Cuts up the loops that would keep a thread too long, or leave cores idle.
fn in_short_runs(assignment: Assignment, arrays: &mut Arrays, limits: &Limits) -> Vec<Assignment> {
    let Spread { steps, turns, .. } = Spread::alone(&flattened(assignment.clone(), arrays), limits).remove(0);
    let [ordered, terms] =
        [LoopKind::Ordered, LoopKind::Reduction].map(|kind| assignment.points(assignment.loops_of(kind)));
    let folding = turns / ordered;
    let for_cores = if ordered == 1 { (limits.workgroups / steps).min(folding / MIN_TURNS) } else { 1 };
    let chunks = folding.div_ceil(MAX_TERMS.min(limits.turns)).max(if for_cores > 2 { for_cores } else { 1 });
    if assignment.reassociates() && chunks > 1 {
        let halves = in_chunks(&assignment, terms.div_ceil(chunks), arrays);
        halves.into_iter().flat_map(|half| schedule(half, arrays, limits)).collect()
    } else if folding > limits.turns {
        in_passes(&assignment, LoopKind::Reduction, limits.turns, arrays)
    } else if turns > limits.turns {
        in_passes(&assignment, LoopKind::Ordered, limits.turns / folding, arrays)
    } else {
        vec![assignment]
    }
}

/// Neighbouring threads take neighbouring points, so the loops that may move are sorted by their strides in the access
/// that reaches the most cells.
pub(super) fn in_memory_order(assignment: &Assignment, arrays: &Arrays) -> Assignment {
    let mut order = Vec::new();
    for kind in [LoopKind::Independent, LoopKind::Ordered, LoopKind::Reduction] {
        let (loops, start) = (assignment.loops_of(kind), order.len());
        order.extend(loops.iter());
        let movable = kind == LoopKind::Independent || (kind == LoopKind::Reduction && assignment.reassociates());
        // Of equals, the last wins, and that is a store.
        let spanning = assignment.accesses().filter(|access| movable && (loops - access.loops()).is_empty());
        if let Some(reference) = spanning.max_by_key(|access| assignment.points(access.loops())) {
            order[start..].sort_by_key(|&id| Reverse(arrays.stride(reference, id).unsigned_abs()));
        }
    }
    assignment.reordered(&order)
}
