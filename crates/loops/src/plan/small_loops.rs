//! Makes one kernel of a whole loop whose steps take less time than calling them does.

use einloom_core::Storage;

use super::{Location, Plan};
use crate::assignment::Composer;
use crate::{Access, ArrayId, Kernel, Launch, LoopKind, Node, Place, Statement, Work};

/// The most nodes that such a step evaluates, counting each lane.
const MAX_STEP: usize = 4096;
/// The most cells that it may copy at once, as into a carry that it could not update in place.
const MAX_COPIED: usize = 16;

/// If `body` and `condition` are small kernels, lets the body go on by itself for as long as the condition holds.
pub(super) fn close_small_loop(condition: &Plan, body: &mut Plan) {
    let [Statement::Compute(test)] = &condition.steps[..] else { return };
    let mut launches = body.steps.iter().map(|step| match *step {
        Statement::Compute(ref launch) => Some(launch.clone()),
        Statement::Copy { source, target } => copy(body, source, target),
        _ => None,
    });
    let joined = |mut step: Launch, next: Option<Launch>| {
        let next = next.filter(|next| step.can_append(next))?;
        step.append(next);
        Some(step)
    };
    let Some(step) = launches.next().flatten().and_then(|first| launches.try_fold(first, joined)) else { return };
    let nests = step.kernel.nests.iter().chain(&test.kernel.nests);
    let size = nests.map(|nest| nest.points(nest.all_loops()) as f64 * nest.nodes.len() as f64).sum::<f64>();
    let at = |location: Location| body.arrays.iter().position(|array| array.1 == location).map(ArrayId);
    let copies: Option<Vec<Launch>> = (body.displaced.iter())
        .map(|alias| copy(body, at(Location::Output(alias.output))?, at(Location::Input(alias.input))?))
        .collect();
    let Some(copies) = copies.filter(|_| size <= MAX_STEP as f64 && step.can_append(test)) else { return };

    // The condition's arena, and then its verdict, follow the body's arena.
    let (mut whole, mut test) = (step, test.clone());
    let verdict = Location::Arena(body.arena_bytes + condition.arena_bytes);
    for argument in &mut test.arguments {
        let (ty, location) = condition.arrays[argument.0].clone();
        let location = match location {
            Location::Arena(offset) => Location::Arena(body.arena_bytes + offset),
            Location::Output(_) => verdict.clone(),
            shared => shared,
        };
        *argument = ArrayId(body.arrays.len());
        body.arrays.push((ty, location));
    }
    body.arena_bytes += condition.arena_bytes + Storage::ALIGNMENT;
    copies.into_iter().chain([test]).for_each(|next| whole.append(next));
    whole.kernel.repeats_while = whole.arguments.iter().position(|array| body.arrays[array.0].1 == verdict);
    // How often it goes round is not known.
    (whole.work.flops, whole.work.bytes) = (0.0, 0.0);
    body.steps = vec![Statement::Compute(whole)];
}

fn copy(plan: &Plan, source: ArrayId, target: ArrayId) -> Option<Launch> {
    let ty = Some(&plan.arrays[source.0].0).filter(|ty| ty.shape.numel() <= MAX_COPIED && !ty.dtype.is_complex())?;
    let mut composer = Composer::default();
    let cell = vec![composer.counter(ty.shape.numel(), LoopKind::Independent)];
    let value = composer.add(Node::Load(Access::new(ArrayId(0), cell.clone())), ty.dtype);
    composer.write(Access::new(ArrayId(1), cell), value);
    let (places, nests) = (vec![Place::Argument(0), Place::Argument(1)], vec![composer.finish()]);
    let kernel = Kernel { grid: Vec::new(), places, scratch_bytes: 0, nests, repeats_while: None };
    Some(Launch { kernel, arguments: vec![source, target], useful_threads: 1, work: Work::default() })
}
