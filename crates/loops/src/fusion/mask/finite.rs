//! Turns a low but finite filler, such as `-1e9`, into neutral ones, without changing any value.
//!
//! A maximum takes such a filler in once, after its other terms. An exponential makes it zero, except in a row whose
//! other scores are as low, or all masked. There one more bound widens the mask to the whole row.

use einloom_core::Scalar;
use einloom_graph::rewrite::LOW_FILLER;
use einloom_graph::{Binary, Comparison, Unary};

use super::hazards::{FAR, Hazard, search};
use super::outside::{Fillers, values, with_fillers_written_out};
use super::{Edge, can_search, spread_fillers};
use crate::arrays::Arrays;
use crate::assignment::projection::{covers, solve};
use crate::assignment::{Bound, Composer, Mask};
use crate::{Access, Accumulator, Assignment, Index, LoopKind, Node, NodeId, Routine, Statement, Update};

/// A mask, and the nodes that are some constant outside it.
struct Outside<'a> {
    mask: &'a Mask,
    constants: Vec<Option<Scalar>>,
}

impl<'a> Outside<'a> {
    /// That of an assignment, if one of the constants is a low filler.
    fn of(assignment: &Assignment, mask: &'a Mask, fillers: &Fillers, arrays: &Arrays) -> Option<Outside<'a>> {
        let constants = Vec::from_iter(values(assignment, mask, fillers, arrays).into_iter().map(|it| it?.constant()));
        constants.iter().flatten().any(|&value| is_low(value)).then_some(Outside { mask, constants })
    }
}

pub(super) fn make_neutral(routine: &mut Routine) {
    let has_filler = |statement: &Statement<Assignment, Routine>| {
        let Statement::Compute(assignment) = statement else { return false };
        assignment.nodes.iter().any(|(node, _)| matches!(*node, Node::Constant(value) if is_low(value)))
    };
    // A GPU skips little, and its kernels have no arguments to spare for more bounds.
    if !routine.processor.is_cpu() || !routine.statements.iter().any(has_filler) {
        return;
    }
    let edges = [Edge::End, Edge::Start].map(|edge| spread_fillers(routine, edge));
    for (position, mut statement) in std::mem::take(&mut routine.statements).into_iter().enumerate() {
        if let Statement::Compute(assignment) = &mut statement {
            let masks = edges.iter().filter_map(|(masked, fillers)| Some((&masked[position].as_ref()?.mask, fillers)));
            let masks = Vec::from_iter(masks.filter(|(mask, _)| can_search(assignment, mask)));
            // Under a wider mask, what is loaded would no longer be known for a filler.
            let may_widen = assignment.nodes.iter().any(|(node, _)| matches!(node, Node::Unary(Unary::Exp, _)));
            let hiding = |it: &Assignment| {
                Vec::from_iter(
                    masks.iter().filter_map(|&(mask, fillers)| Outside::of(it, mask, fillers, &routine.arrays)),
                )
            };
            let mut outsides = hiding(assignment);
            if may_widen && !outsides.is_empty() {
                masks
                    .iter()
                    .for_each(|(mask, fillers)| *assignment = with_fillers_written_out(assignment, mask, fillers));
                outsides = hiding(assignment);
            }
            if !outsides.is_empty() {
                *assignment = neutral(assignment, &outsides, routine);
            }
        }
        routine.statements.push(statement);
    }
}

fn is_low(value: Scalar) -> bool {
    value.dtype().is_float() && value.to_f64().is_finite() && value.to_f64() <= LOW_FILLER
}

/// The assignment with neutral fillers. The bounds that it needs are added to `routine`.
fn neutral(old: &Assignment, outsides: &[Outside], routine: &mut Routine) -> Assignment {
    let (mut composer, counters) = (Composer::over(old.loops.clone()), old.counters());
    // The widened masks come first, so that they are the ones that are found.
    let (mut zeros, mut slacks) = (Vec::new(), Vec::<(Hazard, Access)>::new());
    for (id, outside) in (0..old.nodes.len()).flat_map(|id| outsides.iter().map(move |each| (NodeId(id), each))) {
        let Some(doubt) = doubt(old, id, outside) else { continue };
        let known = slacks.iter().find(|known| known.0 == doubt).map(|known| known.1.clone());
        let cell = known.unwrap_or_else(|| slack(old, &doubt, routine));
        slacks.push((doubt, cell.clone()));
        let mut widened = outside.mask.clone();
        widened.bounds.push(Bound { cell, limit: (-*widened.index.range(&old.loops).start()).max(0) });
        zeros.push((id, holds(&mut composer, &widened)));
    }
    let maxima = Vec::from_iter(old.accumulators.iter().map(|accumulator| hidden_maxima(old, accumulator, outsides)));

    let (bare, mut ids) = (Assignment { accumulators: Vec::new(), ..old.clone() }, (0..).map(NodeId));
    let renaming = composer.import_body(&bare, &counters, |composer, node, dtype| {
        let (id, fillers) = (ids.next(), if let Node::Reduced(which) = node { &maxima[which][..] } else { &[] });
        let value = fillers.iter().fold(composer.add(node, dtype), |maximum, &(mask, filler)| {
            let (hides_nothing, filler) = (holds(composer, &throughout_fold(old, mask)), composer.constant(filler));
            let raised = composer.binary(Binary::Max, maximum, filler);
            composer.select(hides_nothing, maximum, raised)
        });
        zeros.iter().filter(|zero| Some(zero.0) == id).fold(value, |value, &(_, inside)| {
            let zero = composer.constant(Scalar::zero(dtype));
            composer.select(inside, value, zero)
        })
    });
    for (&accumulator, fillers) in old.accumulators.iter().zip(&maxima) {
        let accumulator = renaming.accumulator(accumulator);
        let update = fillers.iter().fold(accumulator.update, |update, &(mask, filler)| {
            let (inside, lowest) = (holds(&mut composer, mask), composer.constant(Scalar::lowest(filler.dtype())));
            Update::Fold(Binary::Max, composer.select(inside, update.node(), lowest))
        });
        composer.add_accumulator(Accumulator { update, ..accumulator });
    }
    composer.import_writes(old, &renaming);
    composer.finish()
}

fn holds(composer: &mut Composer, mask: &Mask) -> NodeId {
    let guard = mask.guard(composer);
    composer.holds([guard])
}

/// If an accumulator is a maximum, the masks outside which its terms are a low filler, each with that.
fn hidden_maxima<'a>(old: &Assignment, accumulator: &Accumulator, outsides: &[Outside<'a>]) -> Vec<(&'a Mask, Scalar)> {
    let (Update::Fold(Binary::Max, term), reduced) = (accumulator.update, old.loops_of(LoopKind::Reduction)) else {
        return Vec::new();
    };
    let cutting =
        outsides.iter().filter(|it| it.mask.index.loops().meets(reduced) && !it.mask.bound_loops().meets(reduced));
    cutting.filter_map(|it| Some((it.mask, it.constants[term.0].filter(|&value| is_low(value))?))).collect()
}

/// Where a mask holds for every term of a fold.
fn throughout_fold(assignment: &Assignment, mask: &Mask) -> Mask {
    let outer = mask.index.without(assignment.loops_of(LoopKind::Reduction));
    let worst = *(mask.index.clone() - outer.clone()).range(&assignment.loops).start();
    Mask { index: outer + worst, bounds: mask.bounds.clone() }
}

/// If a node is an exponential that a low filler makes the same along each row, the rows where that is not zero.
fn doubt(assignment: &Assignment, id: NodeId, Outside { mask, constants }: &Outside) -> Option<Hazard> {
    let Node::Unary(Unary::Exp, _) = assignment.node(id) else { return None };
    let needed = assignment.needed([id]);
    let follows_fold = needed.iter().any(|&id| matches!(assignment.node(id), Node::Running(_) | Node::Reduced(_)));
    if follows_fold || !needed.iter().any(|id| constants[id.0].is_some_and(is_low)) {
        return None;
    }
    let (mut composer, counters) = (Composer::over(assignment.loops.clone()), assignment.counters());
    let mut known = needed.iter().map(|id| constants[id.0]);
    let renaming = composer.import(assignment, needed.clone(), &counters, |composer, node, dtype| {
        composer.add(known.next().flatten().map_or(node, Node::Constant), dtype)
    });
    let counts = composer.fails(Comparison::Eq, renaming.node(id), 0.0);
    Some(Hazard::of(composer, counts)).filter(|doubt| !(mask.index.loops() - doubt.loops()).is_empty())
}

/// The cell of a bound that rules nothing out in a row that is in doubt, and is otherwise zero.
fn slack(assignment: &Assignment, doubt: &Hazard, routine: &mut Routine) -> Access {
    let slack = |composer: &mut Composer, counters: &[Index]| {
        let [all, none] = [FAR as i32, 0].map(|slack| composer.constant(Scalar::new(slack)));
        let doubt = doubt.at(composer, counters);
        composer.select(doubt, all, none)
    };
    let mut searches = Vec::new();
    let cell = search(assignment, doubt.loops(), Binary::Max, slack, &mut routine.arrays, &mut searches);
    for search in searches {
        if let Some(Statement::Compute(last)) = routine.statements.last_mut()
            && let Some(both) = hosting(last, &search, &routine.arrays)
        {
            *last = both;
        } else {
            routine.statements.push(Statement::Compute(search));
        }
    }
    cell
}

/// `host` with the store of `guest` too, if that reads only one of its results. A small assignment between the maximum
/// and the exponential would otherwise keep them out of one kernel.
fn hosting(host: &Assignment, guest: &Assignment, arrays: &Arrays) -> Option<Assignment> {
    let [(_, read)] = Vec::from_iter(guest.loads())[..] else { return None };
    let write = host.writes.iter().find(|write| write.target.array == read.array && !host.is_inner(write))?;
    let shape = &arrays[read.array].ty.shape;
    let is_whole = covers(read, shape, &guest.loops) && covers(&write.target, shape, &host.loops);
    let is_plain = host.guards.is_empty() && guest.accumulators.is_empty() && read.loops() == guest.all_loops();
    let counters = (is_whole && is_plain).then(|| solve(guest, read, &write.target.indices, &host.loops).ok())??;

    let (mut composer, own) = (Composer::over(host.loops.clone()), host.counters());
    let renaming = composer.import_body(host, &own, Composer::add);
    composer.import_writes(host, &renaming);
    composer.import_all(guest, &counters, |composer, node, dtype| match node {
        Node::Load(_) => renaming.node(write.value),
        node => composer.add(node, dtype),
    });
    Some(composer.finish())
}
