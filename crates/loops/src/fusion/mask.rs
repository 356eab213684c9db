//! Finds the work that a mask known at compile time rules out, as a causal one does half of attention's.
//!
//! Going forward, it notes the arrays that are one constant outside a mask. Going back, it notes those that nothing
//! reads outside it. Their writers, and folds whose terms outside it are neutral, get a [`Shortcut`].
//!
//! This assumes that what a masked value meets is finite, and no divisor zero: that `-inf - x` is `-inf`, and that
//! `0 * x` and `0 / x` add nothing to a sum.

use einloom_core::Scalar;
use einloom_graph::{Binary, Unary};

use crate::arrays::{Origin, Table};
use crate::assignment::Composer;
use crate::routine::{Effects, writer_counts};
use crate::schedule::Contraction;
use crate::{
    Access, Assignment, Index, LoopId, LoopKind, Node, NodeId, Routine, Shortcut, Statement, Update, Variable,
};

/// Along fewer iterations than this, whole tiles are seldom masked.
const MIN_EXTENT: usize = 256;

/// The one value that something has outside a mask.
#[derive(Clone, Copy, PartialEq)]
enum Filler {
    Exactly(Scalar),
    /// A zero of either sign, which is good only for leaving out of a sum.
    SomeZero,
}

/// Where an array's cells are read.
#[derive(Clone, PartialEq)]
enum Demand {
    Nowhere,
    /// Only where this guard on its axes holds.
    Within(Index),
    Everywhere,
}

/// The two edges of a band, each a mask of its own: whether it rules out the start of the innermost axis, or the end.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Start,
    End,
}

pub(super) fn add_shortcuts(routine: &mut Routine) {
    [Edge::End, Edge::Start].into_iter().for_each(|edge| add_shortcuts_at(routine, edge));
}

fn add_shortcuts_at(routine: &mut Routine, edge: Edge) {
    let writers = writer_counts(&routine.arrays, &routine.statements);
    // A guard on each array's axes, and the array's value where it fails.
    let mut fillers: Table<Option<(Index, Filler)>> = routine.arrays.table(None);
    let mut masks = Vec::new();
    for statement in &mut routine.statements {
        let Statement::Compute(assignment) = statement else {
            masks.push(None);
            continue;
        };
        let mask = find_mask(assignment, &fillers, edge).map(|mask| {
            if Contraction::of(assignment).is_none() {
                *assignment = with_fillers_written_out(assignment, &mask, &fillers);
            }
            let outside = values_outside(assignment, &mask, &fillers);
            for write in assignment.writes.iter().filter(|write| writers[write.target.array] == 1) {
                fillers[write.target.array] = on_axes(&mask, &write.target).zip(outside[write.value.0]);
            }
            let idle = assignment.accumulators.iter().all(|accumulator| match accumulator.update {
                Update::Fold(function, term) => match outside[term.0] {
                    Some(Filler::Exactly(value)) => function.neutral(value.dtype()) == Some(value),
                    filler => filler == Some(Filler::SomeZero) && function == Binary::Add,
                },
                Update::Step(_) => false,
            });
            (mask, idle)
        });
        masks.push(mask);
    }

    let mut demands = routine.arrays.table(Demand::Nowhere);
    for (statement, mask) in routine.statements.iter_mut().zip(masks).rev() {
        let Statement::Compute(assignment) = statement else {
            statement.reads().into_iter().for_each(|array| demands[array] = Demand::Everywhere);
            continue;
        };
        let demanded = |target: &Access| match &demands[target.array] {
            Demand::Within(guard) if routine.arrays[target.array].origin == Origin::Temporary => {
                Some(at(guard, target))
            }
            _ => None,
        };
        let reduced = assignment.loops_of(LoopKind::Reduction);
        let shortcut = match &mask {
            Some((guard, idle)) if guard.loops().meets(reduced) => {
                let mut inner = assignment.targets().filter(|target| target.loops().meets(reduced));
                (*idle && inner.all(|target| demanded(target).as_ref() == Some(guard)))
                    .then(|| (guard.clone(), LoopKind::Reduction))
            }
            _ => demanded(&assignment.writes[0].target)
                .filter(|guard| !guard.loops().meets(reduced) && guard.loaded().next().is_none())
                .filter(|guard| assignment.targets().all(|target| demanded(target).as_ref() == Some(guard)))
                .map(|guard| (guard, LoopKind::Independent)),
        };
        assignment.shortcuts.extend(shortcut.map(|(guard, cuts)| Shortcut { guard, cuts }));

        let mask = mask.map(|(guard, _)| guard);
        let matters = matters_outside(assignment, mask.as_ref());
        for (node, access) in assignment.loads() {
            let within = mask.as_ref().filter(|_| !matters[node.0]).and_then(|mask| on_axes(mask, access));
            let demand = within.map_or(Demand::Everywhere, Demand::Within);
            let known = &mut demands[access.array];
            *known = if *known == Demand::Nowhere || *known == demand { demand } else { Demand::Everywhere };
        }
    }
}

/// A test that compares two long loops and leaves something of every row and column, or one that an operand came with.
fn find_mask(assignment: &Assignment, fillers: &Table<Option<(Index, Filler)>>, edge: Edge) -> Option<Index> {
    assignment.nodes.iter().find_map(|(node, _)| {
        let mask = match node {
            Node::Holds(index)
                if index.loop_terms().last().is_some_and(|(_, step)| (step > 0) == (edge == Edge::Start)) =>
            {
                index.clone()
            }
            Node::Load(access) => at(&fillers[access.array].as_ref()?.0, access),
            _ => return None,
        };
        let leaves_something = |(id, step): (LoopId, i64)| {
            let best = step.max(0) * (assignment.extent(id) as i64 - 1);
            assignment.extent(id) >= MIN_EXTENT && mask.without(id.into()).range(&assignment.loops).start() + best >= 0
        };
        let compares = mask.terms().len() == 2 && mask.loop_terms().count() == 2;
        (compares && mask.loop_terms().all(leaves_something)).then_some(mask)
    })
}

/// The value that a load has outside `mask`, if that is known.
fn filler(access: &Access, mask: &Index, fillers: &Table<Option<(Index, Filler)>>) -> Option<Filler> {
    fillers[access.array].as_ref().filter(|(guard, _)| at(guard, access) == *mask).map(|&(_, value)| value)
}

/// The assignment with each such load replaced by a choice between it and that value, which frees its writer to skip.
fn with_fillers_written_out(
    assignment: &Assignment,
    mask: &Index,
    fillers: &Table<Option<(Index, Filler)>>,
) -> Assignment {
    let mut composer = Composer::over(assignment.loops.clone());
    composer.import_all(assignment, &assignment.counters(), |composer, node, dtype| {
        let outside = if let Node::Load(access) = &node { filler(access, mask, fillers) } else { None };
        let value = composer.add(node, dtype);
        let Some(Filler::Exactly(outside)) = outside else { return value };
        let (inside, outside) = (composer.holds([mask.clone()]), composer.constant(outside));
        composer.select(inside, value, outside)
    });
    composer.finish()
}

/// Each node's value where `mask` fails, if that is one constant.
fn values_outside(
    assignment: &Assignment,
    mask: &Index,
    fillers: &Table<Option<(Index, Filler)>>,
) -> Vec<Option<Filler>> {
    let mut values: Vec<Option<Filler>> = Vec::with_capacity(assignment.nodes.len());
    for (node, dtype) in &assignment.nodes {
        let exactly = |number: f64| Some(Filler::Exactly(Scalar::from_f64(*dtype, number)));
        let is = |id: NodeId, number: f64| dtype.is_float() && values[id.0] == exactly(number);
        let zero = |id: NodeId| is(id, 0.0) || values[id.0] == Some(Filler::SomeZero);
        let (unknown, fails) = (|id: NodeId| values[id.0].is_none(), Some(Filler::Exactly(Scalar::new(false))));
        values.push(match *node {
            Node::Constant(value) => Some(Filler::Exactly(value)),
            Node::Load(ref access) => filler(access, mask, fillers),
            Node::Holds(ref index) if index == mask => fails,
            Node::Binary(Binary::And, x, y) if values[x.0] == fails || values[y.0] == fails => fails,
            Node::Select(condition, _, otherwise) if values[condition.0] == fails => values[otherwise.0],
            Node::Select(_, x, y) if values[x.0] == values[y.0] => values[x.0],
            Node::Convert(x) => match values[x.0] {
                Some(Filler::Exactly(value)) => Some(Filler::Exactly(value.convert(*dtype))),
                filler => filler.filter(|_| dtype.is_float()),
            },
            Node::Binary(Binary::Add | Binary::Sub, x, y) if is(x, f64::NEG_INFINITY) && unknown(y) => values[x.0],
            Node::Unary(Unary::Exp, x) if is(x, f64::NEG_INFINITY) => exactly(0.0),
            Node::Binary(Binary::Mul | Binary::Div, x, y) if zero(x) && unknown(y) => Some(Filler::SomeZero),
            Node::Binary(Binary::Mul, x, y) if unknown(x) && zero(y) => Some(Filler::SomeZero),
            _ => None,
        });
    }
    values
}

/// For each node, whether its value outside `mask` can reach a store or an accumulator.
fn matters_outside(assignment: &Assignment, mask: Option<&Index>) -> Vec<bool> {
    let mut failing: Vec<bool> = Vec::with_capacity(assignment.nodes.len());
    for (node, _) in &assignment.nodes {
        failing.push(match *node {
            Node::Holds(ref test) => Some(test) == mask,
            Node::Binary(Binary::And, x, y) => failing[x.0] || failing[y.0],
            _ => false,
        });
    }
    let fails = |condition: NodeId| failing[condition.0];
    let mut matters = vec![false; assignment.nodes.len()];
    assignment.roots().for_each(|root| matters[root.0] = true);
    for (position, (node, _)) in assignment.nodes.iter().enumerate().rev() {
        match *node {
            _ if !matters[position] => {}
            Node::Select(condition, _, otherwise) if fails(condition) => matters[otherwise.0] = true,
            _ => node.operands().iter().for_each(|operand| matters[operand.0] = true),
        }
    }
    matters
}

/// A guard on an array's axes, numbered as loops, as a guard on the loops of an access.
fn at(guard: &Index, access: &Access) -> Index {
    guard.substitute(|variable| match variable {
        Variable::Loop(axis) => access.indices[axis.0].clone(),
        Variable::Loaded { .. } => unreachable!("a mask is known at compile time"),
    })
}

/// The inverse of [`at`], if each of the guard's loops is an axis by itself.
fn on_axes(guard: &Index, access: &Access) -> Option<Index> {
    guard.loop_terms().try_fold(Index::from(guard.offset), |sum, (id, step)| {
        let axis = access.indices.iter().position(|index| *index == id.into())?;
        Some(sum + Index::from(LoopId(axis)) * step)
    })
}
