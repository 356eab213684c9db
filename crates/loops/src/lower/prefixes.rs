//! Prefix folds. A line is one loop that stores as it goes, unless a GPU would then have too few threads at work.

use einloom_core::{ArrayType, Shape};
use einloom_graph::{Binary, Direction, Program};

use super::Lowering;
use super::accumulators::widening;
use crate::assignment::Composer;
use crate::{ArrayId, Index, LoopKind, Processor};

/// The elements in a block of a line.
const BLOCK: usize = 16;
/// Blocks take three passes, which pays for lines of this length or more, while there are fewer lines than this.
const MIN_LENGTH: usize = 4 * BLOCK;
const MAX_LINES: usize = 1 << 14;
/// They also keep a GPU's sums from drifting, which matters past this length.
const DRIFTING_LENGTH: usize = 16 * BLOCK;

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
        let wants_blocks = len >= MIN_LENGTH && lines < MAX_LINES || len > DRIFTING_LENGTH;
        let is_blocked = self.routine.processor != Processor::Cpu && wants_blocks;
        let unordered = widening(combiner).filter(|_| is_blocked);
        let line = Line { axis, direction, run: if unordered.is_some() { BLOCK } else { len } };

        let (mut composer, block, cell) = line.walk(&shape);
        let initial = match unordered {
            Some((function, _)) => {
                let ends = self.ends_of_blocks([sources[0], initial[0]], line, function);
                let mut before = block.clone();
                before[axis] = block[axis].clone() - 1;
                let is_later = composer.holds([before[axis].clone()]);
                let (first, later) =
                    (self.load(&mut composer, initial[0], &[]), self.load(&mut composer, ends, &before));
                let first = composer.convert(first, composer.dtype(later));
                vec![composer.select(is_later, later, first)]
            }
            None => self.loads(&mut composer, initial, &[]),
        };
        let terms = self.loads(&mut composer, sources, &cell);
        let values = if len == 1 {
            composer.call(combiner, &[initial, terms].concat())
        } else {
            self.fold_in_order(&mut composer, combiner, &initial, &terms).next
        };
        self.finish(composer, results, cell, values);
    }

    /// For each block, the fold of the initial value and of all elements up to the block's end.
    fn ends_of_blocks(&mut self, [source, initial]: [ArrayId; 2], line: Line, function: Binary) -> ArrayId {
        let (shape, dtype) = (self.ty(source).shape.clone(), self.ty(source).dtype.accumulator());
        let count = |(axis, &extent): (usize, &usize)| extent.div_ceil(line.run_along(axis));
        let blocks = ArrayType::new(dtype, Shape::from_iter(shape.iter().enumerate().map(count)));
        let ([totals, ends], combiner) =
            ([(); 2].map(|()| self.temporary(blocks.clone())), Program::combiner(function, dtype));

        let (mut composer, block, cell) = line.walk(&shape);
        let neutral = function.neutral(dtype).expect("a fold in any order has a neutral element");
        let (neutral, term) = (composer.constant(neutral), self.load(&mut composer, source, &cell));
        let total = self.fold(&mut composer, &combiner, &[neutral], &[term]);
        self.finish(composer, &[totals], block, total);
        self.cumulative(&[totals, initial], line.axis, Direction::Forward, &combiner, &[ends]);
        ends
    }
}

/// How the lines along an axis are walked.
#[derive(Clone, Copy)]
struct Line {
    axis: usize,
    direction: Direction,
    /// The elements in each block of a line, but perhaps the last.
    run: usize,
}

impl Line {
    fn run_along(self, axis: usize) -> usize {
        if axis == self.axis { self.run } else { 1 }
    }

    /// Loops over all blocks and, as a reduction, within each. Gives the indices of the block, and of the element.
    fn walk(self, shape: &[usize]) -> (Composer, Vec<Index>, Vec<Index>) {
        let (mut composer, mut block, mut cell) = (Composer::default(), Vec::new(), Vec::new());
        for (axis, &extent) in shape.iter().enumerate() {
            let run = self.run_along(axis);
            block.push(composer.counter(extent.div_ceil(run), LoopKind::Independent));
            let passed = block[axis].clone() * run as i64 + composer.counter(run, LoopKind::Reduction);
            let left = -passed.clone() + (extent as i64 - 1);
            composer.guard(left.clone());
            cell.push(if axis == self.axis && self.direction == Direction::Backward { left } else { passed });
        }
        (composer, block, cell)
    }
}
