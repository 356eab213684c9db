//! What an optimiser asks of its rule, and what it tells it.

use super::Parameter;
use crate::{DType, Static, Tensor, Tree};

/// How one parameter moves. The rule's fields are its fixed options: changing one compiles again.
///
/// [`Optimizer::with_rule`](super::Optimizer::with_rule) makes an optimiser of it, with schedules, clipping, weight
/// decay, accumulation and master weights.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::optim::{Optimizer, Parameter, Rule, Step};
///
/// #[derive(Clone, Debug, PartialEq)]
/// struct Adagrad;
///
/// impl Rule for Adagrad {
///     type State = Tensor;
///
///     fn state(&self, parameter: &Parameter) -> Tensor {
///         parameter.zeros()
///     }
///
///     fn descent(&self, squares: &mut Tensor, step: &Step) -> Tensor {
///         *squares += step.gradient().square();
///         step.rate() * step.gradient() / (squares.sqrt() + 1e-10)
///     }
/// }
///
/// let mut x = Tensor::scalar(3.0f32);
/// Optimizer::with_rule(&x, 0.5, Adagrad).update(&mut x, &Tensor::scalar(4.0f32));
/// assert_eq!(x.item::<f32>()?, 2.5);
/// # Ok::<(), einloom::Error>(())
/// ```
pub trait Rule: Static {
    /// What it remembers of one parameter. Its leaves are saved under that parameter's path.
    type State: Tree;

    /// How [`weight_decay`](super::Optimizer::weight_decay) acts.
    const DECAY: Decay = Decay::Coupled;

    /// Whether every leaf of the state has its parameter's shape, and each element moves without regard to the others.
    /// Only such a rule's state can be [sharded](crate::distributed::DataParallel::sharded).
    const ELEMENTWISE: bool = false;

    /// The state before the first step.
    fn state(&self, parameter: &Parameter) -> Self::State;

    /// Updates the state, and gives what to subtract from the weight.
    fn descent(&self, state: &mut Self::State, step: &Step<'_>) -> Tensor;
}

/// A way to pull weights towards zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decay {
    /// `decay * weight` is added to the gradient, as an L2 penalty would add it.
    Coupled,
    /// `rate * decay * weight` is subtracted from the weight, and the rule never sees it.
    Decoupled,
}

/// One step of one parameter. The weight and the gradient have the dtype of [`Parameter::zeros`].
#[derive(Debug)]
pub struct Step<'a> {
    pub(super) parameter: &'a Parameter,
    pub(super) weight: &'a Tensor,
    pub(super) gradient: &'a Tensor,
    pub(super) rate: &'a Tensor,
    pub(super) count: &'a Tensor,
}

impl Step<'_> {
    /// Which parameter moves.
    pub fn parameter(&self) -> &Parameter {
        self.parameter
    }

    /// Its value before the step.
    pub fn weight(&self) -> &Tensor {
        self.weight
    }

    /// Its gradient, after accumulation, clipping and coupled decay.
    pub fn gradient(&self) -> &Tensor {
        self.gradient
    }

    /// The scheduled rate, as an `f32` scalar.
    pub fn rate(&self) -> &Tensor {
        self.rate
    }

    /// The number of this step, from 1, as an `i32` scalar.
    pub fn count(&self) -> &Tensor {
        self.count
    }

    /// `1 - keep^count`, in a form that does not cancel for a `keep` near one.
    pub(super) fn bias_correction(&self, keep: f64) -> Tensor {
        -(self.count.cast(DType::F32) * keep.ln()).expm1()
    }
}

/// `state` with zero for what is too small to move a weight: below 1e-34, or 1e-300 in `f64`.
///
/// A [`Rule`] passes whatever decays through this. A dead unit's running means would otherwise sink into the subnormal
/// numbers and stay there, and processors are slow on those.
pub fn flushed(state: &Tensor) -> Tensor {
    let negligible = if state.dtype() == DType::F64 { 1e-300 } else { 1e-34 };
    state.abs().lt(negligible).select(0.0, state)
}
