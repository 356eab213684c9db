//! Cuts a group into tiles: enough to keep the cores busy, and small enough for their scratch to stay in cache.

use einloom_core::Shape;

use super::group::Group;
use crate::arrays::{Arrays, Origin};
use crate::assignment::Composer;
use crate::routine::Effects;
use crate::{ArrayId, Assignment, Index, Loop, LoopId, LoopKind, LoopSet, Role, Target};

/// Work of about ten microseconds: handing less to another core does not pay.
pub(crate) const TASK_CYCLES: f64 = 20_000.0;
/// Tasks are cut this fine where that is free, so that many cores, or uneven ones, finish together.
const WANTED_TASKS: usize = 64;
/// The most work that overlapping tiles may do, as a multiple of the work without tiles.
const MAX_OVERHEAD: f64 = 1.3;
/// A tile of a streaming loop keeps at least this many elements in a row, for the prefetcher's sake.
const STREAM_RUN: usize = 256;

fn wanted_tasks(cycles: f64) -> usize {
    ((cycles / TASK_CYCLES) as usize).clamp(1, WANTED_TASKS)
}

/// The tasks that fusion must leave, and that a contraction settles for, since its tiles reuse less as they shrink.
/// Like every choice here it ignores the number of threads, on which results must not depend.
pub(super) fn required_tasks(cycles: f64) -> usize {
    const FEW: usize = 8;
    const MILLISECOND: f64 = 4e6;
    wanted_tasks(cycles).min(FEW.max((cycles / MILLISECOND) as usize))
}

/// The size of a tile along each shared axis.
pub(crate) struct Tiling(Vec<usize>);

impl Tiling {
    /// Halves the outermost axis, and then the next, until the tiles are many and small enough.
    pub fn choose(group: &Group, target: &Target) -> Tiling {
        let overlaps = group.axes.iter().flat_map(|axis| &axis.spans).any(|span| span.extent(1) as i64 > span.scale);
        let reuses = overlaps || group.has_contraction();
        let tasks = if reuses { required_tasks(group.cycles()) } else { wanted_tasks(group.cycles()) };
        let cache = if reuses { target.l2_bytes / 2 } else { target.l1_bytes / 2 };

        let mut tiling = Tiling(group.axes.iter().map(|axis| axis.extent).collect());
        for (position, axis) in group.axes.iter().enumerate() {
            let granule = granule(group, position);
            let mut pieces = 1;
            while tiling.0[position] > granule && (tiling.tasks(group) < tasks || tiling.working_set(group) > cache) {
                pieces *= 2;
                let larger =
                    std::mem::replace(&mut tiling.0[position], axis.extent.div_ceil(pieces).next_multiple_of(granule));
                if overlaps && tiling.overhead(group) > MAX_OVERHEAD {
                    tiling.0[position] = larger;
                    break;
                }
            }
        }
        tiling
    }

    /// Whether running the group in these tiles beats running its members one after another.
    pub fn is_sound(&self, group: &Group, target: &Target) -> bool {
        // Halving stops at whole granules, which can leave a few tiles fewer than were asked for.
        let parallel = 4 * self.tasks(group) >= 3 * required_tasks(group.cycles());
        parallel && self.working_set(group) <= 2 * target.l2_bytes && self.overhead(group) <= MAX_OVERHEAD
    }

    fn counts(&self, group: &Group) -> impl Iterator<Item = usize> {
        group.axes.iter().zip(&self.0).map(|(axis, &tile)| axis.extent.div_ceil(tile))
    }

    fn tasks(&self, group: &Group) -> usize {
        self.counts(group).product()
    }

    /// The axes that are cut at all, by position.
    fn cut(&self, group: &Group) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&position| self.0[position] < group.axes[position].extent)
    }

    /// The points of some of a member's loops in one tile.
    fn points(&self, group: &Group, member: usize, loops: LoopSet) -> usize {
        let extent = |id: LoopId| {
            let tiled = self.cut(group).find(|&position| group.axes[position].spans[member].along == id);
            let whole = group.members[member].assignment.extent(id);
            tiled.map_or(whole, |position| group.axes[position].spans[member].extent(self.0[position]))
        };
        loops.iter().map(extent).fold(1, usize::saturating_mul)
    }

    /// The most bytes that a task needs to keep in cache at once.
    fn working_set(&self, group: &Group) -> usize {
        let mut live: Vec<(ArrayId, usize)> = Vec::new();
        let mut peak = 0;
        for (position, member) in group.members.iter().enumerate().rev() {
            let assignment = &member.assignment;
            for write in assignment.writes.iter().filter(|write| member.scratch.contains(&write.target.array)) {
                let cells = self.points(group, position, write.target.loops());
                live.push((write.target.array, cells.saturating_mul(assignment.dtype(write.value).size())));
            }
            // A contraction streams one operand past a block of the other.
            let block = member.contraction.map_or(0, |contraction| {
                let [rows, columns] =
                    contraction.sides.map(|side| self.points(group, position, side | contraction.reduced));
                rows.min(columns).saturating_mul(assignment.lane_bytes())
            });
            peak = peak.max(block).max(live.iter().map(|&(_, bytes)| bytes).fold(0, usize::saturating_add));
            let later = &group.members[..position];
            live.retain(|(array, _)| {
                later.iter().any(|member| member.assignment.loads().any(|(_, read)| read.array == *array))
            });
        }
        peak
    }

    /// The work with overlap recomputed, over the work without.
    fn overhead(&self, group: &Group) -> f64 {
        let recomputed = group.members.iter().enumerate().map(|(member, each)| {
            let growth = self.cut(group).map(|position| {
                let (span, tile) = (group.axes[position].spans[member], self.0[position]);
                (span.extent(tile) as f64 / (span.scale as f64 * tile as f64)).max(1.0)
            });
            each.cycles * growth.product::<f64>()
        });
        recomputed.sum::<f64>() / group.cycles()
    }

    /// The grid's extents, and the members in the order that they run, each over the grid's loops and one tile of its
    /// own. Scratch arrays are redeclared at the size of a tile.
    pub fn apply(&self, group: &Group, arrays: &mut Arrays) -> (Vec<usize>, Vec<Assignment>, Vec<ArrayId>) {
        let grid: Vec<usize> = self.counts(group).filter(|&count| count > 1).collect();
        let coordinates: LoopSet = (0..grid.len()).map(LoopId).collect();
        let mut stages: Vec<Assignment> =
            (0..group.members.len()).rev().map(|member| self.stage(group, member, &grid)).collect();
        let mut scratch = Vec::new();
        for (writer, member) in group.members.iter().rev().enumerate() {
            for &whole in &member.scratch {
                let written =
                    stages[writer].targets().find(|target| target.array == whole).expect("a member writes its scratch");
                let region: Vec<_> = written
                    .indices
                    .iter()
                    .map(|index| index.without(coordinates).range(&stages[writer].loops))
                    .collect();
                let shape: Shape = region.iter().map(|range| (range.end() - range.start() + 1) as usize).collect();
                let tile = arrays.declare(arrays[whole].ty.with_shape(shape), Origin::Temporary);
                arrays[tile].order = arrays[whole].order.clone();
                scratch.push(tile);
                for stage in
                    stages.iter_mut().filter(|stage| stage.reads().contains(&whole) || stage.writes().contains(&whole))
                {
                    stage.map_accesses(|access| {
                        if access.array == whole {
                            access.array = tile;
                            for (index, range) in access.indices.iter_mut().zip(&region) {
                                *index = index.without(coordinates) - *range.start();
                            }
                        }
                    });
                }
            }
        }
        (grid, stages, scratch)
    }

    fn stage(&self, group: &Group, member: usize, grid: &[usize]) -> Assignment {
        let whole = &group.members[member].assignment;
        let coordinate = |&extent: &usize| Loop { extent, kind: LoopKind::Independent, role: Role::Grid };
        let mut loops: Vec<Loop> = grid.iter().map(coordinate).chain(whole.loops.iter().copied()).collect();
        let mut counters: Vec<Index> = (grid.len()..loops.len()).map(|position| LoopId(position).into()).collect();
        let mut guards = Vec::new();
        for (coordinate, position) in self.cut(group).enumerate() {
            let (span, tile) = (group.axes[position].spans[member], self.0[position]);
            let counter = &mut counters[span.along.0];
            *counter = Index::from(LoopId(coordinate)) * (span.scale * tile as i64) + span.low + counter.clone();
            loops[grid.len() + span.along.0].extent = span.extent(tile);
            guards.extend(counter.within(whole.extent(span.along)));
        }
        let mut composer = Composer::over(loops);
        guards.into_iter().for_each(|guard| composer.guard(guard));
        composer.import_all(whole, &counters, Composer::add);
        composer.finish()
    }
}

/// The step in which tiles of a shared axis keep every member's register tile whole.
fn granule(group: &Group, axis: usize) -> usize {
    let granules = group.members.iter().zip(&group.axes[axis].spans).map(|(member, span)| {
        let step = match member.assignment.loops[span.along.0].role {
            Role::Vector(step) if member.contraction.is_none() => step.max(STREAM_RUN),
            role => role.step(),
        };
        step.div_ceil(span.scale as usize)
    });
    granules.max().expect("a group has a member")
}
