//! A nest's expression, at one point of its loops.
//!
//! Counters never leave their loops and loads never leave their arrays, so any node may be evaluated anywhere. Only
//! stores and folds are guarded.

use einloom_core::{DType, Scalar};
use einloom_loops::{Access, Index, LoopId, LoopKind, LoopSet, Node, NodeId, Variable, Write};
use einloom_schedule::gpu::VECTOR;

use super::{Emitter, divide};
use crate::elementwise;
use crate::shader::{Type, Value};

/// What has been worked out of a point. A block of code works on a copy, which so forgets what the block defines.
#[derive(Clone)]
pub(super) struct Point<'b> {
    emitter: &'b Emitter<'b>,
    counters: Vec<Option<Value<'b>>>,
    values: Vec<Option<Value<'b>>>,
    /// The accumulators' values: so far inside the reduction, and final after it.
    pub accumulators: Vec<Value<'b>>,
}

impl<'b> Point<'b> {
    pub fn new(emitter: &'b Emitter<'b>) -> Point<'b> {
        let nest = emitter.nest;
        Point {
            emitter,
            counters: vec![None; nest.loops.len()],
            values: vec![None; nest.nodes.len()],
            accumulators: Vec::new(),
        }
    }

    /// Sets the counters of `loops` from the position of a point among theirs, in row-major order.
    pub fn enter(&mut self, loops: LoopSet, mut position: Value<'b>) {
        let outermost = loops.iter().next();
        for id in loops.iter().rev() {
            let counter;
            (position, counter) = if Some(id) == outermost {
                (position, position)
            } else {
                divide(position, self.emitter.nest.extent(id))
            };
            self.counters[id.0] = Some(counter);
        }
    }

    /// The point at a position among those of `loops`, or at their last if it is not `inside`.
    pub fn within(&self, loops: LoopSet, position: Value<'b>, inside: Value<'b>) -> Point<'b> {
        let mut point = self.clone();
        point.enter(loops, inside.select(position, self.emitter.nest.points(loops) as i64 - 1));
        point
    }

    /// This point and those after it along a loop, whose counter is a multiple of their number. Each of `loads`, which run
    /// through aligned vectors along it, is made for all of them at once.
    pub fn vector(mut self, along: LoopId, loads: &[(NodeId, &Access)]) -> [Point<'b>; VECTOR] {
        let Emitter { arrays, nest, .. } = *self.emitter;
        let mut points: [_; VECTOR] = std::array::from_fn(|step| {
            let mut point = self.clone();
            point.counters[along.0] = self.counters[along.0].map(|counter| counter + step as i64);
            point
        });
        for &(node, access) in loads {
            let values = arrays.of(access).load_vector(self.position(access, VECTOR), Type::of(nest.dtype(node)));
            points.iter_mut().zip(values).for_each(|(point, value)| point.values[node.0] = Some(value));
        }
        points
    }

    pub fn value(&mut self, node: NodeId) -> Value<'b> {
        if self.values[node.0].is_none() {
            self.evaluate(self.emitter.nest.needed([node]));
        }
        self.values[node.0].expect("the node was just evaluated")
    }

    /// Evaluates nodes, each of which comes after its operands.
    pub fn evaluate(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        for node in nodes {
            self.values[node.0] = Some(self.values[node.0].unwrap_or_else(|| self.compute(node)));
        }
    }

    pub fn index(&mut self, index: &Index) -> Value<'b> {
        let start = self.emitter.thread.splat(0);
        let terms = index.terms().iter().map(|&(variable, coefficient)| match variable {
            Variable::Loop(id) => self.counters[id.0].expect("the loop has been entered") * coefficient,
            Variable::Loaded { node, limit } => self.clamped(node, limit) * coefficient,
        });
        terms.fold(start, |sum, term| sum + term) + index.offset
    }

    pub fn holds<'a>(&mut self, guards: impl IntoIterator<Item = &'a Index>) -> Value<'b> {
        guards.into_iter().fold(self.emitter.builder.truth(true), |all, guard| all & self.index(guard).ge(0))
    }

    /// Whether those of the nest's guards hold that vary with its reduction, or else the others.
    pub fn is_guarded_in(&mut self, reduction: bool) -> Value<'b> {
        let Emitter { nest, dependencies, .. } = self.emitter;
        let reduced = nest.loops_of(LoopKind::Reduction);
        self.holds(nest.guards.iter().filter(|guard| guard.loops_behind(dependencies).meets(reduced) == reduction))
    }

    /// Makes the stores that are inside the reduction, or else those after it.
    pub fn store(&mut self, inner: bool) {
        let Emitter { builder, arrays, nest, .. } = *self.emitter;
        let operands = |Write { target, value }: &Write| {
            (arrays.of(target), self.holds(&target.guards), self.index(&target.indices[0]), self.value(*value))
        };
        let stores = Vec::from_iter(nest.writes.iter().filter(|write| nest.is_inner(write) == inner).map(operands));
        for (array, holds, position, value) in stores {
            builder.when(holds, || array.store(position, value));
        }
    }

    fn compute(&mut self, id: NodeId) -> Value<'b> {
        let Emitter { builder, arrays, nest, .. } = *self.emitter;
        let dtype = nest.dtype(id);
        match *nest.node(id) {
            Node::Constant(value) => elementwise::constant(builder, value),
            Node::Load(ref access) if arrays.of(access).len == 0 => elementwise::constant(builder, Scalar::zero(dtype)),
            Node::Load(ref access) => arrays.of(access).load(self.position(access, 1), Type::of(dtype)),
            Node::Position(ref index) => self.index(index).convert(Type::of(dtype)),
            Node::Holds(ref index) => self.holds([index]),
            Node::Unary(function, x) => elementwise::unary(function, nest.dtype(x), self.value(x)),
            Node::Binary(function, x, y) => elementwise::binary(function, nest.dtype(x), self.value(x), self.value(y)),
            Node::AddProducts(..) => unreachable!("factors lie in words only for CPUs"),
            Node::Compare(comparison, x, y) => {
                elementwise::compare(comparison, nest.dtype(x), self.value(x), self.value(y))
            }
            Node::Select(condition, x, y) => self.value(condition).select(self.value(x), self.value(y)),
            Node::Convert(x) => elementwise::convert(self.value(x), nest.dtype(x), dtype),
            Node::Bitcast(x) => elementwise::bitcast(self.value(x), nest.dtype(x), dtype),
            Node::Running(accumulator) | Node::Reduced(accumulator) => self.accumulators[accumulator],
        }
    }

    /// Where a load of so many elements starts, inside its array.
    fn position(&mut self, access: &Access, count: usize) -> Value<'b> {
        let (index, len) = (&access.indices[0], self.emitter.arrays.of(access).len as i64);
        let (position, (least, greatest)) = (self.index(index), index.range(&self.emitter.nest.loops).into_inner());
        let position = if least < 0 { position.max(0) } else { position };
        if greatest >= len { position.min(len - count as i64) } else { position }
    }

    /// An integer of any dtype as a word in `0..=limit`.
    fn clamped(&mut self, node: NodeId, limit: i64) -> Value<'b> {
        let (value, dtype) = (self.value(node), self.emitter.nest.dtype(node));
        let limit = i128::from(limit).min(Scalar::highest(dtype).to_integer()) as i64;
        // As on a CPU, the top bit of a `u64` reads as a minus.
        let value = if dtype == DType::U64 { value.bitcast(Type::I64) } else { value };
        value.max(0).min(limit).convert(self.emitter.thread.ty())
    }
}
