//! What the nodes of an assignment are at the points where a mask fails, and which of them matter there.

use einloom_core::Scalar;
use einloom_graph::{Binary, Unary};

use crate::arrays::Table;
use crate::assignment::{Composer, Mask};
use crate::{Access, Assignment, Index, Node, NodeId, Update};

/// The one value that something has outside a mask.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filler {
    Exactly(Scalar),
    /// A zero of either sign, which is good only for leaving out of a sum.
    SomeZero,
}

/// For each array: a mask on its axes, and its value where that fails.
pub(super) type Fillers = Table<Option<(Mask, Filler)>>;

/// The value that a load has outside `mask`, if that is known.
pub(super) fn filler(access: &Access, mask: &Mask, fillers: &Fillers) -> Option<Filler> {
    let (own, value) = fillers[access.array].as_ref()?;
    (own.at(&access.indices)? == *mask).then_some(*value)
}

/// The assignment with each such load replaced by a choice between it and that value, which frees its writer to skip.
pub(super) fn with_fillers_written_out(assignment: &Assignment, mask: &Mask, fillers: &Fillers) -> Assignment {
    let mut composer = Composer::over(assignment.loops.clone());
    composer.import_all(assignment, &assignment.counters(), |composer, node, dtype| {
        let outside = if let Node::Load(access) = &node { filler(access, mask, fillers) } else { None };
        let value = composer.add(node, dtype);
        let Some(Filler::Exactly(outside)) = outside else { return value };
        let guard = mask.guard(composer);
        let (inside, outside) = (composer.holds([guard]), composer.constant(outside));
        composer.select(inside, value, outside)
    });
    composer.finish()
}

/// Each node's value where `mask` fails, if that is one constant.
pub(super) fn values(assignment: &Assignment, mask: &Mask, fillers: &Fillers) -> Vec<Option<Filler>> {
    let mut values: Vec<Option<Filler>> = Vec::with_capacity(assignment.nodes.len());
    for (node, dtype) in &assignment.nodes {
        let exactly = |number: f64| Some(Filler::Exactly(Scalar::from_f64(*dtype, number)));
        let is = |id: NodeId, number: f64| dtype.is_float() && values[id.0] == exactly(number);
        let zero = |id: NodeId| is(id, 0.0) || values[id.0] == Some(Filler::SomeZero);
        // What is not known is assumed to be ordinary: finite, and not zero.
        let ordinary = |id: NodeId| match values[id.0] {
            Some(Filler::Exactly(value)) => value.to_f64().is_normal(),
            filler => filler.is_none(),
        };
        let fails = Some(Filler::Exactly(Scalar::new(false)));
        values.push(match *node {
            Node::Constant(value) => Some(Filler::Exactly(value)),
            Node::Load(ref access) => filler(access, mask, fillers),
            Node::Holds(ref test) if is_test_of(mask, test, assignment) => fails,
            Node::Binary(Binary::And, x, y) if values[x.0] == fails || values[y.0] == fails => fails,
            Node::Select(condition, _, otherwise) if values[condition.0] == fails => values[otherwise.0],
            Node::Select(_, x, y) if values[x.0] == values[y.0] => values[x.0],
            Node::Convert(x) => match values[x.0] {
                Some(Filler::Exactly(value)) => Some(Filler::Exactly(value.convert(*dtype))),
                filler => filler.filter(|_| dtype.is_float()),
            },
            Node::Binary(Binary::Add | Binary::Sub, x, y) if is(x, f64::NEG_INFINITY) && ordinary(y) => values[x.0],
            Node::Unary(Unary::Exp, x) if is(x, f64::NEG_INFINITY) => exactly(0.0),
            Node::Binary(Binary::Mul | Binary::Div, x, y) if zero(x) && ordinary(y) => Some(Filler::SomeZero),
            Node::Binary(Binary::Mul, x, y) if ordinary(x) && zero(y) => Some(Filler::SomeZero),
            _ => None,
        });
    }
    values
}

/// Whether terms with these `values` leave every accumulator as it is.
pub(super) fn folds_are_idle(assignment: &Assignment, values: &[Option<Filler>]) -> bool {
    assignment.accumulators.iter().all(|accumulator| match accumulator.update {
        Update::Fold(function, term) => match values[term.0] {
            Some(Filler::Exactly(value)) => function.neutral(value.dtype()) == Some(value),
            filler => filler == Some(Filler::SomeZero) && function == Binary::Add,
        },
        Update::Step(_) => false,
    })
}

/// For each node, whether its value outside `mask` can reach a store or an accumulator.
pub(super) fn matters(assignment: &Assignment, mask: &Mask) -> Vec<bool> {
    let mut failing: Vec<bool> = Vec::with_capacity(assignment.nodes.len());
    for (node, _) in &assignment.nodes {
        failing.push(match *node {
            Node::Constant(value) => value == Scalar::new(false),
            Node::Holds(ref test) => is_test_of(mask, test, assignment),
            Node::Binary(Binary::And, x, y) => failing[x.0] || failing[y.0],
            Node::Select(condition, _, otherwise) => failing[condition.0] && failing[otherwise.0],
            _ => false,
        });
    }
    let mut matters = vec![false; assignment.nodes.len()];
    assignment.roots().for_each(|root| matters[root.0] = true);
    for (position, (node, _)) in assignment.nodes.iter().enumerate().rev() {
        match *node {
            _ if !matters[position] || failing[position] => {}
            Node::Select(condition, _, otherwise) if failing[condition.0] => matters[otherwise.0] = true,
            _ => node.operands().iter().for_each(|operand| matters[operand.0] = true),
        }
    }
    matters
}

fn is_test_of(mask: &Mask, test: &Index, assignment: &Assignment) -> bool {
    Mask::of(test, assignment).as_ref() == Some(mask)
}
