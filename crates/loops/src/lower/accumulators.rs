//! How a combiner becomes accumulators: in any order or term by term, and in which dtype.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Comparison, Op, Program, Region, Unary, carrier, widened};

use super::Lowering;
use crate::assignment::Composer;
use crate::{LoopKind, Node, NodeId, Update};

/// A function for each operand, if `combiner` applies just those, and they may take the terms in any order.
pub(super) fn functions(combiner: &Program) -> Option<Vec<Binary>> {
    let (old, new) = combiner.inputs().split_at(combiner.outputs().len());
    let function = |(position, &output)| {
        let instruction = combiner.instructions().iter().find(|each| each.results[0] == output)?;
        let (&Op::Binary(function), dtype) = (&instruction.op, combiner.ty(output).dtype) else { return None };
        let is_own = [old, new].iter().all(|inputs| instruction.operands.contains(&inputs[position]));
        // Several sums at once are carried in more digits instead.
        let is_plain = old.len() == 1 || !rounds(function, dtype);
        (is_own && is_plain && function.neutral(dtype).is_some()).then_some(function)
    };
    combiner.outputs().iter().enumerate().map(function).collect()
}

fn rounds(function: Binary, dtype: DType) -> bool {
    dtype.is_float() && matches!(function, Binary::Add | Binary::Mul)
}

/// The element that leaves every other as it is, a zero's sign included.
pub(super) fn identity(function: Binary, dtype: DType) -> Option<Scalar> {
    let is_sum = function == Binary::Add && dtype.is_float();
    if is_sum { Some(Scalar::from_f64(dtype, -0.0)) } else { function.neutral(dtype) }
}

impl Lowering {
    /// Folds `terms` over the reduction loops, and gives the final values.
    pub(super) fn fold(
        &self,
        composer: &mut Composer,
        combiner: &Program,
        initial: &[NodeId],
        terms: &[NodeId],
    ) -> Vec<NodeId> {
        let Some(functions) = functions(combiner) else {
            let turns = composer.loops().iter().filter(|each| each.kind == LoopKind::Reduction);
            let carry = self.carry(combiner, turns.fold(1, |count, each| count.saturating_mul(each.extent)));
            let state = carry.fold(composer, initial, terms).last;
            return carry.values(composer, state);
        };
        let accumulate = |(position, function): (usize, Binary)| {
            let dtype = combiner.ty(combiner.outputs()[position]).dtype.accumulator();
            let [initial, term] = [initial, terms].map(|values| composer.convert(values[position], dtype));
            composer.accumulate(initial, Update::Fold(function, term))
        };
        functions.into_iter().enumerate().map(accumulate).collect()
    }

    /// How to take in so many terms one by one, with enough digits not to drift.
    pub(super) fn carry(&self, combiner: &Program, terms: usize) -> Carry {
        // A product overflows so readily that its range must not change with its length.
        let terms = if combiner.as_binary() == Some(Binary::Mul) { usize::MAX } else { terms };
        let wider = |dtype: DType| match dtype {
            DType::F64 => dtype,
            _ => self.routine.processor.at_most(carrier(dtype, terms)),
        };
        let (dtype, wants_more_digits) = (combiner.ty(combiner.outputs()[0]).dtype, wider(DType::F32) != DType::F32);
        let is_compensated = combiner.as_binary() == Some(Binary::Add) && dtype == DType::F64 && wants_more_digits;
        let combiner = match combiner.as_binary() {
            Some(function @ (Binary::Add | Binary::Mul)) => Program::combiner(function, wider(dtype)),
            _ => widened(combiner, terms, wider).unwrap_or_else(|| combiner.clone()).into(),
        };
        Carry { combiner, is_compensated }
    }
}

/// What a fold keeps from one term to the next: its *state*. A term is the state of a fold of that term alone.
pub(super) struct Carry {
    /// The combiner, in the dtypes of the state.
    pub combiner: Region,
    /// Whether it is a sum in a dtype that has none wider. Its rounding errors are then added up apart, as a second value.
    is_compensated: bool,
}

impl Carry {
    /// Terms or states, as states.
    pub fn state(&self, composer: &mut Composer, values: &[NodeId]) -> Vec<NodeId> {
        let mut state = self.converted(composer, values);
        if self.is_compensated && state.len() == 1 {
            state.push(composer.constant(Scalar::zero(DType::F64)));
        }
        state
    }

    fn converted(&self, composer: &mut Composer, values: &[NodeId]) -> Vec<NodeId> {
        values.iter().zip(self.combiner.input_types()).map(|(&x, ty)| composer.convert(x, ty.dtype)).collect()
    }

    /// The state once what came `earlier` has taken in a `later` term or state.
    pub fn combine(&self, composer: &mut Composer, earlier: &[NodeId], later: &[NodeId]) -> Vec<NodeId> {
        let later = self.converted(composer, later);
        if !self.is_compensated {
            return composer.call(&self.combiner, &[earlier, &later].concat());
        }
        // Knuth's exact sum.
        let sum = composer.binary(Binary::Add, earlier[0], later[0]);
        let taken = composer.binary(Binary::Sub, sum, earlier[0]);
        let kept = composer.binary(Binary::Sub, sum, taken);
        let errors = [(earlier[0], kept), (later[0], taken)].map(|(due, got)| composer.binary(Binary::Sub, due, got));
        vec![sum, composer.fold(Binary::Add, [&errors, &later[1..], &earlier[1..]].concat())]
    }

    /// Takes in `terms`, one turn of the reduction loops after another.
    pub fn fold(&self, composer: &mut Composer, initial: &[NodeId], terms: &[NodeId]) -> Carried {
        let initial = self.state(composer, initial);
        step(composer, &initial, |composer, running| self.combine(composer, running, terms))
    }

    /// The results that a state stands for.
    pub fn values(&self, composer: &mut Composer, state: Vec<NodeId>) -> Vec<NodeId> {
        if !self.is_compensated {
            return state;
        }
        // Once the sum is not finite, its error is NaN. And to add an error of zero would lose a zero's sign.
        let (size, total) = (composer.unary(Unary::Abs, state[1]), composer.binary(Binary::Add, state[0], state[1]));
        let zero = composer.constant(Scalar::zero(DType::F64));
        let has_error = composer.compare(Comparison::Gt, size, zero);
        vec![composer.select(has_error, total, state[0])]
    }
}

/// The values of accumulators after this iteration, and after the last.
pub(super) struct Carried {
    pub next: Vec<NodeId>,
    pub last: Vec<NodeId>,
}

/// Carries values across the reduction loops, in order.
pub(super) fn step(
    composer: &mut Composer,
    initial: &[NodeId],
    advance: impl FnOnce(&mut Composer, &[NodeId]) -> Vec<NodeId>,
) -> Carried {
    let running: Vec<NodeId> = initial
        .iter()
        .enumerate()
        .map(|(each, &value)| composer.add(Node::Running(each), composer.dtype(value)))
        .collect();
    let next = advance(composer, &running);
    let last =
        initial.iter().zip(&next).map(|(&initial, &next)| composer.accumulate(initial, Update::Step(next))).collect();
    Carried { next, last }
}
