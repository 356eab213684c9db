//! Prefix folds. A line is one loop that stores as it goes, unless that would leave lanes or cores idle.
//!
//! Then its blocks are folded apart, their totals are scanned, and each result joins what came before its block to a fold within
//! the block. A block's last result is thus the very operation that starts the next, which keeps rising sums rising.

use einloom_graph::{Direction, Program};

use super::Lowering;
use super::accumulators::Carry;
use super::blocks::{Line, Walk};
use crate::assignment::Composer;
use crate::{ArrayId, Index, NodeId};

/// Blocks read a line twice, which a CPU is spared if it has this many.
const ENOUGH_LINES: usize = 256;

/// The arrays of a prefix fold, and how it carries its state.
#[derive(Clone, Copy)]
struct Scan<'a> {
    sources: &'a [ArrayId],
    initial: &'a [ArrayId],
    carry: &'a Carry,
}

impl Lowering {
    pub(super) fn cumulative(
        &mut self,
        operands: &[ArrayId],
        axis: usize,
        direction: Direction,
        combiner: &Program,
        results: &[ArrayId],
    ) {
        let (sources, initial) = operands.split_at(results.len());
        let shape = self.ty(sources[0]).shape.clone();
        let (len, lines) = (shape[axis], shape.numel() / shape[axis]);
        let run = self.block_length(combiner, len, lines, ENOUGH_LINES).unwrap_or(len);
        let carry = &self.carry(combiner, len);
        let (mut composer, cell, state) = self.scan(Scan { sources, initial, carry }, Line { axis, direction, run });
        let values = carry.values(&mut composer, state);
        self.finish(composer, results, cell, values);
    }

    /// Loops over all elements. Gives the indices of one, and the state that has just taken it in.
    fn scan(&mut self, scan: Scan, line: Line) -> (Composer, Vec<Index>, Vec<NodeId>) {
        let (Scan { sources, initial, carry }, shape) = (scan, self.ty(scan.sources[0]).shape.clone());
        let Walk { mut composer, mut block, first, cell } = line.walk(&shape, 1);
        let initial = self.loads(&mut composer, initial, &[]);
        let (initial, terms) = (carry.state(&mut composer, &initial), self.loads(&mut composer, sources, &cell));
        let state = if shape[line.axis] == 1 {
            carry.combine(&mut composer, &initial, &terms)
        } else if shape[line.axis] == line.run {
            carry.fold(&mut composer, &initial, &terms).next
        } else {
            let ends = self.ends_of_blocks(scan, line);
            block[line.axis].offset -= 1;
            let (is_later, ends) =
                (composer.holds([block[line.axis].clone()]), self.loads(&mut composer, &ends, &block));
            let before = Vec::from_iter(ends.iter().zip(initial).map(|(&end, x)| composer.select(is_later, end, x)));
            let origin = self.origin_of_block(&mut composer, sources, &first, carry);
            let within = carry.fold(&mut composer, &origin, &terms).next;
            carry.combine(&mut composer, &before, &within)
        };
        (composer, cell, state)
    }

    /// For each block, the state that has taken in the initial values and all elements up to the block's end.
    fn ends_of_blocks(&mut self, scan: Scan, line: Line) -> Vec<ArrayId> {
        let totals = self.totals_of_blocks(scan.sources, line, 1, scan.carry);
        let shape = self.ty(totals[0]).shape.clone();
        let (len, lines) = (shape[line.axis], shape.numel() / shape[line.axis]);
        // A CPU's totals are few, and to join them in any other order could make a sum step back.
        let may_cut = !self.routine.processor.is_cpu();
        let run = may_cut.then(|| self.block_length(&scan.carry.combiner, len, lines, ENOUGH_LINES)).flatten();
        let line = Line { direction: Direction::Forward, run: run.unwrap_or(len), ..line };

        let (composer, cell, state) = self.scan(Scan { sources: &totals, ..scan }, line);
        self.stored(composer, &shape, cell, state)
    }
}
