//! An update starts as a copy of its array, which the memory plan drops if nothing reads the original afterwards. So
//! readers go in front of the copy. Those that must wait for the update leave a *snapshot* of their few cells there.

use std::collections::VecDeque;

use einloom_core::{ArrayType, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::routine::{Effects, writer_counts};
use crate::{Access, ArrayId, Arrays, Assignment, Composer, LoopKind, Node, NodeId, Origin, Routine, Statement};

/// Snapshots are gathered and read again, so they must be this many times smaller than the copy that they spare.
const SPARSITY: usize = 4;
/// The most statements that a copy looks past, which keeps the pass linear.
const MAX_DISTANCE: usize = 1024;

type Step = Statement<Assignment, Routine>;

/// Puts the reads of each array before its update, in a routine and in those inside it.
pub fn read_before_updating(mut routine: Routine) -> Routine {
    let statements = std::mem::take(&mut routine.statements);
    let (writers, mut reads) = (writer_counts(&routine.arrays, &statements), Reads::default());
    statements.iter().for_each(|statement| reads.count(statement, 1));
    let is_donated = |input: usize| routine.aliases.iter().any(|alias| alias.input == input);
    let lent = (0..routine.inputs.len()).filter(|&input| !is_donated(input)).map(|input| routine.inputs[input]);
    let (kept, mut tried) = (FxHashSet::from_iter(lent.chain(routine.outputs.clone())), FxHashSet::default());

    let mut pending = VecDeque::from(statements);
    while let Some(statement) = pending.front() {
        if let Statement::Copy { source, target } = *statement
            && writers[target] > 1
            && !kept.contains(&source)
            && routine.arrays[source].origin == Origin::Interface
            && tried.insert(target)
            && let Some(waits) = what_waits(&pending, source, reads.0[&source], &routine.arrays)
        {
            let (mut early, mut late) = (Vec::new(), Vec::new());
            for (mut statement, waits) in pending.drain(..waits.len()).zip(waits) {
                reads.count(&statement, -1);
                while let (Statement::Compute(reader), true) = (&mut statement, waits)
                    && let Some(load) = loads_of(reader, source).last().copied()
                {
                    early.push(Statement::Compute(snapshot(reader, load, &mut routine.arrays)));
                }
                if waits { late.push(statement) } else { early.push(statement) }
            }
            for statement in early.into_iter().chain(late).rev() {
                reads.count(&statement, 1);
                pending.push_front(statement);
            }
            continue;
        }
        reads.count(statement, -1);
        routine.statements.extend(pending.pop_front().map(|done| done.map(|same| same, read_before_updating)));
    }
    routine
}

/// How often the pending statements read each array.
#[derive(Default)]
struct Reads(FxHashMap<ArrayId, isize>);

impl Reads {
    fn count(&mut self, statement: &Step, change: isize) {
        statement.reads().into_iter().for_each(|array| *self.0.entry(array).or_default() += change);
    }
}

/// For each statement from the copy of `source` to the last of its `reads`, whether it must stay behind the copy. There is
/// no answer if the copy is all there is, or if snapshots cannot serve those that stay.
fn what_waits(statements: &VecDeque<Step>, source: ArrayId, mut reads: isize, arrays: &Arrays) -> Option<Vec<bool>> {
    // What the statements that wait write and read, and whether one of them calls a routine.
    let (mut late, mut needed, mut has_called) = (FxHashSet::default(), FxHashSet::default(), false);
    let (mut waiting, mut room) = (Vec::new(), arrays[source].len() / SPARSITY);
    for statement in statements.iter().take(MAX_DISTANCE) {
        let (read, written, is_first) = (statement.reads(), statement.writes(), waiting.is_empty());
        let overtakes = matches!(statement, Statement::Copy { source, .. } if needed.contains(source));
        let depends = read.iter().chain(&written).any(|array| late.contains(array));
        let waits = is_first || depends || overtakes || has_called && calls(statement);
        if waits && !is_first && read.contains(&source) {
            let Statement::Compute(reader) = statement else { return None };
            for load in loads_of(reader, source) {
                let is_early = |&id: &NodeId| match reader.node(id) {
                    Node::Load(access) => !late.contains(&access.array),
                    node => !matches!(node, Node::Running(_) | Node::Reduced(_)),
                };
                let cells = reader.points(reader.dependencies()[load.0]);
                room = room.checked_sub(cells).filter(|_| reader.needed([load]).iter().all(is_early))?;
            }
        }
        reads -= read.iter().filter(|&&array| array == source).count() as isize;
        waiting.push(waits);
        if reads == 0 {
            return (!is_first).then_some(waiting);
        }
        if waits {
            late.extend(written);
            needed.extend(read);
            has_called |= calls(statement);
        }
    }
    None
}

/// Whether a statement calls a routine. Those keep their order, since they may fail or communicate.
fn calls(statement: &Step) -> bool {
    matches!(statement, Statement::Opaque { .. }) || statement.bodies().iter().flat_map(|it| &it.statements).any(calls)
}

fn loads_of(reader: &Assignment, array: ArrayId) -> Vec<NodeId> {
    reader.loads().filter(|(_, access)| access.array == array).map(|(load, _)| load).collect()
}

/// The assignment that stores each value of a load, which `reader` then takes from there.
fn snapshot(reader: &mut Assignment, load: NodeId, arrays: &mut Arrays) -> Assignment {
    let loops = Vec::from_iter(reader.dependencies()[load.0].iter());
    let shape: Shape = loops.iter().map(|&id| reader.extent(id)).collect();
    let mut composer = Composer::default();
    let (cell, mut counters) = (composer.counters(&shape, LoopKind::Independent), reader.counters());
    loops.iter().zip(&cell).for_each(|(id, counter)| counters[id.0] = counter.clone());
    let value = composer.import(reader, reader.needed([load]), &counters, Composer::add).node(load);
    let array = arrays.declare(ArrayType::new(reader.dtype(load), shape), Origin::Temporary);
    composer.write(Access::new(array, cell), value);

    reader.nodes[load.0].0 = Node::Load(Access::new(array, loops.into_iter().map(Into::into).collect()));
    *reader = reader.reindexed(reader.loops.clone(), &reader.counters());
    composer.finish()
}
