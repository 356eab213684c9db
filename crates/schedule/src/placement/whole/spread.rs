//! Shares the turns of a counted loop among cores, where none of them needs another: a map, or a loop over tiles.

use std::slice;

use einloom_core::DType;
use einloom_loops::{
    Access, ArrayId, Assignment, Composer, Count, Index, Launch, Loop, LoopId, LoopKind, Node, Role, Step, Tree, Turns,
};

use super::weave::Weaver;
use super::{Context, cycles};
use crate::machine::TASK_CYCLES;

/// The kernel with a task for each turn of a loop of small steps, if that is both right and worthwhile.
pub(super) fn spread(tree: &Tree<Step>, context: &Context<'_>) -> Option<Launch> {
    let Tree::Loop { turns: Turns::Counted(count), swaps, .. } = tree else { return None };
    let useful_threads = (cycles(slice::from_ref(tree)) / TASK_CYCLES) as usize;
    let swaps_only_counter =
        swaps.iter().all(|swap| context.plan.buffer(swap.carry) == context.plan.buffer(count.counter));
    if useful_threads.min(count.turns) < 2 || !swaps_only_counter {
        return None;
    }

    let (mut weaver, mut trees) = Weaver::nests(vec![tree.clone()], context);
    let Some(Tree::Loop { turns: Turns::Counted(Count { turns, counter, first }), mut body, .. }) = trees.pop() else {
        unreachable!("a loop is woven into a loop")
    };
    let dtype = weaver.take_over(counter).filter(|dtype| matches!(dtype, DType::I32 | DType::I64))?;
    let task = Loop { extent: turns, kind: LoopKind::Independent, role: Role::Grid };
    Tree::visit_mut(&mut body, &mut |node| {
        if let Tree::Leaf(nest) = node {
            move_to_grid(nest, task);
        }
    });
    body.insert(0, Tree::Leaf(set_counter(counter, dtype, task, i32::try_from(first).ok()?)));

    let mut launch = weaver.finish(body);
    (launch.kernel.grid, launch.useful_threads) = (vec![turns], useful_threads);
    context.plan.has_independent_tasks(&launch).then_some(launch)
}

/// Makes the outermost loop around a nest the grid's.
fn move_to_grid(nest: &mut Assignment, task: Loop) {
    if nest.turn_loops().is_empty() {
        let counters = Vec::from_iter((1..=nest.loops.len()).map(|position| Index::from(LoopId(position))));
        *nest = nest.reindexed([&[task], &nest.loops[..]].concat(), &counters);
    }
    nest.loops[0] = task;
    for each in &mut nest.loops {
        if let Role::Turn(depth) = &mut each.role {
            *depth -= 1;
        }
    }
}

fn set_counter(counter: ArrayId, dtype: DType, task: Loop, first: i32) -> Assignment {
    let mut composer = Composer::over(vec![task]);
    let value = composer.add(Node::Position(Index::from(LoopId(0)) + i64::from(first)), dtype);
    composer.write(Access::new(counter, vec![Index::default()]), value);
    composer.finish()
}
