//! Cuts the lines of an ordered fold into blocks, which lanes and cores then fold side by side.

use einloom_core::{ArrayType, Scalar, Shape};
use einloom_graph::{Binary, Comparison, Direction, Program};

use super::Lowering;
use super::accumulators::{Carry, functions, identity, step};
use super::associativity::{picks_associatively, picks_in_any_order};
use crate::assignment::Composer;
use crate::{ArrayId, Index, LoopKind, Node, NodeId};

/// The elements in a GPU's block, and the most lanes that a CPU has. Its blocks are multiples of that.
const UNIT: usize = 16;
/// A CPU's longest block: enough to outweigh storing its total, and to leave few totals.
const MAX_BLOCK: usize = 256;
/// A shorter line takes a CPU a few microseconds as it is.
const MIN_CPU_LENGTH: usize = 1024;
/// A CPU that has this many results to fold needs no blocks to fill its lanes and cores.
const ENOUGH_RESULTS: usize = 4096;
/// A GPU gains from blocks in lines of this length or more, while there are fewer lines than this.
const MIN_GPU_LENGTH: usize = 4 * UNIT;
const MAX_GPU_LINES: usize = 1 << 14;
/// They also keep its sums from drifting, which matters past this length.
const DRIFTING_LENGTH: usize = 16 * UNIT;
/// The strands in a block: enough registers of them to fill a core's pipelines.
const STRANDS: usize = 4 * UNIT;
/// The fewest terms in a strand that repay merging it, and the most.
const STRAND_LENGTHS: [usize; 2] = [8, 128];

/// How the lines along an axis are walked.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub axis: usize,
    pub direction: Direction,
    /// The elements in each block of a line, but perhaps the last.
    pub run: usize,
}

/// Loops over all blocks and, as a reduction, within each.
pub(super) struct Walk {
    pub composer: Composer,
    /// Which block, and then which strand of it, if it has several.
    pub block: Vec<Index>,
    /// Where the block's first element is.
    pub first: Vec<Index>,
    /// Where the element at hand is.
    pub cell: Vec<Index>,
}

impl Lowering {
    /// The length of the blocks for `lines` of `len` elements, if they pay and `combiner` allows them. A CPU has no need of
    /// them once there are `enough` lines.
    pub(super) fn block_length(&self, combiner: &Program, len: usize, lines: usize, enough: usize) -> Option<usize> {
        let is_cpu = self.routine.processor.is_cpu();
        let (run, pays) = match is_cpu {
            true => (len.div_ceil(UNIT).next_multiple_of(UNIT).min(MAX_BLOCK), len >= MIN_CPU_LENGTH && lines < enough),
            false => (UNIT, len >= MIN_GPU_LENGTH && lines < MAX_GPU_LINES || len > DRIFTING_LENGTH),
        };
        let allows = || match functions(combiner) {
            // A block's product may overflow where the line's does not.
            Some(functions) => {
                !(is_cpu && functions == [Binary::Mul] && combiner.output_types().all(|ty| ty.dtype.is_float()))
            }
            None => picks_associatively(combiner),
        };
        (pays && allows()).then_some(run)
    }

    /// Arrays that an ordered reduction can take in place of `sources`, with a term for each block, if that pays.
    pub(super) fn shortened(
        &mut self,
        sources: &[ArrayId],
        axes: &[usize],
        combiner: &Program,
        results: &[ArrayId],
    ) -> Option<Vec<ArrayId>> {
        let shape = self.ty(sources[0]).shape.clone();
        let terms: usize = axes.iter().map(|&axis| shape[axis]).product();
        // Only along the last axis are the terms in a row.
        let axis = axes.iter().copied().filter(|&axis| shape[axis] > 1).max()?;
        // Scheduling cuts the folds that take any order as they are.
        if terms == 0 || functions(combiner).is_some() {
            return None;
        }
        let (len, [least, most]) = (shape[axis], STRAND_LENGTHS.map(|length| length * STRANDS));
        let line = |run: usize| Line { axis, direction: Direction::Forward, run };

        // Strands load neighbours into neighbouring lanes, which is quicker than a block for each lane.
        let is_contiguous = shape[axis + 1..].iter().all(|&extent| extent == 1);
        let shows_zeros =
            results.iter().any(|result| self.ty(*result).dtype.is_float() && !self.unread.contains(result));
        if len >= least
            && is_contiguous
            && !shows_zeros
            && let Some(counter) = sources.iter().position(|&source| self.counts_along(source, axis))
            && picks_associatively(combiner)
            && picks_in_any_order(combiner, counter)
        {
            let run = len.div_ceil(len.div_ceil(most)).next_multiple_of(STRANDS);
            let strands = self.totals_of_blocks(sources, line(run), STRANDS, &self.carry(combiner, run));
            return Some(self.merged(&strands, combiner, counter));
        }
        let run = self.block_length(combiner, terms, shape.numel() / terms, ENOUGH_RESULTS)?.min(len);
        Some(self.totals_of_blocks(sources, line(run), 1, &self.carry(combiner, run)))
    }

    /// Whether an array's elements are known to rise along an axis.
    fn counts_along(&self, array: ArrayId, axis: usize) -> bool {
        self.formulas.get(&array).is_some_and(|formula| {
            let [(Node::Position(index), dtype)] = &formula.nodes[..] else { return false };
            let (least, greatest) = index.range(&formula.loops).into_inner();
            let cannot_wrap = least >= 0 && i128::from(greatest) <= Scalar::highest(*dtype).to_integer();
            cannot_wrap && formula.writes[0].target.indices[axis].loops().iter().all(|id| index.coefficient(id) > 0)
        })
    }

    /// The state of each block of `sources`, folded on its own. Or that of each of its `strands`, which take its elements in turn.
    pub(super) fn totals_of_blocks(
        &mut self,
        sources: &[ArrayId],
        line: Line,
        strands: usize,
        carry: &Carry,
    ) -> Vec<ArrayId> {
        let shape = self.ty(sources[0]).shape.clone();
        let Walk { mut composer, block, first, cell } = line.walk(&shape, strands);
        let origin = self.origin_of_block(&mut composer, sources, &first, carry);
        let terms = self.loads(&mut composer, sources, &cell);
        let state = carry.fold(&mut composer, &origin, &terms).last;
        let blocks = (0..shape.rank()).map(|axis| shape[axis].div_ceil(line.run_along(axis)));
        self.stored(composer, &blocks.chain((strands > 1).then_some(strands)).collect(), block, state)
    }

    /// What the fold of a block starts from. A combiner that picks has no identity, but may meet the `first` term twice.
    pub(super) fn origin_of_block(
        &self,
        composer: &mut Composer,
        sources: &[ArrayId],
        first: &[Index],
        carry: &Carry,
    ) -> Vec<NodeId> {
        let Some(functions) = functions(&carry.combiner) else { return self.loads(composer, sources, first) };
        let pairs = functions.into_iter().zip(carry.combiner.output_types());
        pairs.map(|(function, ty)| composer.constant(identity(function, ty.dtype).expect("a fold has one"))).collect()
    }

    /// Folds away the last axis of `strands`, with each pair in the order of its operand `counter`.
    fn merged(&mut self, strands: &[ArrayId], combiner: &Program, counter: usize) -> Vec<ArrayId> {
        let (mut composer, shape) = (Composer::default(), &self.ty(strands[0]).shape);
        let blocks = Shape::from(&shape[..shape.rank() - 1]);
        let block = composer.counters(&blocks, LoopKind::Independent);
        let [first, new] = [Index::default(), composer.counter(STRANDS, LoopKind::Reduction)]
            .map(|strand| self.loads(&mut composer, strands, &[&block[..], &[strand]].concat()));
        let total = step(&mut composer, &first, |composer, old| {
            let is_in_order = composer.compare(Comparison::Le, old[counter], new[counter]);
            let pairs = old.iter().zip(&new).chain(new.iter().zip(old));
            let sorted = Vec::from_iter(pairs.map(|(&x, &y)| composer.select(is_in_order, x, y)));
            composer.call(combiner, &sorted)
        });
        self.stored(composer, &blocks, block, total.last)
    }

    /// Stores each value in a new array of `shape`.
    pub(super) fn stored(
        &mut self,
        composer: Composer,
        shape: &Shape,
        cell: Vec<Index>,
        values: Vec<NodeId>,
    ) -> Vec<ArrayId> {
        let arrays = Vec::from_iter(values.iter().map(|&x| self.temporary(ArrayType::new(composer.dtype(x), shape))));
        self.finish(composer, &arrays, cell, values);
        arrays
    }
}

impl Line {
    fn run_along(self, axis: usize) -> usize {
        if axis == self.axis { self.run } else { 1 }
    }

    /// The loops over an array of `shape`, with so many `strands` in a block.
    pub fn walk(self, shape: &[usize], strands: usize) -> Walk {
        let mut composer = Composer::default();
        let counts = Vec::from_iter((0..shape.len()).map(|axis| shape[axis].div_ceil(self.run_along(axis))));
        let mut block = composer.counters(&counts, LoopKind::Independent);
        let strand = composer.counter(strands, LoopKind::Independent);
        let within = composer.counter(self.run / strands, LoopKind::Reduction) * strands as i64 + strand.clone();

        let (start, last) = (block[self.axis].clone() * self.run as i64, shape[self.axis] as i64 - 1);
        composer.guard(-(start.clone() + within.clone()) + last);
        let [first, cell] = [start.clone(), start + within].map(|passed| {
            let mut cell = block.clone();
            cell[self.axis] = if self.direction == Direction::Backward { -passed + last } else { passed };
            cell
        });
        block.extend((strands > 1).then_some(strand));
        Walk { composer, block, first, cell }
    }
}
