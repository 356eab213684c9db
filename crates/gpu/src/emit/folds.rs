//! A step in which each point gets one thread, or several that fold its terms apart and then together.

use einloom_core::DType;
use einloom_graph::Binary;
use einloom_loops::{Accumulator, Index, LoopKind, LoopSet, Node, Update};
use einloom_schedule::gpu::Spread;

use super::point::Point;
use super::{Emitter, divide, is_before};
use crate::elementwise;
use crate::shader::{Value, Variable};

/// A thread's place among those of its point.
#[derive(Clone, Copy)]
struct Lane<'b> {
    position: Value<'b>,
    count: usize,
    /// The threads from one lane to the next.
    stride: usize,
}

impl<'b> Emitter<'b> {
    pub(super) fn folds(&self, task: Point<'b>, step: Value<'b>, lanes: usize, near: usize, along_terms: bool) {
        let (builder, nest, slots) = (self.builder, self.nest, self.limits.threads / lanes);
        let (outer, inner) = divide(self.thread, if along_terms { lanes } else { slots });
        let (slot, position, stride) = if along_terms { (outer, inner, 1) } else { (inner, outer, slots) };
        let lane = Lane { position: if lanes == 1 { self.word(0) } else { position }, count: lanes, stride };
        let (loops, ordered) = (nest.spread_loops(), nest.loops_of(LoopKind::Ordered));
        let position = step * slots as i64 + slot;
        let is_live = is_before(position, nest.points(loops), slots);
        let mut point = task.within(loops, position, is_live);

        let turns = self.points_worth_running(LoopKind::Ordered, LoopSet::default(), |guard| point.index(guard));
        builder.count(self.word(0), turns, |turn| {
            point.enter(ordered, turn);
            let runs = is_live & point.is_guarded_in(false);
            let mut start = |accumulator: &Accumulator| match accumulator.update {
                Update::Fold(function, term) if lanes > 1 => {
                    let neutral = function.neutral(nest.dtype(term)).expect("a fold has a neutral element");
                    let initial = point.value(accumulator.initial);
                    lane.position.eq(0).select(initial, elementwise::constant(builder, neutral))
                }
                _ => point.value(accumulator.initial),
            };
            let accumulators = Vec::from_iter(nest.accumulators.iter().map(|each| builder.variable(start(each))));
            if !nest.loops_of(LoopKind::Reduction).is_empty() || !accumulators.is_empty() {
                builder.when(runs, || self.fold_terms(point.clone(), &accumulators, lane));
            }
            self.fold_lanes(&accumulators, self.fold_neighbours(&accumulators, lane, near));
            point.accumulators = accumulators.iter().map(|accumulator| accumulator.get()).collect();
            builder.when(if lanes == 1 { runs } else { runs & lane.position.eq(0) }, || point.store(false));
        });
    }

    fn fold_terms(&self, mut point: Point<'b>, accumulators: &[Variable<'b>], lane: Lane<'b>) {
        let (builder, nest, reduced) = (self.builder, self.nest, self.nest.loops_of(LoopKind::Reduction));
        let carries = |&node: &_| matches!(nest.node(node), Node::Running(_));
        let body = nest.needed(nest.accumulators.iter().map(|accumulator| accumulator.update.node()));
        if !reduced.is_empty() || !body.iter().any(carries) {
            point.evaluate(body.into_iter().filter(|node| !self.dependencies[node.0].meets(reduced)));
        }
        let end = self.points_worth_running(LoopKind::Reduction, LoopSet::default(), |guard| point.index(guard));
        let turns = divide(end - lane.position + (lane.count as i64 - 1), lane.count).0;
        builder.count(self.word(0), turns, |turn| {
            point.enter(reduced, turn * lane.count as i64 + lane.position);
            point.accumulators = accumulators.iter().map(|accumulator| accumulator.get()).collect();
            builder.when(point.is_guarded_in(true), || {
                let next = Vec::from_iter((0..accumulators.len()).map(|each| self.updated(&mut point, each)));
                point.store(true);
                accumulators.iter().zip(next).for_each(|(accumulator, next)| accumulator.set(next));
            });
        });
    }

    fn updated(&self, point: &mut Point<'b>, accumulator: usize) -> Value<'b> {
        let running = point.accumulators[accumulator];
        match self.nest.accumulators[accumulator].update {
            Update::Step(next) => point.value(next),
            Update::Fold(function, term) => match (function, self.nest.node(term)) {
                (Binary::Add, &Node::Binary(Binary::Mul, x, y)) => {
                    add_product(running, [point.value(x), point.value(y)], self.nest.dtype(term))
                }
                _ => elementwise::binary(function, self.nest.dtype(term), running, point.value(term)),
            },
        }
    }

    /// Folds each run of `near` lanes, which share a subgroup. All of a run are left with its fold, and count as one lane.
    fn fold_neighbours(&self, accumulators: &[Variable<'b>], lane: Lane<'b>, near: usize) -> Lane<'b> {
        for bit in 0..near.ilog2() {
            for (each, accumulator) in accumulators.iter().enumerate() {
                let own = accumulator.get();
                accumulator.set(self.combined(each, own, own.shuffle(lane.stride << bit)));
            }
        }
        Lane { position: divide(lane.position, near).0, count: lane.count / near, stride: lane.stride * near }
    }

    /// The fold of two lanes' parts of an accumulator.
    fn combined(&self, accumulator: usize, one: Value<'b>, other: Value<'b>) -> Value<'b> {
        let Update::Fold(function, term) = self.nest.accumulators[accumulator].update else {
            unreachable!("steps have one lane")
        };
        elementwise::binary(function, self.nest.dtype(term), one, other)
    }

    /// Leaves the whole of each fold in its first lane, by way of shared memory.
    fn fold_lanes(&self, accumulators: &[Variable<'b>], lane: Lane<'b>) {
        if lane.count == 1 {
            return;
        }
        let types = Vec::from_iter(accumulators.iter().map(|accumulator| accumulator.get().ty()));
        let (arrays, mut left) = (self.arrays.working(types.iter().map(|&ty| (ty, self.limits.threads))), lane.count);
        while left > 1 {
            self.builder.when(lane.position.lt(left as i64), || {
                arrays.iter().zip(accumulators).for_each(|(array, own)| array.store(self.thread, own.get()));
            });
            self.builder.barrier();
            let sources = left.min(Spread::FAN_IN);
            left /= sources;
            self.builder.when(lane.position.lt(left as i64), || {
                for (each, accumulator) in accumulators.iter().enumerate() {
                    let other = |source: usize| {
                        arrays[each].load(self.thread + (source * left * lane.stride) as i64, types[each])
                    };
                    let fold = |total, part| self.combined(each, total, part);
                    accumulator.set((1..sources).map(other).fold(accumulator.get(), fold));
                }
            });
        }
    }

    /// How many points of the loops of one kind, from the first on, come before guards and masks rule out the rest. `greatest`
    /// gives the greatest value of an index over the `open` loops, which alone of those outside have not been entered.
    pub(super) fn points_worth_running(
        &self,
        kind: LoopKind,
        open: LoopSet,
        mut greatest: impl FnMut(&Index) -> Value<'b>,
    ) -> Value<'b> {
        let (nest, loops) = (self.nest, self.nest.loops_of(kind));
        let Some(outermost) = loops.iter().next() else { return self.word(1) };
        // Every cell is written, so that no reader need leave any out.
        let takes_masks = kind == LoopKind::Reduction && !nest.writes.iter().any(|write| nest.is_inner(write));
        let masks = nest.shortcuts.iter().filter(|shortcut| shortcut.cuts == kind && takes_masks);
        let (mut end, inside) = (self.word(nest.extent(outermost)), loops | nest.loops_of(LoopKind::Reduction));
        for guard in nest.guards.iter().chain(masks.map(|shortcut| &shortcut.guard)) {
            let (step, rest) = (-guard.coefficient(outermost), guard.without(outermost.into()));
            let is_known = guard.loaded().all(|node| !self.dependencies[node.0].meets(open));
            if step > 0 && is_known && !rest.loops_behind(&self.dependencies).meets(inside) {
                end = end.min(divide((greatest(&rest) + step).max(0), step as usize).0);
            }
        }
        end * nest.points(loops - outermost.into()) as i64
    }
}

/// `sum + x * y`.
pub(super) fn add_product<'b>(sum: Value<'b>, [x, y]: [Value<'b>; 2], dtype: DType) -> Value<'b> {
    match sum.ty().is_float() {
        true => x.mul_add(y, sum),
        false => elementwise::binary(Binary::Add, dtype, sum, elementwise::binary(Binary::Mul, dtype, x, y)),
    }
}
