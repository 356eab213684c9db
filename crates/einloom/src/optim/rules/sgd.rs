//! Gradient descent.

use super::accelerate;
use crate::optim::{Optimizer, Parameter, Rule, Step, share};
use crate::{Tensor, Tree};

/// The rule of [`Sgd`](crate::optim::Sgd).
#[derive(Clone, Debug, PartialEq)]
pub struct Sgd {
    momentum: f64,
    nesterov: bool,
}

/// The decaying sum of the gradients, if there is momentum.
#[derive(Clone, Debug, Tree)]
pub struct Velocity {
    velocity: Option<Tensor>,
}

impl Rule for Sgd {
    type State = Velocity;
    const ELEMENTWISE: bool = true;

    fn state(&self, parameter: &Parameter) -> Velocity {
        Velocity { velocity: (self.momentum > 0.0).then(|| parameter.zeros()) }
    }

    fn descent(&self, Velocity { velocity }: &mut Velocity, step: &Step<'_>) -> Tensor {
        let Some(velocity) = velocity else { return step.rate * step.gradient };
        *velocity = accelerate(self.momentum, velocity, step.gradient);
        step.rate * if self.nesterov { accelerate(self.momentum, velocity, step.gradient) } else { velocity.clone() }
    }
}

impl Optimizer<Sgd> {
    /// SGD for `model`, without momentum.
    #[track_caller]
    pub fn new(model: &impl Tree, rate: f64) -> Self {
        Optimizer::with_rule(model, rate, Sgd { momentum: 0.0, nesterov: false })
    }

    /// Sets how much of its velocity each step keeps.
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        let momentum = share("momentum", momentum);
        self.configured(|rule| rule.momentum = momentum)
    }

    /// Makes the momentum Nesterov's, which looks one step ahead.
    pub fn nesterov(self) -> Self {
        self.configured(|rule| rule.nesterov = true)
    }
}
