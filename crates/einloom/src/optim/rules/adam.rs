//! Adam and AdamW.

use super::blend;
use crate::optim::{Decay, Optimizer, Parameter, Rule, Step, magnitude, share};
use crate::{Tensor, Tree};

/// The rule of [`Adam`](crate::optim::Adam) and, if its decay is `DECOUPLED`, of [`AdamW`](crate::optim::AdamW).
#[derive(Clone, Debug, PartialEq)]
pub struct Adam<const DECOUPLED: bool> {
    pub(super) betas: (f64, f64),
    pub(super) epsilon: f64,
}

/// The running means of a gradient and of its square.
#[derive(Clone, Debug, Tree)]
pub struct Moments {
    mean: Tensor,
    square: Tensor,
}

impl<const DECOUPLED: bool> Adam<DECOUPLED> {
    pub(super) const USUAL: Self = Adam { betas: (0.9, 0.999), epsilon: 1e-8 };

    /// [`Rule::descent`], for moments that are kept anywhere.
    pub(super) fn descent_from(&self, mean: &mut Tensor, square: &mut Tensor, step: &Step<'_>) -> Tensor {
        let (keep_mean, keep_square) = self.betas;
        *mean = blend(keep_mean, mean, step.gradient);
        *square = blend(keep_square, square, &step.gradient.square());
        let root = square.sqrt() * step.bias_correction(keep_square).rsqrt();
        step.rate / step.bias_correction(keep_mean) * &*mean / (root + self.epsilon)
    }
}

impl<const DECOUPLED: bool> Rule for Adam<DECOUPLED> {
    type State = Moments;
    const DECAY: Decay = if DECOUPLED { Decay::Decoupled } else { Decay::Coupled };
    const ELEMENTWISE: bool = true;

    fn state(&self, parameter: &Parameter) -> Moments {
        Moments { mean: parameter.zeros(), square: parameter.zeros() }
    }

    fn descent(&self, Moments { mean, square }: &mut Moments, step: &Step<'_>) -> Tensor {
        self.descent_from(mean, square, step)
    }
}

impl<const DECOUPLED: bool> Optimizer<Adam<DECOUPLED>> {
    /// Adam or AdamW for `model`, with betas of 0.9 and 0.999 and an epsilon of 1e-8. Adam has no weight decay, and
    /// AdamW has 0.01.
    #[track_caller]
    pub fn new(model: &impl Tree, rate: f64) -> Self {
        Optimizer::with_rule(model, rate, Adam::USUAL).weight_decay(if DECOUPLED { 0.01 } else { 0.0 })
    }

    /// Sets how much of the gradient's running mean, and of its square's, each step keeps.
    #[track_caller]
    pub fn betas(self, mean: f64, square: f64) -> Self {
        let betas = (share("betas", mean), share("betas", square));
        self.configured(|rule| rule.betas = betas)
    }

    /// Sets what is added to the root mean square before dividing by it.
    #[track_caller]
    pub fn epsilon(self, epsilon: f64) -> Self {
        let epsilon = magnitude("epsilon", epsilon);
        self.configured(|rule| rule.epsilon = epsilon)
    }
}
