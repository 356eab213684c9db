//! How a combiner becomes accumulators: in any order or term by term, and in which dtype.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Comparison, Program, Unary, carrier, widened};

use super::Lowering;
use crate::assignment::Composer;
use crate::{LoopKind, Node, NodeId, Update};

/// The function and the accumulator's dtype, if `combiner` may be applied in any order.
pub(super) fn widening(combiner: &Program) -> Option<(Binary, DType)> {
    let dtype = combiner.ty(combiner.outputs()[0]).dtype;
    let function = combiner.as_binary().filter(|function| function.neutral(dtype).is_some())?;
    Some((function, dtype.accumulator()))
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
        let Some((function, dtype)) = widening(combiner) else {
            return self.fold_in_order(composer, combiner, initial, terms).last;
        };
        let [initial, term] = [initial[0], terms[0]].map(|value| composer.convert(value, dtype));
        vec![composer.accumulate(initial, Update::Fold(function, term))]
    }

    /// Takes in `terms` one turn of the reduction loops after another, with enough digits not to drift.
    pub(super) fn fold_in_order(
        &self,
        composer: &mut Composer,
        combiner: &Program,
        initial: &[NodeId],
        terms: &[NodeId],
    ) -> Carried {
        let turns = composer.loops().iter().filter(|each| each.kind == LoopKind::Reduction);
        let count = match combiner.as_binary() {
            // A product overflows so readily that its range must not change with its length.
            Some(Binary::Mul) => usize::MAX,
            _ => turns.fold(1, |count: usize, each| count.saturating_mul(each.extent)),
        };
        let wider = |dtype: DType| match dtype {
            DType::F64 => dtype,
            _ => self.routine.processor.at_most(carrier(dtype, count)),
        };
        let (dtype, wants_more_digits) = (composer.dtype(terms[0]), wider(DType::F32) != DType::F32);
        let combiner = match combiner.as_binary() {
            Some(Binary::Add) if dtype == DType::F64 && wants_more_digits => {
                return compensated_sum(composer, initial[0], terms[0]);
            }
            Some(function @ (Binary::Add | Binary::Mul)) => Program::combiner(function, wider(dtype)),
            _ => widened(combiner, count, wider).unwrap_or_else(|| combiner.clone()).into(),
        };
        let [initial, terms] = [initial, terms].map(|values| {
            Vec::from_iter(values.iter().zip(combiner.input_types()).map(|(&x, ty)| composer.convert(x, ty.dtype)))
        });
        step(composer, &initial, |composer, running| composer.call(&combiner, &[running, &terms].concat()))
    }
}

/// A running sum in a dtype that has none wider. Knuth's exact sum gives each step's error, and those are added up apart.
fn compensated_sum(composer: &mut Composer, initial: NodeId, term: NodeId) -> Carried {
    let zero = composer.constant(Scalar::zero(composer.dtype(term)));
    let Carried { next, last } = step(composer, &[initial, zero], |composer, running| {
        let sum = composer.binary(Binary::Add, running[0], term);
        let taken = composer.binary(Binary::Sub, sum, running[0]);
        let kept = composer.binary(Binary::Sub, sum, taken);
        let errors = [(running[0], kept), (term, taken)].map(|(due, got)| composer.binary(Binary::Sub, due, got));
        vec![sum, composer.fold(Binary::Add, vec![errors[0], errors[1], running[1]])]
    });
    let [next, last] = [next, last].map(|state| {
        // Once the sum is not finite, its error is NaN. And to add an error of zero would lose a zero's sign.
        let (size, total) = (composer.unary(Unary::Abs, state[1]), composer.binary(Binary::Add, state[0], state[1]));
        let is_moot = composer.fails(Comparison::Gt, size, 0.0);
        vec![composer.select(is_moot, state[0], total)]
    });
    Carried { next, last }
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
