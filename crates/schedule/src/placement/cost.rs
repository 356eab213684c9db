//! Estimates the cycles that a group takes on a machine, in tiles of some size. The one model decides both what is fused
//! into cache and how it is tiled.

use std::borrow::Cow;

use einloom_loops::{Access, ArrayId, Arrays, Assignment, LoopSet};

use super::group::Group;
use super::span::SharedAxis;
use crate::Machine;

/// The share of one task for which a core waits at the end of a kernel, on average, unless it is the last to finish.
const IMBALANCE: f64 = 0.4;
/// Handing tasks to other cores and waiting for them, as a share of the least work for which that pays.
const HANDOVER: f64 = 0.2;
/// Starting a kernel.
const LAUNCH_CYCLES: f64 = 200.0;
/// What one core draws from the shared cache.
const SHARED_BYTES_PER_CYCLE: f64 = 12.0;
/// How much longer a byte takes from memory, if it is streamed.
const COLD: f64 = 3.0;
/// The part of the shared cache that one array can count on.
const SHARED_PART: f64 = 0.25;
/// Starting on a run of consecutive cells costs as much as this many more of their bytes.
const RUN_BYTES: f64 = 384.0;
/// How much a contraction slows when the block that it reuses leaves the core's own caches.
const UNBLOCKED: f64 = 0.3;
/// How much when only its vectors do, so that it must go through its results column by column.
const DOWN_COLUMNS: f64 = 0.1;

/// An array as a group uses it.
struct Footprint {
    /// The member that reaches the most of it, and the loops that it does so along.
    member: usize,
    loops: LoopSet,
    bytes: f64,
    /// The least that its first fetch costs for each byte, against 1 for the shared cache.
    distance: f64,
    /// If it is scratch: the members, from its last reader to its writer, during which it is kept.
    kept: Option<std::ops::RangeInclusive<usize>>,
    /// How many members go through it.
    passes: f64,
    /// The bytes between its cells along each shared axis, or zero if it does not vary with that.
    strides: Vec<f64>,
}

pub(super) struct Model<'a> {
    group: &'a Group,
    machine: &'a Machine,
    /// Each member, with the extents that it is likely to run to.
    likely: Vec<Cow<'a, Assignment>>,
    footprints: Vec<Footprint>,
    /// How much of each axis its longest member is likely to run. Tiles past a run-time bound keep no core busy.
    busy_extents: Vec<f64>,
    /// The most threads that its work is worth, however many cores there are.
    pub useful_threads: usize,
}

impl<'a> Model<'a> {
    pub fn new(group: &'a Group, arrays: &Arrays, machine: &'a Machine) -> Model<'a> {
        let (mut known, mut footprints): (Vec<(ArrayId, usize)>, Vec<Footprint>) = (Vec::new(), Vec::new());
        let likely = Vec::from_iter(group.members.iter().map(|member| member.assignment.likely()));
        for (member, each) in group.members.iter().enumerate() {
            for access in each.assignment.accesses() {
                if known.contains(&(access.array, member)) {
                    continue;
                }
                let (loops, bytes) = (access.loops(), reach(&likely[member], access, arrays));
                let position = known.iter().position(|known| known.0 == access.array).unwrap_or_else(|| {
                    known.push((access.array, member));
                    let size = arrays[access.array].ty.dtype.size() as f64;
                    let stride = |axis: &SharedAxis| {
                        arrays.stride(access, axis.spans[member].along).unsigned_abs() as f64 * size
                    };
                    let strides = group.axes.iter().map(stride).collect();
                    let distance = if arrays[access.array].is_cold { COLD } else { 1.0 };
                    footprints.push(Footprint { member, loops, bytes, distance, kept: None, passes: 1.0, strides });
                    known.len() - 1
                });
                let footprint = &mut footprints[position];
                let last_reader = footprint.kept.as_ref().map_or(footprint.member, |kept| *kept.start());
                footprint.passes += f64::from(std::mem::replace(&mut known[position].1, member) != member);
                if each.scratch.contains(&access.array) {
                    (footprint.member, footprint.loops, footprint.bytes) = (member, loops, bytes);
                    footprint.kept = Some(last_reader..=member);
                }
            }
        }
        let stored: f64 =
            footprints.iter().filter(|each| each.kept.is_none()).map(|each| each.bytes * each.distance).sum();
        let least_work = group.cycles() + stored / SHARED_BYTES_PER_CYCLE;
        let useful_threads = ((least_work / machine.task_cycles) as usize).max(1);
        let longest = (0..likely.len()).max_by_key(|&member| group.members[member].cycles as u64).unwrap_or_default();
        let busy_extents = Vec::from_iter(group.axes.iter().map(|axis| {
            let [likely, whole] =
                [&*likely[longest], &*group.members[longest].assignment].map(|it| it.extent(axis.spans[longest].along));
            axis.extent as f64 * likely as f64 / whole as f64
        }));
        Model { group, machine, likely, footprints, busy_extents, useful_threads }
    }

    fn tasks(&self, tile: &[usize]) -> f64 {
        self.group.axes.iter().zip(tile).map(|(axis, &size)| axis.extent.div_ceil(size) as f64).product()
    }

    /// The cycles from launch to finish.
    pub fn cycles(&self, tile: &[usize]) -> f64 {
        let (members, tasks) = (&self.group.members, self.tasks(tile));
        // Ragged tiles do no work past the end.
        let whole_tiles: f64 =
            self.group.axes.iter().zip(tile).map(|(axis, &size)| axis.extent as f64 / size as f64).product();
        let mut work = self.machine.nest_cycles * tasks * members.len() as f64;
        for (position, member) in members.iter().enumerate() {
            let unblocked = member.contraction.map_or(0.0, |contraction| {
                let spills = |side: LoopSet| {
                    let points = self.likely[position].points(side | contraction.reduced) as f64;
                    let bytes = points * self.share(position, side, tile) * member.assignment.lane_bytes() as f64;
                    bytes > (self.machine.l2_bytes / 2) as f64
                };
                let vectors = contraction.vector_side(&member.assignment);
                match [vectors, 1 - vectors].map(|side| spills(contraction.sides[side])) {
                    [true, true] => UNBLOCKED,
                    [true, false] => DOWN_COLUMNS,
                    [false, _] => 0.0,
                }
            });
            let repeats = (self.share(position, member.assignment.all_loops(), tile) * whole_tiles).max(1.0);
            work += member.cycles * repeats * (1.0 + unblocked);
        }

        work += self.traffic(tile, whole_tiles) / SHARED_BYTES_PER_CYCLE;

        LAUNCH_CYCLES + if tasks > 1.0 { self.shared(work, tile) } else { work }
    }

    /// How long the cores take over so much work, in several tiles.
    fn shared(&self, work: f64, tile: &[usize]) -> f64 {
        let cores = self.useful_threads.min(self.machine.cores) as f64;
        let busy_tiles = self.busy_extents.iter().zip(tile).map(|(extent, &size)| (extent / size as f64).max(1.0));
        let task = work / busy_tiles.product::<f64>();
        let handover = if cores > 1.0 { HANDOVER * self.machine.task_cycles } else { 0.0 };
        handover + task.max(work / cores + IMBALANCE * task * (1.0 - 1.0 / cores))
    }

    /// The bytes that move, each weighed by how far.
    fn traffic(&self, tile: &[usize], whole_tiles: f64) -> f64 {
        let part = |footprint: &Footprint, tile: &[usize]| {
            footprint.bytes * self.share(footprint.member, footprint.loops, tile)
        };
        let mut kept = vec![0.0; self.group.members.len()];
        for (footprint, during) in self.footprints.iter().filter_map(|each| Some((each, each.kept.clone()?))) {
            let bytes = part(footprint, tile);
            kept[during].iter_mut().for_each(|total| *total += bytes);
        }
        let scratch = kept.into_iter().fold(0.0, f64::max);
        let stored = || self.footprints.iter().filter(|footprint| footprint.kept.is_none());
        // What is touched in one step along each axis, and so between two uses of what does not vary with it.
        let sweep = |axes: usize| scratch + stored().map(|footprint| part(footprint, &tile[..axes])).sum::<f64>();
        let distances: Vec<f64> = (0..=tile.len()).map(|axes| self.distance(sweep(axes))).collect();

        let mut moved = 0.0;
        for footprint in &self.footprints {
            let passed = part(footprint, tile) * whole_tiles;
            if footprint.kept.is_some() {
                moved += passed * footprint.passes * self.distance(scratch);
                continue;
            }
            let (mut read, mut run) = (footprint.bytes, footprint.bytes);
            let mut fetched = footprint.bytes * self.distance(footprint.bytes).max(footprint.distance);
            for (position, (axis, &size)) in
                self.group.axes.iter().zip(tile).enumerate().filter(|(_, (axis, size))| **size < axis.extent)
            {
                if footprint.strides[position] > 0.0 {
                    run = run.min(footprint.strides[position] * axis.spans[footprint.member].extent(size) as f64);
                } else {
                    let again = read * (axis.extent.div_ceil(size) - 1) as f64;
                    (read, fetched) = (read + again, fetched + again * distances[position + 1]);
                }
            }
            moved += fetched * (1.0 + RUN_BYTES / run) + passed * (footprint.passes - 1.0) * distances[tile.len()];
        }
        moved
    }

    /// The part of a member's `loops` that one tile runs.
    fn share(&self, member: usize, loops: LoopSet, tile: &[usize]) -> f64 {
        let cut = self.group.axes.iter().zip(tile).filter(|&(axis, &size)| size < axis.extent);
        let spans = cut.map(|(axis, &size)| (axis.spans[member], size)).filter(|(span, _)| loops.contains(span.along));
        spans
            .map(|(span, size)| {
                span.extent(size) as f64 / self.group.members[member].assignment.extent(span.along) as f64
            })
            .product()
    }

    /// What a byte costs to fetch from wherever this many fit, against 1 for the shared cache.
    fn distance(&self, bytes: f64) -> f64 {
        let [l1, l2, l3] = [self.machine.l1_bytes, self.machine.l2_bytes, self.machine.l3_bytes].map(|it| it as f64);
        let levels = [(l1 / 2.0, 0.0), (l2 / 2.0, 0.2), (l2, 0.4), (2.0 * l2, 0.8), (SHARED_PART * l3, 1.0)];
        levels.into_iter().find(|&(size, _)| bytes <= size).map_or(4.0, |(_, distance)| distance)
    }
}

/// The bytes that an access reaches, or all of its array if it is one of several that each take a part, as a butterfly's do.
fn reach(assignment: &Assignment, access: &Access, arrays: &Arrays) -> f64 {
    let ty = &arrays[access.array].ty;
    let cells = access
        .indices
        .iter()
        .zip(ty.shape.iter())
        .map(|(index, &extent)| assignment.points(index.loops()).min(extent) as f64);
    let cells = cells.product::<f64>();
    let parts = assignment.accesses().filter(|other| other.array == access.array).count();
    let is_partition = cells * parts as f64 == ty.shape.numel() as f64;
    (if is_partition { ty.shape.numel() as f64 } else { cells }) * ty.dtype.size() as f64
}
