//! Loops follow the layout of the largest operand, and targets follow the loops: so a layout that a contraction chose
//! carries through the ops after it.

use std::cmp::Reverse;

use einloom_loops::{Access, Assignment, LoopId, LoopKind, LoopSet, Role};

use super::Scheduler;

impl Scheduler<'_> {
    /// Sorts the loops that may move by their strides in the access that reaches the most cells.
    pub(super) fn in_memory_order(&self, assignment: Assignment) -> Assignment {
        let mut order: Vec<LoopId> = Vec::new();
        for kind in [LoopKind::Independent, LoopKind::Ordered, LoopKind::Reduction] {
            let loops = assignment.loops_of(kind);
            let movable = kind == LoopKind::Independent || (kind == LoopKind::Reduction && assignment.reassociates());
            // Of equals, a load wins: a store does not hold up what follows it.
            let spanning =
                assignment.accesses().filter(|access| !self.is_free(access) && (loops - access.loops()).is_empty());
            match spanning.min_by_key(|access| Reverse(assignment.points(access.loops()))).filter(|_| movable) {
                Some(reference) => order.extend(self.by_stride(reference, loops)),
                None => order.extend(loops.iter()),
            }
        }
        if order.is_sorted() { assignment } else { assignment.reordered(&order) }
    }

    /// `loops` from the largest stride in `access` to the smallest.
    pub(super) fn by_stride(&self, access: &Access, loops: LoopSet) -> Vec<LoopId> {
        let mut order: Vec<LoopId> = loops.iter().collect();
        order.sort_by_key(|&id| Reverse(self.arrays.stride(access, id).unsigned_abs()));
        order
    }

    /// Orders the axes of each open target as the loops run, with the vector's innermost.
    pub(super) fn lay_out_targets(&mut self, assignment: &Assignment) {
        let depth = |id: LoopId| if matches!(assignment.loops[id.0].role, Role::Vector(_)) { usize::MAX } else { id.0 };
        for target in assignment.targets() {
            if self.is_free(target) {
                self.arrays[target.array]
                    .order
                    .sort_by_key(|&axis| target.indices[axis].loops().iter().map(depth).max());
                self.free.retain(|&array| array != target.array);
            }
        }
    }

    /// How many bytes one step of a loop moves an access, either way.
    pub(super) fn byte_stride(&self, access: &Access, id: LoopId) -> u64 {
        self.arrays.stride(access, id).unsigned_abs().saturating_mul(self.arrays[access.array].ty.dtype.size() as u64)
    }

    /// The stride of an access along a loop, if that loop becomes the vector.
    pub(super) fn vector_stride(&self, access: &Access, id: LoopId) -> i64 {
        if self.is_free(access) {
            access.indices.iter().map(|index| index.coefficient(id)).sum()
        } else {
            self.arrays.stride(access, id)
        }
    }
}
