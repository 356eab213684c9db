//! A step that computes a block of a contraction, by way of shared memory, and then its epilogue.

use einloom_core::Shape;
use einloom_loops::{Access, Index, LoopId, LoopKind};
use einloom_schedule::gpu::{Blocks, VECTOR};

use super::folds::add_product;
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

/// An element of a factor, on its way to shared memory.
struct Fetched<'b> {
    /// Whether this thread is the one to store it.
    is_own: Value<'b>,
    /// Its term in the round, and its cell along the side.
    term: Value<'b>,
    cell: Value<'b>,
    value: Value<'b>,
}

impl<'b> Emitter<'b> {
    pub(super) fn block(&self, mut batch: Point<'b>, step: Value<'b>, shape: &Blocks) {
        let (builder, nest, dtype) = (self.builder, self.nest, self.nest.dtype(shape.factors[0]));
        let counts = [0, 1].map(|side| nest.points(shape.sides[side]).div_ceil(shape.size(side)));
        let (rest, column) = divide(step, counts[1]);
        let (rest, row) = divide(rest, counts[0]);
        batch.enter(shape.batch, rest);
        let block = Block { shape, batch, starts: [row * shape.size(0) as i64, column * shape.size(1) as i64] };

        // A thread's runs of cells are interleaved with the others', so that neighbours reach neighbouring cells.
        let (row, column) = divide(self.thread, shape.threads[1]);
        let own = |side: usize, cell: usize| {
            let run = shape.run(side);
            [row, column][side] * run as i64 + (cell / run * run * shape.threads[side] + cell % run) as i64
        };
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
        let staged = self.arrays.working([0, 1].map(|side| (ty, shape.buffers * shape.depth * shape.pitch(side))));
        let sides = shape.sides[0] | shape.sides[1];
        let end = self.points_worth_running(LoopKind::Reduction, sides, |index| self.greatest(&block, index));
        let rounds = divide(end + (shape.depth as i64 - 1), shape.depth).0;
        let position = |side: usize, round: Value<'b>, term: Value<'b>, cell: Value<'b>| {
            ((round & (shape.buffers as i64 - 1)) * shape.depth as i64 + term) * shape.pitch(side) as i64 + cell
        };
        let multiply = |round: Value<'b>, term: Value<'b>| {
            let factors = [0, 1].map(|side| {
                let runs = (0..shape.cells[side]).step_by(shape.run(side));
                Vec::from_iter(runs.map(|cell| position(side, round, term, own(side, cell))).flat_map(|first| {
                    match shape.run(side) {
                        VECTOR => staged[side].load_vector(first, ty).to_vec(),
                        _ => vec![staged[side].load(first, ty)],
                    }
                }))
            });
            for (cell, sum) in cells.iter().zip(&sums) {
                sum.set(add_product(sum.get(), [factors[0][cell[0]], factors[1][cell[1]]], dtype));
            }
        };
        // Each round's loads are under way while the round before is multiplied out. The last turn's go unused.
        let last = (nest.points(nest.loops_of(LoopKind::Reduction)) - 1) / shape.depth;
        builder.count(self.word(0), rounds + 1, |round| {
            let fetched = [0, 1].map(|side| self.fetch(&block, side, round.min(last as i64) * shape.depth as i64));
            builder.when(round.gt(0), || {
                builder.count(self.word(0), self.word(shape.depth), |term| multiply(round - 1, term));
            });
            for (side, fetched) in fetched.into_iter().enumerate() {
                for Fetched { is_own, term, cell, value } in fetched {
                    let store = || staged[side].store(position(side, round, term, cell), value);
                    builder.when(is_own & round.lt(rounds), store);
                }
            }
            builder.barrier();
        });

        for (cell, sum) in cells.iter().zip(&sums) {
            let (mut point, inside) = at(cell);
            point.accumulators = vec![sum.get()];
            builder.when(inside & point.is_guarded_in(false), || point.store(false));
        }
    }

    /// This thread's share of one factor's part of the block, for a round of terms from `first` on.
    fn fetch(&self, block: &Block<'_, 'b>, side: usize, first: Value<'b>) -> Vec<Fetched<'b>> {
        let (nest, shape, threads) = (self.nest, block.shape, self.limits.threads);
        let (reduced, along_terms) = (nest.loops_of(LoopKind::Reduction), shape.along_terms[side]);
        let (size, depth, factor) = (shape.size(side), shape.depth, shape.factors[side]);
        let (line, loops) = if along_terms { (depth, reduced) } else { (size, shape.sides[side]) };
        let (along, needed) = (loops.iter().next_back(), nest.needed([factor]));
        let mut loads = Vec::from_iter(nest.loads().filter(|(node, _)| needed.contains(node)));
        loads.retain(|(_, load)| line.is_multiple_of(VECTOR) && along.is_some_and(|id| self.is_in_vectors(load, id)));
        let (along, width) = if loads.is_empty() { (None, 1) } else { (along, VECTOR) };
        let [term_width, cell_width] = if along_terms { [width, 1] } else { [1, width] };

        let (count, mut fetched) = (size * depth / width, Vec::new());
        for start in (0..count).step_by(threads) {
            let share = self.thread + start as i64;
            let is_own = if start + threads <= count { self.builder.truth(true) } else { share.lt(count as i64) };
            let (outer, inner) = divide(is_own.select(share, 0) * width as i64, line);
            let (cell, term) = if along_terms { (outer, inner) } else { (inner, outer) };
            // What lies past the end of a line is taken from its last vector.
            let (mut point, is_term) = (block.batch.clone(), is_before(first + term, nest.points(reduced), depth));
            let (position, extent) = (block.starts[side] + cell, nest.points(shape.sides[side]));
            point.enter(
                shape.sides[side],
                is_before(position, extent, size).select(position, (extent - cell_width) as i64),
            );
            point.enter(reduced, is_term.select(first + term, (nest.points(reduced) - term_width) as i64));
            let points = match along {
                Some(along) => point.vector(along, &loads).into(),
                None => vec![point],
            };
            for (mut point, step) in points.into_iter().zip(0..) {
                let value = point.value(factor);
                let value = (is_term & point.is_guarded_in(true)).select(value, 0);
                let (term, cell) = if along_terms { (term + step, cell) } else { (term, cell + step) };
                fetched.push(Fetched { is_own, term, cell, value });
            }
        }
        fetched
    }

    /// Whether a load runs through whole, aligned vectors along a loop. Each then lies inside its array, or wholly outside.
    fn is_in_vectors(&self, load: &Access, along: LoopId) -> bool {
        let (index, len) = (&load.indices[0], self.arrays.of(load).len);
        let rest = index.without(along.into());
        let steps = rest.terms().iter().map(|&(_, step)| step);
        let mut multiples = steps.chain([rest.offset, len as i64, self.nest.extent(along) as i64]);
        let is_straight = index.coefficient(along) == 1 && !rest.loops_behind(&self.dependencies).contains(along);
        is_straight && len > 0 && multiples.all(|number| number % VECTOR as i64 == 0)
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
