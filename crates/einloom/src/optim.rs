//! Optimisers. Each is a [`Tree`], so it can be saved, and updated in place by [`jit_mut`](crate::jit_mut).

use crate::error::require;
use crate::tree::trained;
use crate::{DType, Tensor, Tree};

/// The Adam optimiser of Kingma and Ba, with bias correction. Its moments are at least `f32`, whatever the model's.
#[derive(Clone, Debug, Tree)]
pub struct Adam {
    #[tree(state)]
    rate: Tensor,
    #[tree(state)]
    steps: Tensor,
    /// One for each trained leaf of the model, in order.
    #[tree(state)]
    moments: Vec<Moments>,
    #[tree(static)]
    betas: (f64, f64),
    #[tree(static)]
    epsilon: f64,
}

/// The running means of a gradient and of its square.
#[derive(Clone, Debug, Tree)]
struct Moments {
    mean: Tensor,
    square: Tensor,
}

impl Adam {
    /// An optimiser for `model`, with betas of 0.9 and 0.999, and an epsilon of 1e-8.
    pub fn new(model: &impl Tree, rate: f64) -> Adam {
        let zeros = |leaf: &Tensor| Tensor::zeros(leaf.shape(), leaf.dtype().accumulator());
        let parameters = model.leaves().into_iter().zip(trained(model)).filter(|&(_, trained)| trained);
        let moments = parameters.map(|(leaf, _)| Moments { mean: zeros(leaf), square: zeros(leaf) }).collect();
        Adam {
            rate: Tensor::scalar(rate as f32),
            steps: Tensor::scalar(0),
            moments,
            betas: (0.9, 0.999),
            epsilon: 1e-8,
        }
    }

    /// Sets how much of the gradient's running mean, and of its square's, each step keeps.
    #[track_caller]
    pub fn betas(self, mean: f64, square: f64) -> Adam {
        let valid = [mean, square].iter().all(|beta| (0.0..1.0).contains(beta));
        require!("Adam", valid, "the betas must be at least 0 and below 1, not {mean} and {square}");
        Adam { betas: (mean, square), ..self }
    }

    /// Sets what is added to the root mean square before dividing by it.
    pub fn epsilon(self, epsilon: f64) -> Adam {
        Adam { epsilon, ..self }
    }

    /// Changes the learning rate, which compiles nothing again.
    pub fn set_rate(&mut self, rate: f64) {
        self.rate = Tensor::scalar(rate as f32);
    }

    /// The number of updates so far, as an `i32` scalar.
    pub fn steps(&self) -> &Tensor {
        &self.steps
    }

    /// Moves each trained leaf of `model` one step against its gradient.
    #[track_caller]
    pub fn update<M: Tree>(&mut self, model: &mut M, gradients: &M) {
        let (trained, mut leaves) = (trained(model), Vec::new());
        model.for_each_mut(&mut |leaf| leaves.push(leaf));
        self.update_leaves(leaves, &gradients.leaves(), &trained);
    }

    #[track_caller]
    fn update_leaves(&mut self, leaves: Vec<&mut Tensor>, gradients: &[&Tensor], trained: &[bool]) {
        require!("Adam", leaves.len() == gradients.len(), "{} leaves have {} gradients", leaves.len(), gradients.len());
        let pairs = leaves.into_iter().zip(gradients).zip(trained).filter(|(_, trained)| **trained);
        let pairs = Vec::from_iter(pairs.map(|(pair, _)| pair));
        let count = self.moments.len();
        require!("Adam", pairs.len() == count, "it was made for {count} trained leaves, not {}", pairs.len());
        for ((leaf, gradient), Moments { mean, .. }) in pairs.iter().zip(&self.moments) {
            let (made_for, leaf, gradient) = (mean.shape(), leaf.shape(), gradient.shape());
            let fits = leaf == made_for && gradient == made_for;
            require!("Adam", fits, "it was made for a leaf of {made_for}, not of {leaf} with a gradient of {gradient}");
        }

        self.steps += 1;
        let (keep_mean, keep_square) = self.betas;
        // `1 - beta^steps`, in a form that does not cancel for a beta near one.
        let correction = |beta: f64| -(self.steps.cast(DType::F32) * beta.ln()).expm1();
        let (step_size, root_scale) = (&self.rate / correction(keep_mean), correction(keep_square).rsqrt());
        for ((leaf, gradient), Moments { mean, square }) in pairs.into_iter().zip(&mut self.moments) {
            let gradient = gradient.cast(mean.dtype());
            *mean = flushed(keep_mean * &*mean + (1.0 - keep_mean) * &gradient);
            *square = keep_square * &*square + (1.0 - keep_square) * gradient.square();
            *leaf = (&*leaf - &step_size * &*mean / (square.sqrt() * &root_scale + self.epsilon)).cast(leaf.dtype());
        }
    }
}

/// Drops a running mean that is too small to move a weight. A dead unit's would otherwise decay into the subnormal
/// numbers and stay there, and processors are slow on those.
fn flushed(mean: Tensor) -> Tensor {
    let negligible = if mean.dtype() == DType::F64 { 1e-290 } else { 1e-30 };
    mean.abs().lt(negligible).select(0.0, &mean)
}
