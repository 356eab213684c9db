//! Packs the weights of a sum of products that is no contraction, since only one of its factors is reused, or neither.

use einloom_graph::Binary;
use einloom_loops::{Access, Accumulator, Assignment, LoopId, LoopKind, Node, NodeId, Role, SHORT_LOOP, Update};

use super::Scheduler;
use super::contraction::{FIXED_PANEL, NEAR_BYTES, PACKED_REUSE};

impl Scheduler<'_> {
    /// The assignment with a factor packed for the vector of `tiled`, if that pays.
    pub(super) fn with_weights_packed(&mut self, assignment: &Assignment, tiled: &Assignment) -> Option<Assignment> {
        let vectors = tiled.loops_where(|each| matches!(each.role, Role::Vector(_)));
        let across = (vectors & assignment.loops_of(LoopKind::Independent)).iter().next()?;
        let width = FIXED_PANEL * self.target.lanes(assignment);
        for (side, factor) in factors(assignment)?.into_iter().enumerate() {
            let Node::Load(load) = assignment.node(factor) else { continue };
            match self.arrays.stride(load, across) {
                0 => {}
                1 if self.is_spread(assignment, load) && assignment.extent(across) > width => {
                    let panels = assignment.split(across, width);
                    return Some(self.with_innermost(&panels, factors(&panels)?[side], LoopId(across.0 + 1)));
                }
                1 => {}
                _ if self.may_be_turned(assignment, load) => {
                    return Some(self.with_innermost(assignment, factor, across));
                }
                _ => {}
            }
        }
        None
    }

    /// Whether a load is a factor that is reused enough for a copy in another order to cost next to nothing, as the
    /// filters of a depthwise convolution are.
    pub(super) fn may_be_turned(&self, assignment: &Assignment, load: &Access) -> bool {
        let uses = assignment.points(assignment.all_loops() - load.loops());
        uses > if self.arrays[load.array].fixed { SHORT_LOOP } else { PACKED_REUSE }
            && self.is_packable(assignment, load)
    }

    /// Whether a factor never changes, and is read a little from each of many far rows, as a matrix is by a single row.
    fn is_spread(&self, assignment: &Assignment, load: &Access) -> bool {
        let step = assignment.loops_of(LoopKind::Reduction).iter().map(|id| self.byte_stride(load, id)).min();
        let is_large = assignment.points(load.loops()) * assignment.lane_bytes() >= self.target.block_bytes;
        self.arrays[load.array].fixed && step > Some(NEAR_BYTES) && is_large && self.is_packable(assignment, load)
    }

    /// Whether a load is a factor whose copy would be no larger than its array.
    fn is_packable(&self, assignment: &Assignment, load: &Access) -> bool {
        let (array, is_this) =
            (&self.arrays[load.array], |id| matches!(assignment.node(id), Node::Load(it) if it == load));
        factors(assignment).is_some_and(|factors| factors.into_iter().any(is_this))
            && !array.pinned
            && array.ty.dtype.size() == assignment.lane_bytes()
            && assignment.points(load.loops()) <= array.len()
            && load.indices.iter().all(|index| index.loaded().next().is_none())
            && (load.guards.is_empty() && assignment.guards.is_empty() && assignment.shortcuts.is_empty())
    }
}

/// The two factors, if an assignment sums their products.
fn factors(assignment: &Assignment) -> Option<[NodeId; 2]> {
    let [Accumulator { update: Update::Fold(Binary::Add, term), .. }] = assignment.accumulators[..] else {
        return None;
    };
    if let Node::Binary(Binary::Mul, left, right) = *assignment.node(term) { Some([left, right]) } else { None }
}
