//! RMSProp.

use super::{accelerate, blend};
use crate::optim::{Optimizer, Parameter, Rule, Step, magnitude, share};
use crate::{Tensor, Tree};

/// The rule of [`RmsProp`](crate::optim::RmsProp).
#[derive(Clone, Debug, PartialEq)]
pub struct RmsProp {
    smoothing: f64,
    epsilon: f64,
    momentum: f64,
    centered: bool,
}

/// The running mean of a gradient's square, and what centring and momentum need.
#[derive(Clone, Debug, Tree)]
pub struct Averages {
    square: Tensor,
    mean: Option<Tensor>,
    velocity: Option<Tensor>,
}

impl Rule for RmsProp {
    type State = Averages;
    const ELEMENTWISE: bool = true;

    fn state(&self, parameter: &Parameter) -> Averages {
        let zeros = || parameter.zeros();
        Averages { square: zeros(), mean: self.centered.then(zeros), velocity: (self.momentum > 0.0).then(zeros) }
    }

    fn descent(&self, Averages { square, mean, velocity }: &mut Averages, step: &Step<'_>) -> Tensor {
        *square = blend(self.smoothing, square, &step.gradient.square());
        let mut spread = square.clone();
        if let Some(mean) = mean {
            *mean = blend(self.smoothing, mean, step.gradient);
            // Rounding can take the variance of a steady gradient below zero.
            spread = (spread - mean.square()).relu();
        }
        let mut direction = step.gradient / (spread.sqrt() + self.epsilon);
        if let Some(velocity) = velocity {
            *velocity = accelerate(self.momentum, velocity, &direction);
            direction = velocity.clone();
        }
        step.rate * direction
    }
}

impl Optimizer<RmsProp> {
    /// RMSProp for `model`, with a smoothing of 0.99, an epsilon of 1e-8 and no momentum.
    #[track_caller]
    pub fn new(model: &impl Tree, rate: f64) -> Self {
        Optimizer::with_rule(model, rate, RmsProp { smoothing: 0.99, epsilon: 1e-8, momentum: 0.0, centered: false })
    }

    /// Sets how much of the running means each step keeps. PyTorch calls it `alpha`.
    #[track_caller]
    pub fn smoothing(self, smoothing: f64) -> Self {
        let smoothing = share("smoothing", smoothing);
        self.configured(|rule| rule.smoothing = smoothing)
    }

    /// Sets what is added to the root mean square before dividing by it.
    #[track_caller]
    pub fn epsilon(self, epsilon: f64) -> Self {
        let epsilon = magnitude("epsilon", epsilon);
        self.configured(|rule| rule.epsilon = epsilon)
    }

    /// Sets how much of its velocity each step keeps.
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        let momentum = share("momentum", momentum);
        self.configured(|rule| rule.momentum = momentum)
    }

    /// Divides by the gradient's standard deviation rather than its root mean square.
    pub fn centered(self) -> Self {
        self.configured(|rule| rule.centered = true)
    }
}
