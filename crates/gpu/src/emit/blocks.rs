//! A step that computes a block of a contraction, by way of shared memory, and then its epilogue.

use einloom_core::Shape;
use einloom_loops::{Index, LoopKind};
use einloom_schedule::gpu::Blocks;

use super::folds::add_product;
use super::memory::Array;
use super::point::Point;
use super::{Emitter, divide, is_before};
use crate::shader::{Type, Value};

/// One block of results. Each pair of entries is for its rows and for its columns.
struct Block<'a, 'b> {
    shape: &'a Blocks,
    /// The point in the batch.
    batch: Point<'b>,
    /// The positions of its first cell.
    starts: [Value<'b>; 2],
}

impl<'b> Emitter<'b> {
    pub(super) fn block(&self, mut batch: Point<'b>, step: Value<'b>, shape: &Blocks) {
        let (builder, nest, dtype) = (self.builder, self.nest, self.nest.dtype(shape.factors[0]));
        let counts = [0, 1].map(|side| nest.points(shape.sides[side]).div_ceil(shape.size(side)));
        let (rest, column) = divide(step, counts[1]);
        let (rest, row) = divide(rest, counts[0]);
        batch.enter(shape.batch, rest);
        let block = Block { shape, batch, starts: [row * shape.size(0) as i64, column * shape.size(1) as i64] };

        // A thread's cells are interleaved with the others', so that neighbours reach neighbouring cells.
        let (row, column) = divide(self.thread, shape.threads[1]);
        let own = |side: usize, cell: usize| [row, column][side] + (cell * shape.threads[side]) as i64;
        let cells = Vec::from_iter(Shape::from(shape.cells).indices());
        let at = |cell: &[usize]| {
            let enter = |(point, inside): (Point<'b>, Value<'b>), side: usize| {
                let (point, holds) = self.along(&block, &point, side, own(side, cell[side]));
                (point, inside & holds)
            };
            [0, 1].into_iter().fold((block.batch.clone(), builder.truth(true)), enter)
        };
        let sums =
            Vec::from_iter(cells.iter().map(|cell| builder.variable(at(cell).0.value(nest.accumulators[0].initial))));

        let ty = Type::of(dtype);
        let staged = self.arrays.working([0, 1].map(|side| (ty, shape.depth * shape.pitch(side))));
        let sides = shape.sides[0] | shape.sides[1];
        let end = self.points_worth_running(LoopKind::Reduction, sides, |index| self.greatest(&block, index));
        builder.count(self.word(0), divide(end + (shape.depth as i64 - 1), shape.depth).0, |round| {
            (0..2).for_each(|side| self.stage(&block, side, round * shape.depth as i64, staged[side]));
            builder.barrier();
            builder.count(self.word(0), self.word(shape.depth), |term| {
                let factors = [0, 1].map(|side| {
                    let load = |cell| staged[side].load(term * shape.pitch(side) as i64 + own(side, cell), ty);
                    Vec::from_iter((0..shape.cells[side]).map(load))
                });
                for (cell, sum) in cells.iter().zip(&sums) {
                    sum.set(add_product(sum.get(), [factors[0][cell[0]], factors[1][cell[1]]], dtype));
                }
            });
            builder.barrier();
        });

        for (cell, sum) in cells.iter().zip(&sums) {
            let (mut point, inside) = at(cell);
            point.accumulators = vec![sum.get()];
            builder.when(inside & point.is_guarded_in(false), || point.store(false));
        }
    }

    /// Brings one factor's part of the block into shared memory, for the terms from `first` on.
    fn stage(&self, block: &Block<'_, 'b>, side: usize, first: Value<'b>, staged: Array<'b>) {
        let (shape, threads, reduced) = (block.shape, self.limits.threads, self.nest.loops_of(LoopKind::Reduction));
        let (size, depth) = (shape.size(side), shape.depth);
        for start in (0..size * depth).step_by(threads) {
            let element = self.thread + start as i64;
            let is_needed = if start + threads <= size * depth {
                self.builder.truth(true)
            } else {
                element.lt((size * depth) as i64)
            };
            self.builder.when(is_needed, || {
                let (outer, inner) = divide(element, if shape.along_terms[side] { depth } else { size });
                let (cell, term) = if shape.along_terms[side] { (outer, inner) } else { (inner, outer) };
                let is_term = is_before(first + term, self.nest.points(reduced), depth);
                let mut point = self.along(block, &block.batch, side, cell).0.within(reduced, first + term, is_term);
                let factor = point.value(shape.factors[side]);
                let factor = (is_term & point.is_guarded_in(true)).select(factor, 0);
                staged.store(term * shape.pitch(side) as i64 + cell, factor);
            });
        }
    }

    /// `point` at a cell along one side of the block, and whether the side has that cell.
    fn along(&self, block: &Block<'_, 'b>, point: &Point<'b>, side: usize, cell: Value<'b>) -> (Point<'b>, Value<'b>) {
        let (loops, position) = (block.shape.sides[side], block.starts[side] + cell);
        let inside = is_before(position, self.nest.points(loops), block.shape.size(side));
        (point.within(loops, position, inside), inside)
    }

    /// A bound on an index over the block's cells. It is exact where each side is one loop.
    fn greatest(&self, block: &Block<'_, 'b>, index: &Index) -> Value<'b> {
        let sides = block.shape.sides;
        let mut greatest = block.batch.clone().index(&index.without(sides[0] | sides[1]));
        for (id, step) in index.loop_terms() {
            let last = self.nest.extent(id) as i64 - 1;
            let [low, high] = match sides.iter().position(|side| side.contains(id)) {
                None => continue,
                Some(side) if sides[side] == id.into() => {
                    [block.starts[side], (block.starts[side] + (block.shape.size(side) as i64 - 1)).min(last)]
                }
                Some(_) => [0, last].map(|end| self.thread.splat(end)),
            };
            greatest = greatest + if step > 0 { high } else { low } * step;
        }
        greatest
    }
}
