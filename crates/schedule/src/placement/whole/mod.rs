//! Compiles runs of small steps whole, loops and branches included: each would take less time than calling it does.

mod counters;
mod weave;

use einloom_loops::{Plan, Step, Tree};

use self::weave::weave;
use super::cost::TASK_CYCLES;
use crate::Target;

/// The most nests in a kernel that has a loop or a branch, which bounds the time that compiling it takes.
const MAX_NESTS: usize = 512;
/// A run grows only up to this many, since more calls would cost next to nothing.
const ENOUGH_NESTS: usize = 64;
/// The most bytes that such a kernel copies at once. Past that, to swap buffers between turns is worth a call.
const MAX_COPIED: usize = 4 << 10;
/// The most loops and branches inside one another.
const MAX_DEPTH: usize = 16;

pub(crate) fn compile_small_steps_whole(plan: &mut Plan, target: &Target) {
    let mut steps = std::mem::take(&mut plan.steps);
    let mut touches = vec![0; plan.buffers.len()];
    Tree::nodes(&steps).flat_map(Tree::own_arrays).for_each(|array| touches[plan.buffer(array).0] += 1);
    join(&mut steps, &Context { plan, touches: &touches, target });
    plan.steps = steps;
}

struct Context<'a> {
    plan: &'a Plan,
    /// How often the whole plan touches each buffer.
    touches: &'a [usize],
    target: &'a Target,
}

fn join(trees: &mut Vec<Tree<Step>>, context: &Context<'_>) {
    let (mut run, mut run_nests) = (Vec::new(), 0);
    for mut tree in std::mem::take(trees) {
        let nests = nests_if_small(&tree, MAX_DEPTH, context.plan).filter(|&nests| nests <= MAX_NESTS);
        if nests.is_none_or(|nests| run_nests + nests > ENOUGH_NESTS) {
            trees.extend(as_one_step(std::mem::take(&mut run), context));
            run_nests = 0;
        }
        if let Some(nests) = nests {
            run.push(tree);
            run_nests += nests;
        } else {
            tree.sequences_mut().into_iter().for_each(|sequence| join(sequence, context));
            trees.push(tree);
        }
    }
    trees.extend(as_one_step(run, context));
}

fn as_one_step(mut run: Vec<Tree<Step>>, context: &Context<'_>) -> Option<Tree<Step>> {
    match run[..] {
        [] | [Tree::Leaf(_)] => run.pop(),
        _ => Some(Tree::Leaf(Step::Launch(weave(run, context)))),
    }
}

/// How many nests a tree has, if each of its steps is too small to share among cores.
fn nests_if_small(tree: &Tree<Step>, depth: usize, plan: &Plan) -> Option<usize> {
    let copy = |array| (plan.ty(array).bytes() <= MAX_COPIED).then_some(1);
    let own = match tree {
        Tree::Leaf(Step::Launch(launch)) => {
            (launch.kernel.grid.is_empty() && launch.cycles < 2.0 * TASK_CYCLES).then(|| launch.kernel.nests().count())
        }
        &Tree::Leaf(Step::Copy { source, .. }) => copy(source),
        Tree::Leaf(Step::Call { .. }) => None,
        Tree::Loop { swaps, .. } => swaps.iter().map(|swap| copy(swap.carry)).sum(),
        Tree::Case { .. } => Some(0),
    };
    let inside = tree.sequences().into_iter().flatten();
    inside.map(|tree| nests_if_small(tree, depth.checked_sub(1)?, plan)).chain([own]).sum()
}
