//! The register tile: the expression, written out once for each register of the unrolled and vector loops, around any
//! reduction loops.

use std::collections::{BTreeMap, BTreeSet};

use einloom_core::Shape;
use einloom_graph::Binary;
use einloom_loops::{Accumulator, LoopKind, LoopSet, Node, NodeId, Role, Update, Write};

use super::indices::Predicate;
use super::{Binding, Emitter};
use crate::elementwise::{self, lane_type};
use crate::vector::{Value, Variable};

impl<'b> Emitter<'b> {
    pub(super) fn tile_loops(&self) -> LoopSet {
        self.nest.loops_where(|each| matches!(each.role, Role::Unrolled(_) | Role::Vector(_)))
    }

    /// How many registers some of the tile's loops span.
    pub(super) fn registers(&self, loops: LoopSet) -> usize {
        self.register_counts(loops).numel()
    }

    pub(super) fn tile(&mut self) {
        if self.narrow_tile().is_some() {
            return;
        }
        let (nest, reduced) = (self.nest, self.nest.loops_of(LoopKind::Reduction));
        let kept = self.tile_loops() - reduced;
        // Lanes that reduce fold into registers of their own, and those are folded together at the end.
        let across: LoopSet = self.vector.into_iter().filter(|&id| reduced.contains(id)).collect();
        let parts = self.registers(across);
        let initial = nest.needed(nest.accumulators.iter().map(|accumulator| accumulator.initial));

        if !nest.accumulators.is_empty() {
            self.accumulators = vec![Vec::new(); self.registers(kept) * parts];
            self.for_each_register(kept, &mut |this, register| {
                let Some(predicate) = this.domain(reduced) else { return };
                this.evaluate(&initial, &predicate);
                this.prefetch_epilogue();
                for part in 0..parts {
                    let start = |accumulator: &Accumulator| match accumulator.update {
                        Update::Fold(function, term) if !across.is_empty() => this.neutral(function, term),
                        _ => this.value(accumulator.initial),
                    };
                    let variables = nest.accumulators.iter().map(|each| this.builder.variable(start(each))).collect();
                    this.accumulators[register * parts + part] = variables;
                }
            });
            let serial: Vec<_> = (reduced - self.tile_loops()).iter().collect();
            self.loops(&serial, &|this| {
                this.prefetch_operands();
                let unrolled = (this.tile_loops() & reduced) - across;
                for point in this.register_counts(unrolled).indices() {
                    this.fix(unrolled, &point);
                    this.narrow_products(kept | across);
                    this.for_each_register(kept | across, &mut Emitter::step);
                }
                this.reopen(unrolled);
                this.store_squares();
                this.store_fields();
            });
        }

        let writes: Vec<&Write> = nest.writes.iter().filter(|write| !nest.is_inner(write)).collect();
        let epilogue = nest.needed(writes.iter().flat_map(|write| write.operands()));
        self.for_each_register(kept, &mut |this, register| {
            let Some(predicate) = this.domain(reduced) else { return };
            if nest.accumulators.is_empty() {
                this.prefetch_upcoming();
            }
            if this.vector.is_some_and(|id| nest.loops[id.0].kind == LoopKind::Ordered) {
                return this.take_turns(&epilogue, &predicate);
            }
            this.evaluate(if across.is_empty() { &[] } else { &initial }, &predicate);
            let totals: Vec<Value> = (0..nest.accumulators.len())
                .map(|each| {
                    let variables =
                        this.accumulators[register * parts..][..parts].iter().map(|variables| variables[each]);
                    this.total(&nest.accumulators[each], variables, !across.is_empty())
                })
                .collect();
            this.evaluate_with(&epilogue, &predicate, &totals);
            let predicate = if across.is_empty() { predicate } else { Predicate { lanes: 0..1, ..predicate } };
            writes.iter().for_each(|write| this.write(write, &predicate));
        });
        self.store_squares();
        self.store_fields();
    }

    /// One register of an ordered loop. What follows from the targets' cells is computed, and stored, one lane after another.
    fn take_turns(&mut self, nodes: &[NodeId], predicate: &Predicate<'b>) {
        let (nest, mut early, mut late) = (self.nest, Vec::new(), Vec::new());
        for &id in nodes {
            let is_stored =
                matches!(nest.node(id), Node::Load(load) if nest.targets().any(|it| it.array == load.array));
            let waits = is_stored || nest.node(id).operands().iter().any(|operand| late.contains(operand));
            if waits { &mut late } else { &mut early }.push(id);
        }
        self.evaluate(&early, predicate);
        for lane in predicate.lanes.clone() {
            let predicate = Predicate { lanes: lane..lane + 1, ..predicate.clone() };
            self.sole_lane = Some(lane);
            self.evaluate(&late, &predicate);
            nest.writes.iter().for_each(|write| self.write(write, &predicate));
        }
        self.sole_lane = None;
    }

    /// Asks for the vectors that the epilogue will touch, if the reduction is long enough for them to arrive meanwhile.
    fn prefetch_epilogue(&self) {
        const LONG: usize = 32;
        let (nest, reduced) = (self.nest, self.nest.loops_of(LoopKind::Reduction));
        if nest.points(reduced) < LONG || self.tile_loops().iter().count() < 2 {
            return;
        }
        for (access, dtype) in nest.typed_accesses() {
            if access.loops() == nest.all_loops() - reduced && self.lane_step(&access.indices[0]) == 1 {
                self.prefetch(access, dtype.size(), 0);
            }
        }
    }

    /// Writes the products of a block, each for all the registers before the next, so that they share its factors while those
    /// are at hand. The steps then find them written.
    fn narrow_products(&mut self, loops: LoopSet) {
        let nest = self.nest;
        let terms = nest.needed(nest.accumulators.iter().map(|accumulator| accumulator.update.node()));
        let products = Vec::from_iter(terms.into_iter().filter(|&id| matches!(nest.node(id), Node::AddProducts(..))));
        if products.len() < 2 {
            return;
        }
        let (mut values, mut written) = (vec![self.values.clone(); self.registers(loops)], Vec::new());
        for product in products {
            let mut nodes = nest.needed([product]);
            nodes.retain(|id| !written.contains(id));
            self.for_each_register(loops, &mut |this, register| {
                let Some(predicate) = this.domain(LoopSet::default()) else { return };
                std::mem::swap(&mut this.values, &mut values[register]);
                this.evaluate(&nodes, &predicate);
                std::mem::swap(&mut this.values, &mut values[register]);
            });
            written.extend(nodes);
        }
    }

    /// One iteration of the reduction loops, for one register.
    fn step(&mut self, register: usize) {
        let (nest, builder, reduced) = (self.nest, self.builder, self.nest.loops_of(LoopKind::Reduction));
        let Some(predicate) = self.domain(LoopSet::default()) else { return };
        self.prefetch_upcoming();
        let variables = self.accumulators[register].clone();
        let writes: Vec<&Write> = nest.writes.iter().filter(|write| nest.is_inner(write)).collect();
        let updates = nest.accumulators.iter().map(|accumulator| accumulator.update.node());
        let running: Vec<Value> = variables.iter().map(|&variable| builder.get(variable)).collect();
        self.evaluate_with(
            &nest.needed(writes.iter().flat_map(|write| write.operands()).chain(updates)),
            &predicate,
            &running,
        );

        // What happens in lanes that are never stored does not matter.
        let stored = self.domain(reduced).expect("the whole domain is within this part of it");
        let mut skipping = predicate.clone();
        skipping.undecided.retain(|guard| guard.loops().meets(reduced));
        let skipping = self.and(skipping, self.obligations.iter().copied());
        self.evaluate(&[], &skipping);
        let mask = self.mask(&skipping, &stored.lanes);
        for ((accumulator, &variable), &old) in nest.accumulators.iter().zip(&variables).zip(&running) {
            let node = accumulator.update.node();
            let (value, dtype) = (self.value(node), nest.dtype(node));
            let is_unmasked = mask.as_constant().is_some_and(|bits| bits != 0);
            let plain_sum = dtype.is_float() && is_unmasked;
            match (accumulator.update, nest.node(node)) {
                (Update::Fold(Binary::Add, _), &Node::Binary(Binary::Mul, x, y)) if plain_sum => {
                    builder.add_product_to(variable, self.value(x), self.value(y));
                }
                (Update::Fold(Binary::Add, _), _) if dtype.is_float() => match self.plus_product(old, node) {
                    Some(sum) => builder.set(variable, mask.select(sum, old)),
                    None if plain_sum => builder.add_to(variable, value),
                    None => {
                        builder.set(variable, mask.select(elementwise::binary(Binary::Add, dtype, old, value), old))
                    }
                },
                (Update::Fold(Binary::Add, _), &Node::AddProducts(kind, x, y, sum))
                    if is_unmasked && self.value(sum).as_constant() == Some(0) =>
                {
                    builder.add_products_to(variable, kind, self.value(x), self.value(y))
                }
                (Update::Fold(function, _), _) => {
                    builder.set(variable, mask.select(elementwise::binary(function, dtype, old, value), old))
                }
                (Update::Step(_), _) => builder.set(variable, mask.select(value, old)),
            }
        }
        writes.iter().for_each(|write| self.write(write, &predicate));
    }

    /// `sum + term`, if that term is a product or a choice that may give one. A product is rounded once, with its sum. That
    /// must hold inside a choice too, since a tile's range may decide it.
    fn plus_product(&self, sum: Value<'b>, term: NodeId) -> Option<Value<'b>> {
        let (mut arms, mut pending, mut has_product) = (BTreeSet::new(), vec![term], false);
        while let Some(arm) = pending.pop() {
            match *self.nest.node(arm) {
                _ if !arms.insert(arm) => {}
                Node::Select(_, x, y) => pending.extend([x, y]),
                Node::Binary(Binary::Mul, ..) => has_product = true,
                _ => {}
            }
        }
        let mut sums: BTreeMap<NodeId, Value<'b>> = BTreeMap::new();
        for arm in arms.into_iter().filter(|_| has_product) {
            let value = match *self.nest.node(arm) {
                Node::Select(condition, x, y) => self.value(condition).select(sums[&x], sums[&y]),
                Node::Binary(Binary::Mul, x, y) => sum.add_product(self.value(x), self.value(y)),
                _ => elementwise::binary(Binary::Add, self.nest.dtype(arm), sum, self.value(arm)),
            };
            sums.insert(arm, value);
        }
        sums.remove(&term)
    }

    /// An accumulator's final value. If it was folded across lanes, that is then in every lane.
    fn total(&self, accumulator: &Accumulator, parts: impl Iterator<Item = Variable>, across_lanes: bool) -> Value<'b> {
        let mut parts: Vec<Value> = parts.map(|variable| self.builder.get(variable)).collect();
        let (Update::Fold(function, term), true) = (accumulator.update, across_lanes) else { return parts[0] };
        let fold = |x, y| elementwise::binary(function, self.nest.dtype(term), x, y);
        // Terms meet at ever shorter distances, so the tree is the same for any number of lanes in a register.
        while parts.len() > 1 {
            let far = parts.split_off(parts.len().next_power_of_two() / 2);
            parts.iter_mut().zip(far).for_each(|(near, far)| *near = fold(*near, far));
        }
        let distances = (0..self.builder.lanes().ilog2()).rev().map(|bit| 1 << bit);
        let folded =
            distances.fold(parts[0], |value, distance| fold(value, value.shuffle(value, |lane| lane ^ distance)));
        fold(self.value(accumulator.initial), folded)
    }

    fn neutral(&self, function: Binary, term: NodeId) -> Value<'b> {
        elementwise::constant(
            self.builder,
            function.neutral(self.nest.dtype(term)).expect("a fold has a neutral element"),
        )
    }

    fn write(&mut self, write: &Write, predicate: &Predicate) {
        self.store(&write.target, self.nest.dtype(write.value), self.value(write.value), predicate);
    }

    /// The lanes of this register that are in the nest's domain, whatever the loops `ignoring` are, if there are any.
    fn domain(&self, ignoring: LoopSet) -> Option<Predicate<'b>> {
        let lanes =
            if self.vector.is_some_and(|id| ignoring.contains(id)) { self.everywhere() } else { self.within_extent() };
        let predicate = self.and(lanes, self.guards.iter().copied().filter(|guard| !guard.loops().meets(ignoring)));
        (!predicate.lanes.is_empty()).then_some(predicate)
    }

    pub(super) fn register_counts(&self, loops: LoopSet) -> Shape {
        loops
            .iter()
            .map(|id| self.nest.extent(id).div_ceil(if Some(id) == self.vector { self.builder.lanes() } else { 1 }))
            .collect()
    }

    /// Calls `visit` with `loops` fixed at each of their registers, and with that register's number.
    fn for_each_register(&mut self, loops: LoopSet, visit: &mut dyn FnMut(&mut Self, usize)) {
        let points: Vec<_> = self.register_counts(loops).indices().collect();
        self.builder.side_by_side(points.len(), |register| {
            self.fix(loops, &points[register]);
            visit(self, register);
        });
        self.reopen(loops);
    }

    pub(super) fn fix(&mut self, loops: LoopSet, register: &[usize]) {
        for (id, count) in loops.iter().zip(register) {
            self.bindings[id.0] =
                Binding::fixed((count * if Some(id) == self.vector { self.builder.lanes() } else { 1 }) as i64);
        }
    }

    pub(super) fn reopen(&mut self, loops: LoopSet) {
        loops.iter().for_each(|id| self.bindings[id.0] = Binding::open(self.nest.extent(id)));
    }

    pub(super) fn value(&self, node: NodeId) -> Value<'b> {
        self.values[node.0].expect("a node is evaluated before its readers")
    }

    pub(super) fn evaluate(&mut self, nodes: &[NodeId], domain: &Predicate<'b>) {
        self.evaluate_with(nodes, domain, &[]);
    }

    /// Writes `nodes` for this register, after the loaded values that its undecided guards need.
    fn evaluate_with(&mut self, nodes: &[NodeId], domain: &Predicate<'b>, accumulators: &[Value<'b>]) {
        let (nest, builder) = (self.nest, self.builder);
        let bounds = domain.undecided.iter().flat_map(|guard| guard.loaded());
        let bounds = if domain.undecided.is_empty() { Vec::new() } else { nest.needed(bounds) };
        for &id in bounds.iter().chain(nodes) {
            let dtype = nest.dtype(id);
            let value = match *nest.node(id) {
                Node::Constant(value) => elementwise::constant(builder, value),
                Node::Load(ref access) => self.load(access, id),
                Node::Position(ref index) => self.lanes_of(index, lane_type(builder, dtype)),
                Node::Holds(ref index) => self.mask(
                    &self.and(Predicate { lanes: domain.lanes.clone(), ..self.everywhere() }, [index]),
                    &domain.lanes,
                ),
                Node::Unary(function, x) => elementwise::unary(function, dtype, self.value(x)),
                Node::Binary(function, x, y) => elementwise::binary(function, dtype, self.value(x), self.value(y)),
                Node::AddProducts(kind, x, y, sum) => self.value(sum).add_products(kind, self.value(x), self.value(y)),
                Node::Compare(comparison, x, y) => {
                    elementwise::compare(comparison, nest.dtype(x), self.value(x), self.value(y))
                }
                Node::Select(condition, x, y) => self.value(condition).select(self.value(x), self.value(y)),
                Node::Convert(x) => elementwise::convert(self.value(x), nest.dtype(x), dtype),
                Node::Bitcast(x) => elementwise::bitcast(self.value(x), dtype),
                Node::Running(each) | Node::Reduced(each) => accumulators[each],
            };
            self.values[id.0] = Some(value);
        }
    }
}
