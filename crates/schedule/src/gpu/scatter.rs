//! Shares out a scatter by destination. Updates must land in order, so each thread looks at all of them; but looking is
//! quick, and it waits for memory only over those that land in its own part.

use einloom_loops::{Assignment, Effects, Index, Loop, LoopId, LoopKind, Role};

use super::Limits;

/// The fewest updates that a part should expect.
const MIN_UPDATES: usize = 8;

/// The same work with an outermost loop over parts of its targets, if that puts idle threads to use.
pub(super) fn by_destination(scatter: &Assignment, limits: &Limits) -> Option<Assignment> {
    let (cell, written) = (&scatter.targets().next()?.indices, scatter.writes());
    let axis = cell.iter().position(|index| index.loaded().next().is_some())?;
    // Two points then meet only where their cells are the same, and so in one part.
    let is_pointwise = scatter.accesses().all(|access| !written.contains(&access.array) || access.indices == *cell);
    let [threads, updates] =
        [LoopKind::Independent, LoopKind::Ordered].map(|kind| scatter.points(scatter.loops_of(kind)));
    let (first, last) = cell[axis].range(&scatter.loops).into_inner();
    let extent = (last - first + 1) as usize;
    let parts = (limits.workgroups * limits.threads / threads).min(updates / MIN_UPDATES).min(extent);
    if !is_pointwise || parts < 2 {
        return None;
    }

    let width = extent.div_ceil(parts);
    let part = Loop { extent: extent.div_ceil(width), kind: LoopKind::Independent, role: Role::Serial };
    let counters = Vec::from_iter((1..=scatter.loops.len()).map(|position| Index::from(LoopId(position))));
    let mut shared = scatter.reindexed([&[part], &scatter.loops[..]].concat(), &counters);
    let offset = shared.writes[0].target.indices[axis].clone() - first - Index::from(LoopId(0)) * width as i64;
    shared.guards.extend(offset.within(width));
    Some(shared)
}
