//! What the nodes of an assignment are at the points where a mask fails, and which of them matter there.

use einloom_core::Scalar;
use einloom_graph::{Binary, Unary};

use super::hazards::{Hazard, Requirement, nan_if};
use crate::arrays::{Arrays, Table};
use crate::assignment::{Composer, Mask};
use crate::{Access, Accumulator, Assignment, Index, Node, NodeId, Update};

/// Each hazard costs a look at an operand, and the bound keeps compiling linear.
const MAX_HAZARDS: usize = 8;

/// What something is outside a mask: one value, or NaN where one of the hazards holds.
#[derive(Clone, PartialEq)]
pub(super) struct Filler {
    value: Value,
    pub hazards: Vec<Hazard>,
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Exactly(Scalar),
    /// A zero of either sign, which is good only for leaving out of a sum.
    SomeZero,
}

impl Filler {
    fn exactly(value: Scalar) -> Filler {
        Filler { value: Value::Exactly(value), hazards: Vec::new() }
    }

    /// Its value, if that is the same everywhere.
    pub fn constant(&self) -> Option<Scalar> {
        if let (Value::Exactly(value), []) = (self.value, &self.hazards[..]) { Some(value) } else { None }
    }

    fn is(&self, number: f64) -> bool {
        matches!(self.value, Value::Exactly(value) if value.dtype().is_float() && value.to_f64() == number)
    }

    fn is_zero(&self) -> bool {
        self.is(0.0) || self.value == Value::SomeZero
    }

    fn becomes(&self, value: Value) -> Filler {
        Filler { value, hazards: self.hazards.clone() }
    }
}

/// An array that is a filler outside a mask on its axes. The hazards are over the loops of the store to `target`.
#[derive(Clone)]
pub(super) struct Filled {
    pub mask: Mask,
    pub filler: Filler,
    pub target: Access,
}

pub(super) type Fillers = Table<Option<Filled>>;

/// What a load is outside `mask`, if that is known.
fn filler(assignment: &Assignment, access: &Access, mask: &Mask, fillers: &Fillers) -> Option<Filler> {
    let Filled { mask: own, filler, target } = fillers[access.array].as_ref()?;
    let moved = filler.hazards.iter().map(|hazard| hazard.moved(target, &access.indices, &assignment.loops));
    (own.at(&access.indices)? == *mask)
        .then(|| Some(Filler { value: filler.value, hazards: moved.collect::<Option<_>>()? }))?
}

/// The assignment with each such load replaced by a choice between it and that value, which frees its writer to skip.
pub(super) fn with_fillers_written_out(assignment: &Assignment, mask: &Mask, fillers: &Fillers) -> Assignment {
    let (mut composer, counters) = (Composer::over(assignment.loops.clone()), assignment.counters());
    composer.import_all(assignment, &counters, |composer, node, dtype| {
        let outside = if let Node::Load(access) = &node { filler(assignment, access, mask, fillers) } else { None };
        let value = composer.add(node, dtype);
        let Some(Filler { value: Value::Exactly(outside), hazards }) = outside else { return value };
        let outside = hazards.iter().fold(composer.constant(outside), |outside, hazard| {
            let holds = hazard.at(composer, &counters);
            nan_if(composer, holds, outside)
        });
        let guard = mask.guard(composer);
        let inside = composer.holds([guard]);
        composer.select(inside, value, outside)
    });
    composer.finish()
}

/// What each node is where `mask` fails, if that is known.
pub(super) fn values(assignment: &Assignment, mask: &Mask, fillers: &Fillers, arrays: &Arrays) -> Vec<Option<Filler>> {
    let sparse = sparse_factor(assignment, arrays);
    let fails = Some(Filler::exactly(Scalar::new(false)));
    let mut values: Vec<Option<Filler>> = Vec::with_capacity(assignment.nodes.len());
    for (position, (node, dtype)) in assignment.nodes.iter().enumerate() {
        let passes = |id: NodeId, test: &dyn Fn(&Filler) -> bool| values[id.0].as_ref().is_some_and(test);
        // What `x` turns into beside `y`, provided that `y` meets a requirement.
        let beside = |x: NodeId, y: NodeId, value: Option<Value>, requirement: Requirement| {
            let mut filler = values[x.0].as_ref().map(|x| x.becomes(value.unwrap_or(x.value)))?;
            let more = match &values[y.0] {
                _ if sparse == Some((NodeId(position), x)) => Vec::new(),
                Some(Filler { value: Value::Exactly(y), hazards }) if y.to_f64().is_normal() => hazards.clone(),
                Some(_) => return None,
                None => vec![Hazard::new(assignment, y, requirement)?],
            };
            filler.hazards.extend(Vec::from_iter(more.into_iter().filter(|new| !filler.hazards.contains(new))));
            (filler.hazards.len() <= MAX_HAZARDS).then_some(filler)
        };
        let (lowest, zero) = (|id| passes(id, &|x| x.is(f64::NEG_INFINITY)), |id| passes(id, &Filler::is_zero));
        let some_zero = Some(Value::SomeZero);
        values.push(match *node {
            Node::Constant(value) => Some(Filler::exactly(value)),
            Node::Load(ref access) => filler(assignment, access, mask, fillers),
            Node::Holds(ref test) if is_test_of(mask, test, assignment) => fails.clone(),
            Node::Binary(Binary::And, x, y) if values[x.0] == fails || values[y.0] == fails => fails.clone(),
            Node::Select(condition, _, otherwise) if values[condition.0] == fails => values[otherwise.0].clone(),
            Node::Select(_, x, y) if values[x.0] == values[y.0] => values[x.0].clone(),
            Node::Convert(x) => values[x.0].as_ref().and_then(|x| match x.value {
                Value::Exactly(value) if dtype.is_float() || x.hazards.is_empty() => {
                    Some(x.becomes(Value::Exactly(value.convert(*dtype))))
                }
                _ => dtype.is_float().then(|| x.clone()),
            }),
            Node::Binary(Binary::Add, x, y) if lowest(x) => beside(x, y, None, Requirement::BelowHighest),
            Node::Binary(Binary::Sub, x, y) if lowest(x) => beside(x, y, None, Requirement::AboveLowest),
            Node::Unary(Unary::Exp, x) if lowest(x) => {
                values[x.0].as_ref().map(|x| x.becomes(Value::Exactly(Scalar::zero(*dtype))))
            }
            Node::Binary(Binary::Div, x, y) if zero(x) => beside(x, y, some_zero, Requirement::NotZero),
            Node::Binary(Binary::Mul, x, y) if zero(x) => beside(x, y, some_zero, Requirement::Finite),
            Node::Binary(Binary::Mul, x, y) if zero(y) => beside(y, x, some_zero, Requirement::Finite),
            _ => None,
        });
    }
    values
}

/// The term of a sparse product, and its sparse factor.
fn sparse_factor(assignment: &Assignment, arrays: &Arrays) -> Option<(NodeId, NodeId)> {
    let side = assignment.targets().find_map(|target| arrays[target.array].sparse_factor)?;
    let [Accumulator { update: Update::Fold(_, term), .. }] = assignment.accumulators[..] else { return None };
    Some((term, *assignment.node(term).operands().get(side)?))
}

/// If terms with these `values` leave every accumulator as it is, the hazards of each.
pub(super) fn idle_folds(assignment: &Assignment, values: &[Option<Filler>]) -> Option<Vec<Vec<Hazard>>> {
    let hazards = assignment.accumulators.iter().map(|accumulator| {
        let Update::Fold(function, term) = accumulator.update else { return None };
        let term = values[term.0].as_ref()?;
        let is_idle = match term.value {
            Value::Exactly(value) => function.neutral(value.dtype()) == Some(value),
            Value::SomeZero => function == Binary::Add,
        };
        is_idle.then(|| term.hazards.clone())
    });
    hazards.collect()
}

/// For each node, whether its value outside `mask` can reach a store or an accumulator.
pub(super) fn matters(assignment: &Assignment, mask: &Mask) -> Vec<bool> {
    let mut failing: Vec<bool> = Vec::with_capacity(assignment.nodes.len());
    for (node, _) in &assignment.nodes {
        failing.push(match *node {
            Node::Constant(value) => value == Scalar::new(false),
            Node::Holds(ref test) => is_test_of(mask, test, assignment),
            Node::Binary(Binary::And, x, y) => failing[x.0] || failing[y.0],
            Node::Select(condition, x, y) => (failing[condition.0] || failing[x.0]) && failing[y.0],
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
    Mask::of(test, assignment).is_some_and(|test| test.implies(mask))
}
