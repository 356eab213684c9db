//! Finds all that is computed from a product cell by cell, and the folds in which that ends.

use std::collections::{BTreeMap, BTreeSet};

use einloom_core::{ArrayType, Shape};
use einloom_loops::{
    Access, Accumulator, ArrayId, Arrays, Assignment, Composer, Contraction, Effects, Index, LoopId, LoopKind, LoopSet,
    Node, NodeId, Origin, Routine, Statement, Table, writer_counts,
};
use rustc_hash::FxHashMap;

use super::Job;

/// Shorter rows fit into shared memory whole.
const MIN_KEYS: usize = 128;
/// The most nodes in a fold, with all that it computes for itself.
const MAX_NODES: usize = 512;

/// Who writes and reads each array.
pub(super) struct Links {
    writers: Table<usize>,
    readers: Table<Vec<usize>>,
}

impl Links {
    pub fn of(statements: &[Statement<Assignment, Routine>], arrays: &Arrays) -> Links {
        let mut readers = arrays.table(Vec::new());
        for (position, statement) in statements.iter().enumerate() {
            statement.reads().into_iter().for_each(|array| readers[array].push(position));
        }
        Links { writers: writer_counts(arrays, statements), readers }
    }
}

/// A product, and its readers. The loops of each start with the same ones: the rows, and then the keys.
pub(super) struct Web {
    /// It has one store, of the *scores*.
    pub product: Assignment,
    /// The loop over the keys.
    pub keys: LoopId,
    /// The others, by their positions. Each loads the scores, and computes whatever lies between those and itself.
    members: BTreeMap<usize, Assignment>,
    first: usize,
    pub last: usize,
}

impl Web {
    /// The web that starts with the statement at a position, if there is one.
    pub fn from(
        first: usize,
        statements: &[Statement<Assignment, Routine>],
        links: &Links,
        arrays: &Arrays,
    ) -> Option<Web> {
        let Statement::Compute(product) = &statements[first] else { return None };
        let contraction = Contraction::of_any_factors(product)?;
        if product.writes.len() > 1 || !product.guards.is_empty() || !product.loops_of(LoopKind::Ordered).is_empty() {
            return None;
        }
        let web = [0, 1].into_iter().find_map(|side| {
            let (rows, keys) = (contraction.sides[1 - side], contraction.sides[side]);
            if keys.iter().count() > 1 || product.points(keys) < MIN_KEYS {
                return None;
            }
            let order = [contraction.batch(product), rows, keys, contraction.reduced].map(LoopSet::iter);
            let product = product.reordered(&Vec::from_iter(order.into_iter().flatten()));
            let keys = product.loops_of(LoopKind::Independent).iter().next_back()?;
            Web { product, keys, members: BTreeMap::new(), first, last: first }.grown(statements, links, arrays)
        })?;
        // Anything else may have effects, which must keep their order.
        let is_movable = |statement: &_| matches!(statement, Statement::Compute(_) | Statement::Copy { .. });
        statements[first..web.last].iter().all(is_movable).then_some(web)
    }

    /// The loops of the rows and the keys.
    pub fn axes(&self) -> LoopSet {
        self.product.loops_of(LoopKind::Independent)
    }

    /// The array that the product would be stored in.
    pub fn scores(&self) -> ArrayId {
        self.product.writes[0].target.array
    }

    /// Takes in every reader of an array that is as wide as the scores.
    fn grown(mut self, statements: &[Statement<Assignment, Routine>], links: &Links, arrays: &Arrays) -> Option<Web> {
        // The position of each such array's writer, and its store there.
        let (mut wide, mut waiting) = (FxHashMap::default(), BTreeSet::new());
        let mut stores = self.product.writes.clone();
        loop {
            for store in stores {
                let array = store.target.array;
                let is_private = links.writers[array] == 1 && arrays[array].origin == Origin::Temporary;
                let is_plain = |index: &Index| index.as_constant().is_some() || as_loop(index).is_some();
                if !is_private || store.target.loops() != self.axes() || !store.target.indices.iter().all(is_plain) {
                    return None;
                }
                waiting.extend(&links.readers[array]);
                wide.insert(array, (self.last, store));
            }
            let Some(position) = waiting.pop_first() else { return Some(self) };
            let Statement::Compute(reader) = &statements[position] else { return None };
            let reader = self.aligned(reader, |array| Some(&wide.get(&array)?.1.target))?;
            let (mut composer, counters) = (Composer::over(reader.loops.clone()), reader.counters());
            composer.import_all(&reader, &counters, |composer, node, dtype| {
                let written = if let Node::Load(load) = &node { wide.get(&load.array) } else { None };
                match written.and_then(|(writer, store)| Some((self.members.get(writer)?, store.value))) {
                    Some((writer, value)) => {
                        composer.import(writer, writer.needed([value]), &counters, Composer::add).node(value)
                    }
                    None => composer.add(node, dtype),
                }
            });
            let member = Some(composer.finish()).filter(|member| member.nodes.len() <= MAX_NODES)?;
            stores = member.writes.clone();
            stores.retain(|store| member.accumulators.is_empty() || member.is_inner(store));
            // Under a guard, some cells would be left as they were.
            if !stores.is_empty() && !member.guards.is_empty() {
                return None;
            }
            self.last = position;
            self.members.insert(position, member);
        }
    }

    /// A reader with its loops in the web's order, if it loads each cell at the point that stores it, and folds only keys.
    fn aligned<'a>(&self, reader: &Assignment, store: impl Fn(ArrayId) -> Option<&'a Access>) -> Option<Assignment> {
        let (load, target) = reader.loads().find_map(|(_, load)| Some((load, store(load.array)?)))?;
        let own = |axis: LoopId| {
            let at = target.indices.iter().position(|index| as_loop(index) == Some(axis))?;
            as_loop(&load.indices[at]).filter(|&id| reader.extent(id) == self.product.extent(axis))
        };
        let mut order: Vec<LoopId> = self.axes().iter().map(own).collect::<Option<_>>()?;
        let (shared, reduced) = (LoopSet::from_iter(order.iter().copied()), reader.loops_of(LoopKind::Reduction));
        let is_constant = |each: &Accumulator| matches!(reader.node(each.initial), Node::Constant(_));
        let folds_keys = reduced == order[self.keys.0].into() && reader.accumulators.iter().all(is_constant);
        let is_pointwise = reduced.is_empty() && reader.accumulators.is_empty() && shared == reader.all_loops();
        let is_free = reader.reassociates() && reader.loops_of(LoopKind::Ordered).is_empty();
        if shared.iter().count() < order.len() || !is_free || !(folds_keys || is_pointwise) {
            return None;
        }
        order.extend((reader.all_loops() - shared).iter());
        let reader = reader.reordered(&order);
        let is_in_step = |load: &Access| store(load.array).is_none_or(|target| target.indices == load.indices);
        let is_in_step = reader.loads().all(|(_, load)| is_in_step(load));
        is_in_step.then_some(reader)
    }

    /// All that is to be done from the product to the last member. Each fold is parted from its epilogue.
    pub fn jobs(&self, statements: &[Statement<Assignment, Routine>], arrays: &mut Arrays) -> Vec<Job> {
        let mut jobs = Vec::new();
        for (position, statement) in statements.iter().enumerate().take(self.last + 1).skip(self.first + 1) {
            let Some(member) = self.members.get(&position) else {
                jobs.push(Job::Other(statement.clone()));
                continue;
            };
            let mut totals = Vec::new();
            for &accumulator in &member.accumulators {
                let total = total_of(member, accumulator.initial, arrays);
                let mut composer = Composer::over(member.loops.clone());
                let (bare, counters) = (Assignment { accumulators: Vec::new(), ..member.clone() }, member.counters());
                let accumulator = composer.import_body(&bare, &counters, Composer::add).accumulator(accumulator);
                let value = composer.add_accumulator(accumulator);
                composer.write(total.clone(), value);
                jobs.push(Job::Fold(composer.finish()));
                totals.push(total);
            }
            let total = |composer: &mut Composer, counters: &[Index], each: usize| {
                let cell = totals[each].loops().iter().map(|id| counters[id.0].clone()).collect();
                let dtype = member.dtype(member.accumulators[each].initial);
                composer.add(Node::Load(Access::new(totals[each].array, cell)), dtype)
            };
            let epilogue = (!totals.is_empty()).then(|| member.epilogue(total));
            jobs.extend(epilogue.filter(|it| !it.writes.is_empty()).map(|it| Job::plain(&it, arrays)));
        }
        jobs
    }
}

/// A new array with a cell for each result of a fold, in the dtype of a node.
pub(super) fn total_of(fold: &Assignment, like: NodeId, arrays: &mut Arrays) -> Access {
    let kept = fold.loops_of(LoopKind::Independent);
    let shape: Shape = kept.iter().map(|id| fold.extent(id)).collect();
    let array = arrays.declare(ArrayType::new(fold.dtype(like), shape), Origin::Temporary);
    arrays[array].lineage.0 = "sweep".into();
    Access::new(array, kept.iter().map(Index::from).collect())
}

fn as_loop(index: &Index) -> Option<LoopId> {
    index.loops().iter().next().filter(|&id| *index == id.into())
}
