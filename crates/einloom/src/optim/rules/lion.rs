//! Lion: the sign of a running mean.

use super::blend;
use crate::optim::{Decay, Optimizer, Parameter, Rule, Step, share};
use crate::{Tensor, Tree};

/// The rule of [`Lion`](crate::optim::Lion).
#[derive(Clone, Debug, PartialEq)]
pub struct Lion {
    betas: (f64, f64),
}

/// The running mean of a gradient.
#[derive(Clone, Debug, Tree)]
pub struct Mean {
    mean: Tensor,
}

impl Rule for Lion {
    type State = Mean;
    const DECAY: Decay = Decay::Decoupled;
    const ELEMENTWISE: bool = true;

    fn state(&self, parameter: &Parameter) -> Mean {
        Mean { mean: parameter.zeros() }
    }

    fn descent(&self, Mean { mean }: &mut Mean, step: &Step<'_>) -> Tensor {
        let direction = blend(self.betas.0, mean, step.gradient).sign();
        *mean = blend(self.betas.1, mean, step.gradient);
        step.rate * direction
    }
}

impl Optimizer<Lion> {
    /// Lion for `model`, with betas of 0.9 and 0.99, and a decoupled weight decay of 0.001.
    #[track_caller]
    pub fn new(model: &impl Tree, rate: f64) -> Self {
        Optimizer::with_rule(model, rate, Lion { betas: (0.9, 0.99) }).weight_decay(1e-3)
    }

    /// Sets the running mean's share in each step's direction, and how much of it each step keeps.
    #[track_caller]
    pub fn betas(self, direction: f64, mean: f64) -> Self {
        let betas = (share("betas", direction), share("betas", mean));
        self.configured(|rule| rule.betas = betas)
    }
}
