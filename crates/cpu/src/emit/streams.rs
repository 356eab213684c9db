//! Overlaps a kernel's memory traffic with its arithmetic. In a softmax, one nest loads a tile, the next computes on it
//! in cache, and a third stores it: left alone, each would leave idle what the others wait for.

use einloom_loops::{Access, Assignment, Kernel, LoopId};

use super::Emitter;

/// The arithmetic at each point of a nest that leaves it time to fetch for others.
const BUSY: f64 = 12.0;

/// An access of another nest, and how many bytes further on it will be next time.
pub(super) struct Stream<'b> {
    access: &'b Access,
    size: usize,
    ahead: i64,
}

/// The accesses that `nest` should prefetch: those of idle nests with loops like its own. For a nest before it, that is
/// the next task's tile.
pub(super) fn upcoming<'b>(kernel: &'b Kernel, nest: &Assignment) -> Vec<Stream<'b>> {
    let Some(last_of_grid) = kernel.grid.len().checked_sub(1).filter(|_| nest.arithmetic() >= BUSY) else {
        return Vec::new();
    };
    let extents = |nest: &Assignment| Vec::from_iter(nest.loops.iter().map(|each| each.extent));
    let (mut streams, mut is_before) = (Vec::<Stream>::new(), true);
    for other in kernel.nests() {
        is_before &= !std::ptr::eq(other, nest);
        if other.arithmetic() >= BUSY || extents(other) != extents(nest) {
            continue;
        }
        for (access, dtype) in other.typed_accesses() {
            let (size, stored) = (dtype.size(), kernel.places[access.array.0].argument().is_some());
            if stored && access.loops() == other.all_loops() && streams.iter().all(|known| known.access != access) {
                let next_task = access.indices[0].coefficient(LoopId(last_of_grid)).wrapping_mul(size as i64);
                streams.push(Stream { access, size, ahead: if is_before { next_task } else { 0 } });
            }
        }
    }
    streams
}

impl Emitter<'_> {
    pub(super) fn prefetch_upcoming(&self) {
        for stream in self.upcoming.iter().filter(|stream| self.lane_step(&stream.access.indices[0]) == 1) {
            self.prefetch(stream.access, stream.size, stream.ahead);
        }
    }
}
