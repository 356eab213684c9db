//! Schedules a contraction whose terms are blocks of narrow products. Its weights lie in panels already, so nothing is packed.

use einloom_loops::{Assignment, Contraction, LoopSet, Role};

use super::Scheduler;

/// The width of a panel. A wider tile would have too few rows to repay taking the weights out of their words.
pub(crate) const PANEL_REGISTERS: usize = 2;

impl Scheduler<'_> {
    /// Each panel meets all the rows while it is in the first-level cache.
    pub(super) fn tile_blocks(&self, mut assignment: Assignment, contraction: Contraction) -> Assignment {
        let [columns, rows] = contraction.sides;
        let weights = contraction.loads(&assignment)[0];
        let vector = *self.by_stride(weights, columns).last().expect("a side has a loop");
        let tall = rows.iter().max_by_key(|&id| assignment.extent(id)).expect("a side has a loop");
        // Besides the sums of a block: a row of words, their integers, a broadcast input and a product.
        let tallest = (self.target.registers - 2 * PANEL_REGISTERS - 2) / PANEL_REGISTERS;

        let extent = assignment.extent(tall);
        assignment.loops[tall.0].role = Role::Unrolled(extent.div_ceil(extent.div_ceil(tallest)));
        assignment.loops[vector.0].role = Role::Vector(PANEL_REGISTERS * self.target.lanes(&assignment));
        let order = [contraction.batch(&assignment), columns - vector.into(), rows, vector.into(), contraction.reduced];
        assignment.reordered(&Vec::from_iter(order.into_iter().flat_map(LoopSet::iter)))
    }
}
