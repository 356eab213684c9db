//! Fusion into registers. Going from the last assignment to the first, each is computed inside its readers, or stored
//! on the way by the first of them, or left on its own.

use einloom_core::DType;

use super::mask::add_shortcuts;
use super::siblings::merge_siblings;
use crate::arrays::{Arrays, Origin, Table};
use crate::assignment::Composer;
use crate::assignment::projection::{Obstacle, covers, solve};
use crate::assignment::{Contraction, SHORT_LOOP};
use crate::routine::{Effects, writer_counts};
use crate::{Access, ArrayId, Assignment, Index, LoopKind, LoopSet, Node, Order, Processor, Routine, Statement};

/// Fusing more nodes than this saves next to no traffic, and the bound keeps compiling linear.
pub(super) const MAX_NODES: usize = 256;
/// What it costs to read a stored element, in the units of [`Node::arithmetic`].
const LOAD: f64 = 2.0;
/// What it costs to store one.
const STORE: f64 = 3.0;
/// A cell that costs more than this is better stored than computed in half as many lanes.
const COSTLY: f64 = 4.0 * (STORE + LOAD);
/// An array with this many times the bytes of its largest source is unpacked from that, as quantised weights are.
const UNPACKING: usize = 3;

/// Fuses the assignments of a routine, and of those inside it, and drops what nothing reads.
pub fn inline(mut routine: Routine) -> Routine {
    let statements = without_dead_stores(&routine.arrays, std::mem::take(&mut routine.statements));
    let mut fusion = Fusion {
        arrays: &routine.arrays,
        processor: routine.processor,
        writers: writer_counts(&routine.arrays, &statements),
        costs: cell_costs(&routine.arrays, &statements),
        sources: source_bytes(&routine.arrays, &statements),
        readers: routine.arrays.table(Vec::new()),
        placed: Vec::new(),
    };
    for statement in statements.into_iter().rev() {
        match statement {
            Statement::Compute(assignment) => fusion.visit(assignment),
            other => fusion.place(other.map(|same| same, inline)),
        }
    }
    routine.statements = fusion.placed.into_iter().rev().collect();
    merge_siblings(&mut routine);
    add_shortcuts(&mut routine);
    routine
}

struct Fusion<'a> {
    arrays: &'a Arrays,
    processor: Processor,
    writers: Table<usize>,
    costs: Table<f64>,
    sources: Table<Option<usize>>,
    /// The positions in `placed` of each array's readers.
    readers: Table<Vec<usize>>,
    /// The statements that stay, last first.
    placed: Vec<Statement<Assignment, Routine>>,
}

impl Fusion<'_> {
    fn visit(&mut self, producer: Assignment) {
        let arrays = self.arrays;
        let exposed = |array: ArrayId| arrays[array].origin != Origin::Temporary;
        // Inlining a reader may have decided a select against it.
        if producer.targets().all(|target| !exposed(target.array) && self.readers[target.array].is_empty()) {
            return;
        }
        let Some(array) = sole_product(&producer, arrays, &self.writers).filter(|&array| !arrays[array].pinned) else {
            return self.place(Statement::Compute(producer));
        };

        if producer.is_view() {
            for position in self.readers[array].clone() {
                if let Some(fused) = self.fused(&producer, position, Storing::No) {
                    self.replace(position, fused, array);
                }
            }
        }
        let host = self.host(array);
        if !producer.is_view() && !exposed(array) && self.recomputing_pays(&producer, array, host.is_some()) {
            let readers = self.readers[array].clone();
            let fused: Option<Vec<_>> =
                readers.iter().map(|&position| self.fused(&producer, position, Storing::No)).collect();
            for (position, fused) in readers.into_iter().zip(fused.unwrap_or_default()) {
                self.replace(position, fused, array);
            }
        }
        if !exposed(array) && self.readers[array].is_empty() {
            return;
        }
        // An index that an update stored would come too late for the reads that must go in front of that.
        let updates = |host: usize| self.placed[host].writes().iter().any(|&target| self.writers[target] > 1);
        let host = host.filter(|&host| arrays[array].ty.dtype.is_float() || !updates(host));
        match host.and_then(|position| Some((position, self.fused(&producer, position, Storing::Yes)?))) {
            Some((position, fused)) => self.replace(position, fused, array),
            None => self.place(Statement::Compute(producer)),
        }
    }

    fn place(&mut self, statement: Statement<Assignment, Routine>) {
        self.placed.push(statement);
        self.note_reads(self.placed.len() - 1);
    }

    fn replace(&mut self, position: usize, fused: Assignment, absorbed: ArrayId) {
        self.placed[position] = Statement::Compute(fused);
        self.readers[absorbed].retain(|&reader| reader != position);
        self.note_reads(position);
    }

    fn note_reads(&mut self, position: usize) {
        for array in self.placed[position].reads() {
            if let Err(rank) = self.readers[array].binary_search(&position) {
                self.readers[array].insert(rank, position);
            }
        }
    }

    fn assignment(&self, position: usize) -> Option<&Assignment> {
        if let Statement::Compute(assignment) = &self.placed[position] { Some(assignment) } else { None }
    }

    /// The first reader of `array`, if it reads every cell exactly once, and so can store them all.
    fn host(&self, array: ArrayId) -> Option<usize> {
        let position = *self.readers[array].last()?;
        let reader = self.assignment(position)?;
        let [access] = reads_of(reader, array)[..] else { return None };
        let (all, reduced) = (reader.all_loops(), reader.loops_of(LoopKind::Reduction));
        let once = access.loops() == all || access.loops() == all - reduced;
        let plain = reader.guards.is_empty() && reader.loops_of(LoopKind::Ordered).is_empty();
        (once && plain && covers(access, &self.arrays[array].ty.shape, &reader.loops)).then_some(position)
    }

    /// Whether computing the cells wherever they are read costs less than storing them.
    fn recomputing_pays(&self, producer: &Assignment, array: ArrayId, hosted: bool) -> bool {
        let readers = &self.readers[array];
        if self.reduces(producer) {
            return hosted && readers.len() == 1;
        }
        if !self.processor.is_cpu() && readers.iter().all(|&position| self.unpacks_in_blocks(array, position)) {
            return true;
        }
        if self.processor.is_cpu() && readers.iter().all(|&position| self.picks_matrices(producer, position)) {
            return true;
        }
        // A GPU widens halves as it loads them, and its library takes them as they are.
        if !self.processor.is_cpu() && widens_halves(producer) {
            return true;
        }
        let mut reads = 0.0;
        for reader in readers.iter().filter_map(|&position| self.assignment(position)) {
            let factors = Contraction::of(reader).map(|contraction| contraction.loads(reader));
            if factors.is_some_and(|loads| loads.iter().any(|access| access.array == array)) {
                return false;
            }
            // What runs only if the whole of a guard is in doubt hardly ever does.
            if !reader.fallback().is_some_and(LoopSet::is_empty) {
                reads += reads_of(reader, array).into_iter().map(|it| self.evaluations(reader, it)).sum::<f64>();
            }
        }
        let (cost, reads) = (self.costs[array], reads / self.arrays[array].len() as f64);
        reads * cost < cost + STORE + (reads - f64::from(hosted)) * LOAD
    }

    /// Whether the reader at `position` is a batch of products, and `producer` only picks a matrix for each of them, or
    /// widens those that are picked. They can be read where they lie, and the others need not be read at all.
    fn picks_matrices(&self, producer: &Assignment, position: usize) -> bool {
        let ([(Node::Load(source), _), (Node::Convert(_), _)] | [(Node::Load(_), _), (Node::Load(source), _)]) =
            &producer.nodes[..]
        else {
            return false;
        };
        let Some(reader) = self.assignment(position) else { return false };
        let Some(sides) = Contraction::of_any_sizes(reader).map(|it| it.sides[0] | it.sides[1] | it.reduced) else {
            return false;
        };
        let Some(fused) = self.fused(producer, position, Storing::No).filter(|it| it.loops == reader.loops) else {
            return false;
        };
        let dependencies = fused.dependencies();
        let is_whole = |access: &&Access| {
            let picks = Vec::from_iter(access.indices.iter().flat_map(Index::loaded));
            !picks.is_empty() && picks.iter().all(|pick| !dependencies[pick.0].meets(sides))
        };
        reads_of(&fused, source.array).iter().all(is_whole)
    }

    /// Whether `array` is unpacked for a GPU's product at `position`, which computes each cell once for a whole block of
    /// results. A product that may be reordered is left its stored factors, so that a library can take it.
    fn unpacks_in_blocks(&self, array: ArrayId, position: usize) -> bool {
        let is_ordered_product =
            |reader: &Assignment| !reader.reassociates() && Contraction::of_any_factors(reader).is_some();
        self.sources[array].is_some_and(|bytes| bytes <= self.arrays[array].ty.bytes() / UNPACKING)
            && self.assignment(position).is_some_and(is_ordered_product)
    }

    /// Whether an assignment is a reduction, or stands for one.
    fn reduces(&self, assignment: &Assignment) -> bool {
        !assignment.accumulators.is_empty() || self.arrays.corrects_rows(assignment)
    }

    /// How often a load is evaluated inside its array.
    fn evaluations(&self, reader: &Assignment, access: &Access) -> f64 {
        let (all, reduced) = (reader.all_loops(), reader.loops_of(LoopKind::Reduction));
        let indirect = access.indices.iter().any(|index| index.loaded().next().is_some());
        let varies = if indirect { all } else { access.loops() };
        let around = if varies.meets(reduced) { all } else { all - reduced };
        // Short loops are unrolled, and their iterations share what does not vary with them.
        let shared = reader.loops_of(LoopKind::Independent) - varies;
        let runs = if reader.points(shared) <= SHORT_LOOP { around - shared } else { around };
        let inside = access.indices.iter().zip(self.arrays[access.array].ty.shape.iter()).map(|(index, &extent)| {
            let (first, last) = index.range(&reader.loops).into_inner();
            let (first, last) = (first as f64, last as f64);
            (last.min(extent as f64 - 1.0) - first.max(0.0) + 1.0).max(0.0) / (last - first + 1.0)
        });
        reader.points(runs) as f64 * inside.product::<f64>()
    }

    /// The reader at `position`, with `producer` computed in place of each load of its array.
    fn fused(&self, producer: &Assignment, position: usize, storing: Storing) -> Option<Assignment> {
        let (write, mut reader) = (&producer.writes[0], self.assignment(position)?.clone());
        let array = write.target.array;
        let growth = reads_of(&reader, array).len() * producer.nodes.len();
        let both_reduce = self.reduces(producer) && self.reduces(&reader);
        let halves_lanes = self.processor.is_cpu() && reader.lane_bytes() > producer.lane_bytes();
        let is_slowed = halves_lanes && self.costs[array] > COSTLY;
        // On its own, a fold of weights is done only once.
        let is_repeated = self.reduces(producer)
            && self.arrays[array].fixed
            && reader.targets().any(|target| !self.arrays[target.array].fixed);
        if both_reduce
            || is_slowed
            || is_repeated
            || (producer.nodes.len() > 1 && reader.nodes.len() + growth > MAX_NODES)
        {
            return None;
        }
        let obstacle = |reader: &Assignment| {
            reads_of(reader, array)
                .into_iter()
                .find_map(|read| solve(producer, &write.target, &read.indices, &reader.loops).err())
        };
        while let Some(obstacle) = obstacle(&reader) {
            let Obstacle::Split(id, run) = obstacle else { return None };
            // Each term must stay in its hand.
            if reader.deals() && reader.loops[id.0].kind == LoopKind::Reduction && !run.is_multiple_of(Order::HANDS) {
                return None;
            }
            reader = reader.split(id, run);
        }

        let mut composer = Composer::over(reader.loops.clone());
        let reduced = producer.loops_of(LoopKind::Reduction).iter();
        let reduced: Vec<_> =
            reduced.map(|id| (id, composer.counter(producer.extent(id), LoopKind::Reduction))).collect();
        let mut solvable = true;
        composer.import_all(&reader, &reader.counters(), |composer, node, dtype: DType| {
            let Node::Load(read) = &node else { return composer.add(node, dtype) };
            if read.array != array {
                return composer.add(node, dtype);
            }
            // A loaded index may have just become affine, and with that, unsolvable.
            let Ok(mut counters) = solve(producer, &write.target, &read.indices, composer.loops()) else {
                solvable = false;
                return composer.add(node, dtype);
            };
            reduced.iter().for_each(|(id, counter)| counters[id.0] = counter.clone());
            let value = composer.import_body(producer, &counters, Composer::add).node(write.value);
            if storing == Storing::Yes {
                composer.write(read.clone(), value);
            }
            value
        });
        solvable.then(|| composer.finish()).filter(|fused| self.processor.reaches([fused]))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Storing {
    Yes,
    No,
}

/// Whether all that `producer` does is to make `f32` of a float of 16 bits.
fn widens_halves(producer: &Assignment) -> bool {
    matches!(producer.nodes[..], [(Node::Load(_), DType::F16 | DType::BF16), (Node::Convert(_), DType::F32)])
}

fn reads_of(reader: &Assignment, array: ArrayId) -> Vec<&Access> {
    reader.loads().map(|(_, access)| access).filter(|access| access.array == array).collect()
}

/// The one array that `producer` writes, if it alone writes each cell once, after any reduction.
fn sole_product(producer: &Assignment, arrays: &Arrays, writers: &Table<usize>) -> Option<ArrayId> {
    let [write] = &producer.writes[..] else { return None };
    let array = write.target.array;
    let whole = producer.guards.is_empty() && covers(&write.target, &arrays[array].ty.shape, &producer.loops);
    (writers[array] == 1 && whole && !producer.is_inner(write)).then_some(array)
}

/// The statements whose results are read, and in those, only such stores.
fn without_dead_stores(
    arrays: &Arrays,
    statements: Vec<Statement<Assignment, Routine>>,
) -> Vec<Statement<Assignment, Routine>> {
    let mut read = arrays.table(false);
    let mut live = Vec::with_capacity(statements.len());
    for mut statement in statements.into_iter().rev() {
        if let Statement::Compute(assignment) = &mut statement {
            let stores = assignment.writes.len();
            assignment
                .writes
                .retain(|write| read[write.target.array] || arrays[write.target.array].origin != Origin::Temporary);
            match assignment.writes.len() {
                0 => continue,
                left if left < stores => {
                    *assignment = assignment.reindexed(assignment.loops.clone(), &assignment.counters())
                }
                _ => {}
            }
        }
        statement.reads().into_iter().for_each(|array| read[array] = true);
        live.push(statement);
    }
    live.reverse();
    live
}

/// For each array that is computed cell by cell, the bytes of the largest array that it comes from in that way.
fn source_bytes(arrays: &Arrays, statements: &[Statement<Assignment, Routine>]) -> Table<Option<usize>> {
    let mut sources = arrays.table(None);
    for statement in statements {
        let Statement::Compute(assignment) = statement else { continue };
        let bytes = assignment.loads().map(|(_, load)| sources[load.array].unwrap_or(arrays[load.array].ty.bytes()));
        let largest = assignment.accumulators.is_empty().then(|| bytes.max().unwrap_or(0));
        assignment.targets().for_each(|target| sources[target.array] = largest);
    }
    sources
}

/// What it costs to compute a cell of each array, along with the producers that are likely to be inlined into it.
fn cell_costs(arrays: &Arrays, statements: &[Statement<Assignment, Routine>]) -> Table<f64> {
    let mut reads = arrays.table(0);
    statements.iter().flat_map(Effects::reads).for_each(|array| reads[array] += 1);
    let (mut costs, mut cost_to_read) = (arrays.table(0.0), arrays.table(LOAD));
    for statement in statements {
        let Statement::Compute(assignment) = statement else { continue };
        let cells = assignment.points(assignment.all_loops()) as f64;
        // An operand that is broadcast stays in cache, and is not inlined.
        let operand = |array: ArrayId| cost_to_read[array] * (arrays[array].len() as f64 / cells).min(1.0);
        let cost = assignment.arithmetic() + assignment.reads().into_iter().map(operand).sum::<f64>();
        for array in assignment.writes() {
            costs[array] = cost;
            if assignment.is_view() || (reads[array] == 1 && assignment.accumulators.is_empty()) {
                cost_to_read[array] = cost;
            }
        }
    }
    costs
}
