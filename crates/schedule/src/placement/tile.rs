//! Cuts a group into tiles: enough to keep the cores busy, and small enough for their scratch to stay in cache.

use einloom_core::Shape;
use einloom_loops::{
    ArrayId, Arrays, Assignment, Composer, Effects, Index, Loop, LoopId, LoopKind, LoopSet, Origin, Role,
};

use super::cost::Model;
use super::group::Group;
use crate::Machine;

/// An estimate must be this much better to count as better: outer axes and large tiles win ties.
const MARGIN: f64 = 0.995;
/// Tiles are not halved further once they are estimated to take this many times as long as the best.
const HOPELESS: f64 = 2.0;

/// A size of tile along each shared axis.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tiling {
    pub sizes: Vec<usize>,
    /// The estimated time of the group.
    pub cycles: f64,
}

impl Tiling {
    /// The best of the [`candidates`](Self::candidates).
    pub fn choose(group: &Group, arrays: &Arrays, machine: &Machine) -> Tiling {
        let candidates = Tiling::candidates(group, arrays, machine).into_iter();
        candidates.reduce(Tiling::better).expect("one tile is a candidate")
    }

    /// Ever smaller tiles, starting from the whole: each halves the last along the axis where that does most good.
    pub fn candidates(group: &Group, arrays: &Arrays, machine: &Machine) -> Vec<Tiling> {
        let model = Model::new(group, arrays, machine);
        let estimated = |sizes: Vec<usize>| Tiling { cycles: model.cycles(&sizes), sizes };
        let granules: Vec<usize> = (0..group.axes.len()).map(|axis| granule(group, axis)).collect();
        let mut least = f64::INFINITY;
        let smaller = |last: &Tiling| {
            least = least.min(last.cycles);
            let halves = (0..granules.len()).filter(|&axis| last.sizes[axis] > granules[axis]).map(|axis| {
                let mut sizes = last.sizes.clone();
                sizes[axis] = sizes[axis].div_ceil(2).next_multiple_of(granules[axis]);
                estimated(sizes)
            });
            halves.reduce(Tiling::better).filter(|next| next.cycles < HOPELESS * least)
        };
        std::iter::successors(Some(estimated(group.axes.iter().map(|axis| axis.extent).collect())), smaller).collect()
    }

    fn better(self, later: Tiling) -> Tiling {
        if later.cycles < MARGIN * self.cycles { later } else { self }
    }

    fn counts(&self, group: &Group) -> impl Iterator<Item = usize> {
        group.axes.iter().zip(&self.sizes).map(|(axis, &tile)| axis.extent.div_ceil(tile))
    }

    /// The axes that are cut at all, by position.
    fn cut(&self, group: &Group) -> impl Iterator<Item = usize> {
        (0..self.sizes.len()).filter(|&position| self.sizes[position] < group.axes[position].extent)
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
                // Axes that are not cut keep their extents, so the loops that could be merged still can.
                let reach = |(index, &extent): (&Index, &usize)| match index.loops().meets(coordinates) {
                    true => index.without(coordinates).range(&stages[writer].loops),
                    false => 0..=extent as i64 - 1,
                };
                let region = Vec::from_iter(written.indices.iter().zip(arrays[whole].ty.shape.iter()).map(reach));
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
        let whole = &*group.members[member].assignment;
        let coordinate = |&extent: &usize| Loop { extent, kind: LoopKind::Independent, role: Role::Grid };
        let mut loops: Vec<Loop> = grid.iter().map(coordinate).chain(whole.loops.iter().copied()).collect();
        let mut counters: Vec<Index> = (grid.len()..loops.len()).map(|position| LoopId(position).into()).collect();
        let mut guards = Vec::new();
        for (coordinate, position) in self.cut(group).enumerate() {
            let (span, tile) = (group.axes[position].spans[member], self.sizes[position]);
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
    let granules = group
        .members
        .iter()
        .zip(&group.axes[axis].spans)
        .map(|(member, span)| member.assignment.loops[span.along.0].role.step().div_ceil(span.scale as usize));
    granules.max().expect("a group has a member")
}
