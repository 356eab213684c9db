//! Muon: momentum whose singular values are all brought near one.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Adam, blend};
use crate::optim::{Decay, Optimizer, Parameter, Rule, Step, magnitude, share};
use crate::{Tensor, Tree};

/// About the root mean square of AdamW's steps at a rate of one. Matching it lets both rules share a rate.
const ADAM_RMS: f64 = 0.2;

/// The rule of [`Muon`](crate::optim::Muon).
#[derive(Clone, Debug, PartialEq)]
pub struct Muon {
    momentum: f64,
    adam: Adam<true>,
    /// The paths of the parameters that AdamW moves even if they are matrices.
    exempt: Arc<BTreeSet<String>>,
}

/// The running mean of a gradient, and where AdamW moves the parameter, that of its square.
#[derive(Clone, Debug, Tree)]
pub struct Moments {
    mean: Tensor,
    square: Option<Tensor>,
}

impl Rule for Muon {
    type State = Moments;
    const DECAY: Decay = Decay::Decoupled;

    fn state(&self, parameter: &Parameter) -> Moments {
        let by_adam = parameter.shape().rank() != 2 || self.exempt.contains(parameter.path());
        Moments { mean: parameter.zeros(), square: by_adam.then(|| parameter.zeros()) }
    }

    fn descent(&self, Moments { mean, square }: &mut Moments, step: &Step<'_>) -> Tensor {
        if let Some(square) = square {
            return self.adam.descent_from(mean, square, step);
        }
        *mean = blend(self.momentum, mean, step.gradient);
        let ahead = blend(self.momentum, mean, step.gradient);
        let (rows, columns) = (ahead.matrix_rows(), ahead.matrix_cols());
        let direction = if rows > columns { orthogonalized(&ahead.t()).t() } else { orthogonalized(&ahead) };
        ADAM_RMS * (rows.max(columns) as f64).sqrt() * step.rate * direction
    }
}

/// Jordan's Newton-Schulz iteration, which is cheapest for a wide matrix. It is steep at zero rather than convergent:
/// the singular values end between about 0.7 and 1.2.
fn orthogonalized(wide: &Tensor) -> Tensor {
    const QUINTIC: [f64; 3] = [3.4445, -4.775, 2.0315];
    const ITERATIONS: usize = 5;
    const LEAST_NORM: f64 = 1e-7;
    let [linear, cubic, quintic] = QUINTIC;
    (0..ITERATIONS).fold(wide / wide.norm(..).maximum(LEAST_NORM), |x, _| {
        let gram = x.matmul(&x.t());
        linear * &x + (cubic * &gram + quintic * gram.matmul(&gram)).matmul(&x)
    })
}

impl Optimizer<Muon> {
    /// Muon for `model`, with a Nesterov momentum of 0.95 and a decoupled weight decay of 0.1. Its steps are scaled to
    /// the size of AdamW's, so take the rate that suits AdamW.
    #[track_caller]
    pub fn new(model: &impl Tree, rate: f64) -> Self {
        let rule = Muon { momentum: 0.95, adam: Adam::USUAL, exempt: Arc::default() };
        Optimizer::with_rule(model, rate, rule).weight_decay(0.1)
    }

    /// Sets how much of a matrix's running mean each step keeps.
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        let momentum = share("momentum", momentum);
        self.configured(|rule| rule.momentum = momentum)
    }

    /// Leaves to AdamW the matrices that `mask` holds for. It does better on embeddings and output layers.
    pub fn adamw_where(self, mut mask: impl FnMut(&Parameter) -> bool) -> Self {
        let exempt = self.parameters().iter().filter(|parameter| mask(parameter));
        let exempt = Arc::new(exempt.map(|parameter| parameter.path().to_owned()).collect());
        self.configured(|rule| rule.exempt = exempt)
    }

    /// Sets AdamW's betas, which are 0.9 and 0.999 at first.
    #[track_caller]
    pub fn adamw_betas(self, mean: f64, square: f64) -> Self {
        let betas = (share("adamw_betas", mean), share("adamw_betas", square));
        self.configured(|rule| rule.adam.betas = betas)
    }

    /// Sets AdamW's epsilon, which is 1e-8 at first.
    #[track_caller]
    pub fn adamw_epsilon(self, epsilon: f64) -> Self {
        let epsilon = magnitude("adamw_epsilon", epsilon);
        self.configured(|rule| rule.adam.epsilon = epsilon)
    }
}
