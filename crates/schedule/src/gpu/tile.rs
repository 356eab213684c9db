//! Cuts a group into tiles, each for one workgroup, and estimates its time in the units of a [`Spread`].

use std::collections::BTreeMap;

use einloom_loops::{ArrayId, Arrays, Assignment, Effects, Index};

use super::product::library_product;
use super::{Limits, Spread, WORD_BYTES};
use crate::memory::arena::{self, Lifetime};
use crate::placement::group::Group;
use crate::placement::tile::Tiling;

/// Starting a kernel.
pub(super) const LAUNCH: f64 = 700.0;
/// What memory delivers to one workgroup in a unit of time.
const BYTES_PER_UNIT: f64 = 25.0;
/// The share of rows that are taken to be in doubt.
const DOUBTED: f64 = 1e-3;
/// Longer kernels gain little more, and drivers are slow to compile them.
const MAX_MEMBERS: usize = 12;

/// The best tiling. If the group cannot be one kernel, its time is infinite.
pub(super) fn choose(group: &Group, arrays: &Arrays, limits: &Limits) -> Tiling {
    let whole = Vec::from_iter(group.axes.iter().map(|axis| axis.extent));
    let (stored, members) = (stored_bytes(group, arrays), group.members.iter().map(|member| &member.assignment));
    let streaming = streaming(stored.values().sum(), limits);
    let mut nests = Vec::from_iter(members.clone().map(|member| at_positions(member, arrays)));
    if let [nest] = &nests[..] {
        let speed =
            library_product(&group.members[0].assignment, arrays, limits).map_or(1.0, |product| product.speed());
        let computing = Spread::alone(nest, limits)[0].time_alone(limits) * likely_share(nest) / speed;
        return Tiling { sizes: whole, cycles: LAUNCH + streaming + computing };
    }

    let mut best = Tiling { sizes: whole.clone(), cycles: f64::INFINITY };
    let is_possible = nests.len() <= MAX_MEMBERS && stored.len() <= limits.arguments;
    if !is_possible || members.clone().any(|member| library_product(member, arrays, limits).is_some()) {
        return best;
    }
    for sizes in halvings(whole) {
        for (axis, &size) in group.axes.iter().zip(&sizes).filter(|&(axis, &size)| size < axis.extent) {
            nests
                .iter_mut()
                .zip(&axis.spans)
                .for_each(|(nest, span)| nest.loops[span.along.0].extent = span.extent(size));
        }
        let Some(room) = limits.shared_bytes.checked_sub(scratch_bytes(group, &nests, arrays)) else { continue };
        let spreads = Vec::from_iter(nests.iter().map(|nest| Spread::fused(nest, limits, room)));
        let turns: f64 = spreads.iter().map(Spread::all_turns).sum();
        let tasks: f64 = group.axes.iter().zip(&sizes).map(|(axis, &size)| axis.extent.div_ceil(size) as f64).product();
        let waves = (tasks / limits.workgroups as f64).max(1.0);
        let task: f64 = spreads.iter().zip(&nests).map(|(spread, nest)| spread.time() * likely_share(nest)).sum();
        let cycles = LAUNCH + streaming + waves * task;
        if turns <= limits.turns as f64 && cycles < best.cycles {
            best = Tiling { sizes, cycles };
        }
    }
    best
}

/// How much of an assignment is likely to run.
pub(super) fn likely_share(assignment: &Assignment) -> f64 {
    if assignment.fallback().is_some() { DOUBTED } else { 1.0 }
}

/// Ever smaller tiles of a box. Outer axes are cut first, so that a tile's cells stay neighbours.
pub(super) fn halvings(whole: Vec<usize>) -> impl Iterator<Item = Vec<usize>> {
    std::iter::successors(Some(whole), |sizes| {
        let (mut sizes, axis) = (sizes.clone(), sizes.iter().position(|&size| size > 1)?);
        sizes[axis] = sizes[axis].next_power_of_two() / 2;
        Some(sizes)
    })
}

/// How long memory takes to deliver so many bytes.
pub(super) fn streaming(bytes: f64, limits: &Limits) -> f64 {
    bytes / (BYTES_PER_UNIT * limits.workgroups as f64)
}

fn at_positions(assignment: &Assignment, arrays: &Arrays) -> Assignment {
    let mut nest = assignment.clone();
    nest.map_accesses(|access| access.indices = vec![arrays.position(access)]);
    nest
}

/// The bytes that the group reaches of each array in the device's memory.
fn stored_bytes(group: &Group, arrays: &Arrays) -> BTreeMap<ArrayId, f64> {
    let mut reached = BTreeMap::new();
    for assignment in group.members.iter().map(|member| &member.assignment) {
        for access in assignment.accesses() {
            let array = &arrays[access.array];
            let bytes = (assignment.points(access.loops()).min(array.len()) * array.ty.dtype.size()) as f64;
            reached.entry(access.array).and_modify(|most: &mut f64| *most = most.max(bytes)).or_insert(bytes);
        }
    }
    reached.retain(|array, _| group.members.iter().all(|member| !member.scratch.contains(array)));
    reached
}

/// The scratch of a task in which the members run over the loops of `nests`.
fn scratch_bytes(group: &Group, nests: &[Assignment], arrays: &Arrays) -> usize {
    let in_order = || group.members.iter().zip(nests).rev().enumerate();
    let mut lifetimes = Vec::new();
    for (first, (member, nest)) in in_order() {
        for &array in &member.scratch {
            let written =
                member.assignment.targets().find(|target| target.array == array).expect("a member writes its scratch");
            // An axis that is not cut keeps its extent, whatever part of it this store reaches.
            let extent = |(index, &whole): (&Index, &usize)| {
                let range = index.range(&nest.loops);
                let is_cut = index.loops().iter().any(|id| nest.extent(id) != member.assignment.extent(id));
                let reach = (range.end() - range.start() + 1) as usize;
                if is_cut { reach } else { reach.max(whole) }
            };
            let cells =
                written.indices.iter().zip(arrays[array].ty.shape.iter()).map(extent).fold(1, usize::saturating_mul);
            let readers = in_order().filter(|(_, (_, reader))| reader.reads().contains(&array));
            let last = readers.map(|(position, _)| position).fold(first, usize::max);
            let bytes = cells.saturating_mul(arrays[array].ty.dtype.size().max(WORD_BYTES)).min(isize::MAX as usize);
            lifetimes.push(Lifetime { first, last, bytes });
        }
    }
    arena::allocate(&lifetimes).1
}
