//! Fetches a reduction's operands from memory ahead of their use. Weights are swept a block at a time: left
//! alone, a core would wait during its first sweep of each block, and leave memory idle during the others.

use einloom_loops::{Access, Assignment, Index, LoopId, LoopKind, LoopSet, Order, Place, Role};

use super::Emitter;
use super::memory::LINE_BYTES;

/// An operand smaller than this has arrived before asking for it could help.
const LARGE_BYTES: usize = 32 << 10;
/// A step that needs more lines than this is busy enough with loading them.
const MAX_LINES: usize = 8;

/// What to ask for in each step of a reduction.
pub(super) struct Lead<'b> {
    access: &'b Access,
    /// The first line's place in the array, in bytes.
    place: Index,
    lines: usize,
}

/// The leads for the large arguments that `nest` reduces over.
pub(super) fn leads<'b>(nest: &'b Assignment, places: &[Place]) -> Vec<Lead<'b>> {
    let large = operands(nest, places).filter_map(|(access, size)| {
        let fellows = fellows(nest, access)?;
        let is_large = nest.points(access.loops()).saturating_mul(size * fellows.1) >= LARGE_BYTES;
        is_large.then(|| lead(nest, access, size, fellows))?
    });
    large.collect()
}

/// The arguments that a sum in order sweeps only once. It cannot be cut into enough runs for a processor to stream them by itself.
pub(super) fn swept_once<'b>(nest: &'b Assignment, places: &[Place]) -> Vec<&'b Access> {
    let is_in_order = nest.accumulators.iter().any(|accumulator| accumulator.order == Order::Serial);
    let serial = nest.loops_where(|each| matches!(each.role, Role::Grid | Role::Serial));
    let is_once = |access: &&Access| is_in_order && (serial - access.loops()).is_empty();
    operands(nest, places).map(|(access, _)| access).filter(is_once).collect()
}

/// The loads of arguments in the reduction loops, with the sizes of their elements.
fn operands<'b>(nest: &'b Assignment, places: &[Place]) -> impl Iterator<Item = (&'b Access, usize)> {
    let reduced = nest.loops_of(LoopKind::Reduction);
    nest.loads().map(|(node, access)| (access, nest.dtype(node).size())).filter(move |(access, _)| {
        let affine = access.indices[0].loaded().next().is_none();
        affine && matches!(places[access.array.0], Place::Argument(_)) && access.loops().meets(reduced)
    })
}

/// The step and the count of the loads that go through an array together, as those of a block's words do, if this one is
/// their first.
fn fellows(nest: &Assignment, access: &Access) -> Option<(i64, usize)> {
    let others = nest.loads().filter(|(_, other)| other.array == access.array);
    let distances = Vec::from_iter(
        others.filter_map(|(_, other)| (other.indices[0].clone() - access.indices[0].clone()).as_constant()),
    );
    let step = distances.iter().copied().filter(|&distance| distance != 0).min().unwrap_or(1);
    (step > 0).then_some((step, distances.len()))
}

/// Goes through the next block at an even pace while the loops sweep this one several times.
fn lead<'b>(nest: &Assignment, access: &'b Access, size: usize, fellows: (i64, usize)) -> Option<Lead<'b>> {
    let (position, varies) = (&access.indices[0], access.loops());
    let serial = nest.loops_where(|each| matches!(each.role, Role::Grid | Role::Serial));
    let from = |first: LoopId| nest.all_loops().iter().filter(|&id| id >= first).collect::<LoopSet>();
    let bytes = |first: LoopId| nest.points(from(first) & varies).saturating_mul(size * fellows.1);
    let is_dense = |first: LoopId| {
        let mut steps =
            Vec::from_iter((from(first) & varies).iter().map(|id| (position.coefficient(id), nest.extent(id))));
        steps.extend(Some(fellows).filter(|&(_, count)| count > 1));
        steps.sort_unstable();
        steps.into_iter().try_fold(1, |run, (step, extent)| (step == run).then(|| run * extent as i64)).is_some()
    };
    let fits = |&first: &LoopId| bytes(first) <= einloom_runtime::host(1).l2_bytes / 2;

    let innermost = serial.iter().next_back()?;
    let sweeps = (serial - varies).iter().find(fits)?;
    let first = serial.iter().rev().find(|&id| id <= sweeps && is_dense(id)).filter(fits)?;
    let ahead = position.coefficient((varies - from(first)).iter().next_back()?) * size as i64;
    let inside = from(first) & serial;
    let pace = |id: LoopId| bytes(first).div_ceil(nest.points(inside - from(LoopId(id.0 + 1))));
    let start = position.without(from(first)) * size as i64 + ahead;
    let place = inside.iter().fold(start, |place, id| place + Index::from(id) * pace(id) as i64);
    let lines = pace(innermost).div_ceil(LINE_BYTES as usize);
    (lines <= MAX_LINES).then_some(Lead { access, place, lines })
}

impl Emitter<'_> {
    /// Asks for what lies ahead of a load, if that is swept once.
    pub(super) fn prefetch_sweep(&self, access: &Access, size: usize) {
        /// About what memory delivers while one line is on its way.
        const AHEAD_BYTES: i64 = 2048;
        if self.lane_step(&access.indices[0]) == 1 && self.swept_once.iter().any(|&it| std::ptr::eq(it, access)) {
            self.prefetch(access, size, AHEAD_BYTES);
        }
    }

    pub(super) fn prefetch_operands(&self) {
        for Lead { access, place, lines } in &self.leads {
            let (pointer, displacement) = self.pointer(access, place, 1, 0);
            for line in 0..*lines as i64 {
                self.builder.prefetch(self.builder.address(pointer, displacement.wrapping_add(line * LINE_BYTES)));
            }
        }
    }
}
