//! Chooses, by cost, which loop fills the vector lanes, and what is unrolled around it.

use einloom_core::DType;
use einloom_loops::{
    Access, Assignment, Index, LoopId, LoopKind, LoopSet, Node, Order, Origin, Role, SHORT_LOOP, TABLE_REGISTERS,
};

use super::Scheduler;

/// A load through an in-register transposition, against 1 for a contiguous one.
const TRANSPOSED: f64 = 4.0;
/// Loading or storing one lane on its own.
const LANE: f64 = 1.5;
/// How much dearer that is if the lanes lie pages apart, and so crowd into few sets of the cache.
const FAR: f64 = 2.0;
/// Folding a register's lanes into one.
const ACROSS_LANES: f64 = 10.0;
/// Independent operations that keep a core's pipelines full.
const IN_FLIGHT: usize = 4;
/// The longest reduction loop that is unrolled so that its steps share a load.
const FIELDS: usize = 8;
/// The most terms of a sum into a few cells that are taken one by one.
const SHORT_SUM: usize = 8;
/// An ordered loop that is shorter than this is not worth a copy of its stores for each lane.
const MIN_ORDERED: usize = 64;
/// The most runs of a matrix that are read side by side, and how large it and they must be for that.
const STREAMS: usize = 4;
const STREAMED_BYTES: usize = 128 << 10;
const RUN_BYTES: u64 = 2 << 10;
/// The most taps of a window that are unrolled, and how many of its positions keep the pipelines full.
const MAX_TAPS: usize = 16;
const SLIDING_ROWS: usize = 10;
/// The size of loop body, in instructions, past which unrolling gains nothing.
const UNROLLED_BODY: f64 = 192.0;
/// So many instructions that each wait for the last fill a core's scheduler.
const LONG_CHAIN: f64 = 64.0;

impl Scheduler<'_> {
    pub(super) fn choose_vector(&self, assignment: &mut Assignment) {
        if let Some(terms) = assignment.loops_of(LoopKind::Reduction).iter().next_back().filter(|_| assignment.deals())
        {
            return assignment.loops[terms.0].role = Role::Vector(Order::HANDS);
        }
        // So few cells are likely to be stored and loaded again at once, which stalls if they are part of a register.
        let cells = assignment.points(assignment.all_loops() - assignment.loops_of(LoopKind::Reduction));
        if cells < SHORT_LOOP && (assignment.accumulators.is_empty() || is_short_sum(assignment)) {
            let unordered = assignment.loops.iter_mut().filter(|each| each.kind != LoopKind::Ordered);
            return unordered.for_each(|each| each.role = Role::Unrolled(each.extent));
        }
        let dependencies = assignment.dependencies();
        let mut candidates = assignment.loops_of(LoopKind::Independent);
        if assignment.reassociates() {
            candidates = candidates | assignment.loops_of(LoopKind::Reduction);
        }
        // Innermost first, since the first of equals wins.
        let choices = candidates.iter().rev().map(Some).chain([None]);
        let costs = choices.map(|vector| (vector, self.cost(assignment, &dependencies, vector)));
        let vector = costs.min_by(|a, b| a.1.total_cmp(&b.1)).and_then(|(vector, _)| vector);

        if let Some(ordered) = self.ordered_vector(assignment, vector) {
            return assignment.loops[ordered.0].role = Role::Vector(self.target.lanes(assignment));
        }

        if let Some((vector, [rows, taps])) = vector.and_then(|id| Some((id, self.sliding_loops(assignment, id)?))) {
            // Besides the accumulators, as many loaded values wait for their next turn.
            let height = (self.target.registers / 2 - 2).min(SLIDING_ROWS);
            let extent = assignment.extent(rows);
            assignment.loops[rows.0].role = Role::Unrolled(extent.div_ceil(extent.div_ceil(height)));
            assignment.loops[taps.0].role = Role::Unrolled(assignment.extent(taps));
            return assignment.loops[vector.0].role = Role::Vector(self.target.lanes(assignment));
        }

        let unrolled = self.unroll_short_loops(assignment, &dependencies, vector);
        if let Some(vector) = vector {
            self.unroll_around(assignment, &dependencies, vector, unrolled);
        }
    }

    /// Unrolls the loop that fills the gaps between a target's lanes, and the short ones whose turns share costly work. It gives
    /// how many copies of the body that makes.
    fn unroll_short_loops(
        &self,
        assignment: &mut Assignment,
        dependencies: &[LoopSet],
        vector: Option<LoopId>,
    ) -> usize {
        let short = assignment.loops_where(|each| each.kind == LoopKind::Independent && each.extent <= SHORT_LOOP);
        let (reduced, mut unrolled) = (assignment.loops_of(LoopKind::Reduction), 1);
        let fields = assignment.targets().find_map(|target| self.interleaving_loop(assignment, target, vector?));
        if let Some(fields) = fields {
            unrolled = assignment.extent(fields);
            assignment.loops[fields.0].role = Role::Unrolled(unrolled);
        }
        for id in (short - vector.into_iter().chain(fields).collect()).iter().rev() {
            let shares = |((node, dtype), on): (&(Node, DType), &LoopSet)| {
                let costly = if let Node::Load(_) = node {
                    on.meets(reduced)
                } else {
                    let is_hot = if reduced.is_empty() { !on.is_empty() } else { on.meets(reduced) };
                    node.arithmetic() >= 1.0 && *dtype != DType::Bool && is_hot
                };
                costly && !on.contains(id)
            };
            let extent = assignment.extent(id);
            if unrolled * extent <= SHORT_LOOP && assignment.nodes.iter().zip(dependencies).any(shares) {
                assignment.loops[id.0].role = Role::Unrolled(extent);
                unrolled *= extent;
            }
        }
        unrolled
    }

    /// Gives `vector` as many registers as keep the pipelines full, in a body that has been `unrolled` so many times.
    fn unroll_around(
        &self,
        assignment: &mut Assignment,
        dependencies: &[LoopSet],
        vector: LoopId,
        mut unrolled: usize,
    ) {
        let reduced = assignment.loops_of(LoopKind::Reduction);
        if let Some(fields) = field_loop(assignment, dependencies, vector) {
            assignment.loops[fields.0].role = Role::Unrolled(assignment.extent(fields));
        }

        let lanes = self.target.lanes(assignment);
        let loading = assignment.loads().find_map(|(_, access)| self.transposing_loop(assignment, access, vector));
        let across = loading.or_else(|| assignment.targets().find_map(|it| self.storing_loop(assignment, it, vector)));
        if let Some(across) = across {
            assignment.loops[across.0].role = Role::Unrolled(lanes);
            unrolled *= lanes;
        }
        let body = assignment.arithmetic() + assignment.accesses().count() as f64;
        // Rows that share a load have little else to do, so they need twice the accumulators to fill the pipelines.
        let hot = assignment.nodes.iter().zip(dependencies).filter(|(_, on)| on.meets(reduced));
        let for_each_term: f64 =
            hot.filter(|((node, _), _)| !matches!(node, Node::Convert(_))).map(|(it, _)| it.0.arithmetic()).sum();
        let is_in_order = assignment.accumulators.iter().any(|accumulator| accumulator.order == Order::Serial);
        let is_light = if is_in_order { for_each_term } else { assignment.arithmetic() } <= 1.0;
        let sharing_rows = !reduced.is_empty() && across.is_none() && unrolled > 1 && is_light;
        let is_tile = sharing_rows && is_in_order;
        // A row that an index picks is best read whole, while it is on its way from memory.
        let picks_rows = |(_, load): (_, &Access)| {
            let varies =
                load.indices.iter().flat_map(Index::loaded).map(|node| dependencies[node.0]).collect::<LoopSet>();
            varies.meets(reduced) && !varies.contains(vector) && load.loops().contains(vector)
        };
        let is_wide = sharing_rows || assignment.accumulators.len() == 1 && assignment.loads().any(picks_rows);
        let mut registers = (IN_FLIGHT << usize::from(is_wide)).div_ceil(unrolled);
        // A ragged end would be one more pass over the rows.
        let vectors = assignment.extent(vector).div_ceil(lanes);
        if is_tile && vectors.is_multiple_of(registers + 1) && (registers + 2) * unrolled < self.target.registers {
            registers += 1;
        }
        // A core cannot look past a long chain to the next iteration's.
        let chain = longest_chain(assignment);
        let copies = if chain >= LONG_CHAIN && chain >= body / 2.5 { IN_FLIGHT as f64 } else { 1.0 };
        while registers > 1 && !is_tile && (registers * unrolled) as f64 * body > UNROLLED_BODY * copies {
            registers /= 2;
        }
        if unrolled == 1
            && let Some(rows) = self.streamed_rows(assignment, vector)
        {
            registers =
                if reduced.contains(vector) { 2 } else { registers.min(assignment.extent(vector).div_ceil(lanes)) };
            let streams = ((self.target.registers * 3 / 4) / registers).min(STREAMS);
            assignment.loops[rows.0].role = Role::Unrolled(streams.min(assignment.extent(rows)));
        }
        assignment.loops[vector.0].role = Role::Vector(lanes * registers);
    }

    /// The innermost ordered loop, if the `best` of the others would store its lanes one by one anyway. Its lanes compute their
    /// indices and updates together, and then take turns at the targets.
    fn ordered_vector(&self, assignment: &Assignment, best: Option<LoopId>) -> Option<LoopId> {
        let ordered = assignment.loops_of(LoopKind::Ordered).iter().next_back()?;
        let is_whole = |id: LoopId| {
            let is_scattered =
                |index: &Index| index.without(id.into()).loops_behind(&assignment.dependencies()).contains(id);
            assignment.targets().all(|it| self.vector_stride(it, id) == 1 && !it.indices.iter().any(is_scattered))
        };
        let is_plain = assignment.accumulators.is_empty() && assignment.bounds().next().is_none();
        (is_plain && assignment.extent(ordered) >= MIN_ORDERED && !best.is_some_and(is_whole)).then_some(ordered)
    }

    /// The loops of a window's positions and of its taps, if it slides across the vector, as a depthwise convolution's does.
    /// With both unrolled, neighbouring windows share their loads.
    fn sliding_loops(&self, assignment: &Assignment, vector: LoopId) -> Option<[LoopId; 2]> {
        let reduced = assignment.loops_of(LoopKind::Reduction);
        let taps = reduced.iter().next_back().filter(|&id| (3..=MAX_TAPS).contains(&assignment.extent(id)))?;
        let is_plain =
            assignment.accumulators.len() == 1 && assignment.arithmetic() <= 2.0 && !reduced.contains(vector);
        let mut loads = assignment.loads().map(|(_, load)| load).filter(|load| self.arrays.stride(load, vector) == 1);
        let slides = |load: &Access| {
            let axis = load.indices.iter().find(|index| index.coefficient(taps) == 1)?;
            let mut others = axis.loop_terms().filter(|&(id, step)| (1..=2).contains(&step) && !reduced.contains(id));
            others.find(|&(id, _)| id != vector && assignment.extent(id) >= SHORT_LOOP).map(|(rows, _)| [rows, taps])
        };
        loads.find_map(slides).filter(|_| is_plain)
    }

    /// In a product of a large matrix and a vector, the loop from one run of the matrix to the next. Memory delivers
    /// half as much again if it is asked for several runs at once.
    fn streamed_rows(&self, assignment: &Assignment, vector: LoopId) -> Option<LoopId> {
        let (all, reduced) = (assignment.all_loops(), assignment.loops_of(LoopKind::Reduction));
        let rows = (assignment.loops_of(LoopKind::Independent) - vector.into()).iter().next_back()?;
        let mut terms = assignment.loads().map(|(_, load)| load).filter(|load| load.loops().meets(reduced));
        let (first, second, None) = (terms.next()?, terms.next()?, terms.next()) else { return None };
        let is_matrix = |load: &Access| {
            let array = &self.arrays[load.array];
            load.loops() == all
                && (array.origin != Origin::Temporary || array.fixed)
                && array.ty.bytes() >= STREAMED_BYTES
                && self.byte_stride(load, rows) >= RUN_BYTES
        };
        let product = |matrix, factor: &Access| is_matrix(matrix) && !factor.loops().contains(rows);
        let plain =
            assignment.accumulators.len() == 1 && assignment.guards.is_empty() && assignment.shortcuts.is_empty();
        (plain && (product(first, second) || product(second, first))).then_some(rows)
    }

    /// The instructions that the whole assignment takes with this vector loop, or with none.
    fn cost(&self, assignment: &Assignment, dependencies: &[LoopSet], vector: Option<LoopId>) -> f64 {
        let (all, reduced) = (assignment.all_loops(), assignment.loops_of(LoopKind::Reduction));
        let lanes = self.target.lanes(assignment);
        let extent = vector.map_or(1, |id| self.run_length(assignment, id));
        let runs = |varies: LoopSet| {
            let around = if varies.meets(reduced) { all } else { all - reduced };
            let points = assignment.points(around) as f64;
            if vector.is_some_and(|id| around.contains(id)) {
                points / extent as f64 * extent.div_ceil(lanes) as f64
            } else {
                points
            }
        };
        let varies = |index: &Index| index.loaded().map(|node| dependencies[node.0]).collect::<LoopSet>();
        let one_by_one = LANE * extent.min(lanes) as f64;
        let traffic = |access: &Access, loads: bool| {
            let indirect: LoopSet = access.indices.iter().map(varies).collect();
            let each = match vector {
                Some(id) if indirect.contains(id) && loads && self.is_short_table(access, lanes) => TRANSPOSED,
                Some(id) if indirect.contains(id) => 2.0 * one_by_one,
                Some(id) if loads && !reduced.contains(id) && self.may_be_turned(assignment, access) => 1.0,
                Some(id) if loads => self.load_cost(assignment, access, id).min(one_by_one),
                Some(id) if self.storing_loop(assignment, access, id).is_some() => TRANSPOSED,
                Some(id) if self.interleaving_loop(assignment, access, id).is_some() => {
                    self.arrays.stride(access, id) as f64
                }
                Some(id) if !matches!(self.vector_stride(access, id), 0 | 1) => one_by_one,
                _ => 1.0,
            };
            let is_far = each > TRANSPOSED && vector.is_some_and(|id| self.byte_stride(access, id) >= RUN_BYTES);
            let each = if is_far && (loads || !self.is_free(access)) { each * FAR } else { each };
            each * runs(access.loops() | indirect)
        };

        let arithmetic: f64 =
            assignment.nodes.iter().zip(dependencies).map(|((node, _), &on)| node.arithmetic() * runs(on)).sum();
        let loads: f64 = assignment.loads().map(|(_, access)| traffic(access, true)).sum();
        let stores: f64 = assignment.targets().map(|access| traffic(access, false)).sum();
        let folds =
            if vector.is_some_and(|id| reduced.contains(id)) { ACROSS_LANES * runs(all - reduced) } else { 0.0 };
        arithmetic + loads + stores + (runs(all) + folds) * assignment.accumulators.len() as f64
    }

    /// Whether an access reads an array that fits in a few registers.
    fn is_short_table(&self, access: &Access, lanes: usize) -> bool {
        let array = &self.arrays[access.array];
        array.ty.dtype.size() == size_of::<f32>() && array.len() <= TABLE_REGISTERS * lanes
    }

    /// What it takes to fill a register from an access along `vector`.
    pub(super) fn load_cost(&self, assignment: &Assignment, access: &Access, vector: LoopId) -> f64 {
        match self.arrays.stride(access, vector) {
            0 | 1 => 1.0,
            -1 => 2.0,
            _ if self.transposing_loop(assignment, access, vector).is_some() => TRANSPOSED,
            stride if is_dense(self.target.lanes(assignment), stride) => 2.0 * stride.abs() as f64,
            _ => LANE * self.target.lanes(assignment) as f64,
        }
    }

    /// The loop that stores the cells between those of a target's lanes. With it unrolled, they are shuffled into runs.
    fn interleaving_loop(&self, assignment: &Assignment, target: &Access, vector: LoopId) -> Option<LoopId> {
        let stride = self.arrays.stride(target, vector);
        let is_read = assignment.loads().any(|(_, load)| load.array == target.array);
        let is_plain = !self.is_free(target) && target.indices.iter().all(|index| index.loaded().next().is_none());
        let fills = |&id: &LoopId| self.arrays.stride(target, id) == 1 && assignment.extent(id) as i64 == stride;
        let fields = assignment.loops_of(LoopKind::Independent).iter().find(fills);
        fields.filter(|_| is_plain && !is_read && is_dense(self.target.lanes(assignment), stride))
    }

    /// The loop along which a load that strides along `vector` is contiguous. With it unrolled, a square block is
    /// loaded and transposed in registers.
    fn transposing_loop(&self, assignment: &Assignment, access: &Access, vector: LoopId) -> Option<LoopId> {
        let lanes = self.target.lanes(assignment);
        let plain = access.guards.is_empty() && access.indices.iter().all(|index| index.loaded().next().is_none());
        // A part of a square costs nearly as much as a whole one, but a fold in order has no better way.
        let side = if assignment.reassociates() { lanes } else { lanes.min(SHORT_LOOP + 1) };
        let strides =
            self.arrays.stride(access, vector).unsigned_abs() >= side as u64 && assignment.extent(vector) >= side;
        let reduced = assignment.loops_of(LoopKind::Reduction);
        // What is loaded once for a whole reduction is not worth the registers.
        let hot = reduced.is_empty() || access.loops().meets(reduced);
        let unrollable = assignment.loops_of(LoopKind::Independent).iter().chain(reduced.iter().next_back());
        let mut contiguous = unrollable
            .filter(|&id| self.arrays.stride(access, id).unsigned_abs() == 1 && assignment.extent(id) >= side);
        contiguous.next().filter(|_| plain && strides && hot)
    }

    /// The same for the store of a prefix fold, whose lanes cannot run along it.
    fn storing_loop(&self, assignment: &Assignment, target: &Access, vector: LoopId) -> Option<LoopId> {
        let strides = !assignment.reassociates() && self.vector_stride(target, vector) != 1;
        strides.then(|| self.transposing_loop(assignment, target, vector))?
    }

    /// The extent of a loop once the loops that continue it in memory have been merged into it.
    fn run_length(&self, assignment: &Assignment, id: LoopId) -> usize {
        let tests = assignment
            .nodes
            .iter()
            .filter(|(node, _)| !matches!(node, Node::Load(_)))
            .flat_map(|(node, _)| node.indices());
        let others: Vec<&Index> = tests.chain(assignment.accesses().flat_map(|access| &access.guards)).collect();
        let mut length = assignment.extent(id);
        for outer in (0..id.0)
            .rev()
            .map(LoopId)
            .take_while(|outer| assignment.loops[outer.0].kind == assignment.loops[id.0].kind)
        {
            let continues = |outer: i64, inner: i64| outer == inner.wrapping_mul(length as i64);
            let mut fixed = assignment.accesses().filter(|access| !self.is_free(access));
            if !(fixed.all(|access| continues(self.arrays.stride(access, outer), self.arrays.stride(access, id)))
                && others.iter().all(|index| continues(index.coefficient(outer), index.coefficient(id))))
            {
                break;
            }
            length *= assignment.extent(outer);
        }
        length
    }
}

/// Whether a reduction is so short that it can be written out.
fn is_short_sum(assignment: &Assignment) -> bool {
    let terms = assignment.points(assignment.loops_of(LoopKind::Reduction));
    let is_small = terms <= SHORT_SUM && assignment.arithmetic() * (terms as f64) < UNROLLED_BODY / 2.0;
    is_small && assignment.reassociates() && assignment.guards.is_empty()
}

/// Whether a register's worth of memory holds the cells of two of its lanes, if those are so far apart.
pub fn is_dense(lanes: usize, stride: i64) -> bool {
    (2..=(lanes as u64 / 2).max(2)).contains(&stride.unsigned_abs())
}

/// The most arithmetic on any path through the expression.
fn longest_chain(assignment: &Assignment) -> f64 {
    let mut chains: Vec<f64> = Vec::new();
    for (node, _) in &assignment.nodes {
        chains.push(node.arithmetic() + node.operands().iter().map(|operand| chains[operand.0]).fold(0.0, f64::max));
    }
    chains.into_iter().fold(0.0, f64::max)
}

/// The innermost reduction loop, if it is short and its steps share a vector, as when each takes a field of one word.
fn field_loop(assignment: &Assignment, dependencies: &[LoopSet], vector: LoopId) -> Option<LoopId> {
    let reduced = assignment.loops_of(LoopKind::Reduction);
    let last = reduced.iter().next_back().filter(|&id| id != vector && assignment.extent(id) <= FIELDS)?;
    let mut loads = assignment.loads().map(|(node, _)| dependencies[node.0]);
    loads.any(|on| on.contains(vector) && on.meets(reduced) && !on.contains(last)).then_some(last)
}
