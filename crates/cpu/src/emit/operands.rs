//! Fetches a reduction's operands from memory ahead of their use. Weights are swept a block at a time: left
//! alone, a core would wait during its first sweep of each block, and leave memory idle during the others.

use einloom_loops::{Access, Assignment, Index, LoopId, LoopKind, LoopSet, Place, Role};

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
    let reduced = nest.loops_of(LoopKind::Reduction);
    let loads = nest.loads().map(|(node, access)| (access, nest.dtype(node).size()));
    let large = loads.filter(|&(access, size)| {
        let affine = access.indices[0].loaded().next().is_none();
        let passed = matches!(places[access.array.0], Place::Argument(_));
        let bytes = |(_, count): (i64, usize)| nest.points(access.loops()).saturating_mul(size * count);
        affine && passed && access.loops().meets(reduced) && fellows(nest, access).map_or(0, bytes) >= LARGE_BYTES
    });
    large.filter_map(|(access, size)| lead(nest, access, size, fellows(nest, access)?)).collect()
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

/// Goes through the next block at an even pace while the loops sweep this one several times. What is swept only once,
/// a processor streams better by itself.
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
    let Some(sweeps) = (serial - varies).iter().find(fits) else {
        let ahead: i64 = std::env::var("XA").map_or(0, |it| it.parse().unwrap());
        let lines = (position.coefficient(innermost) as usize * size).div_ceil(LINE_BYTES as usize);
        let place = position.without(nest.all_loops() - serial) * size as i64 + ahead;
        return (ahead > 0 && is_dense(innermost) && (1..=16).contains(&lines)).then_some(Lead {
            access,
            place,
            lines,
        });
    };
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
    pub(super) fn prefetch_operands(&self) {
        for Lead { access, place, lines } in &self.leads {
            let (pointer, displacement) = self.pointer(access, place, 1, 0);
            for line in 0..*lines as i64 {
                self.builder.prefetch(self.builder.address(pointer, displacement.wrapping_add(line * LINE_BYTES)));
            }
        }
    }
}
