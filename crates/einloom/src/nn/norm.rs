//! Normalisation layers. They work on 16-bit floats in `f32`, and give their input's dtype.

use super::{INFER, Mode, check_features, deferred, per_channel};
use crate::distributed::Shard;
use crate::error::require;
use crate::{DType, Tensor, Tree, keep};

const EPSILON: f64 = 1e-5;

/// Gives each row a mean of zero and a variance of one, and then a learned scale and bias.
#[derive(Clone, Debug, Tree)]
pub struct LayerNorm {
    weight: Tensor,
    bias: Option<Tensor>,
    #[tree(static)]
    epsilon: f64,
}

impl LayerNorm {
    /// A layer for a last axis of so many `features`, which may be [`INFER`].
    #[track_caller]
    pub fn new(features: usize) -> LayerNorm {
        if features == INFER {
            return deferred(|[features]| LayerNorm::new(features));
        }
        let weight = Tensor::ones([features], DType::F32);
        LayerNorm { bias: Some(weight.zeros_like()), weight, epsilon: EPSILON }
    }

    /// Sets what is added to the variance, which is 1e-5 at first.
    #[track_caller]
    pub fn epsilon(self, epsilon: f64) -> LayerNorm {
        LayerNorm { epsilon: checked_epsilon("LayerNorm", epsilon), ..self }
    }

    /// This layer without its bias.
    pub fn without_bias(self) -> LayerNorm {
        LayerNorm { bias: None, ..self }
    }

    /// From `(..., features)` to the same.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.weight.pair("LayerNorm", 0, x, -1);
        check_features("LayerNorm", x, self.weight.numel());
        let (x, dtype) = x.widened();
        let scaled = standardized(&x, &[-1], self.epsilon) * &self.weight;
        self.bias.iter().fold(scaled, |scaled, bias| scaled + bias).cast(dtype)
    }
}

/// Gives each row a mean square of one, and then a learned scale.
#[derive(Clone, Debug, Tree)]
pub struct RmsNorm {
    weight: Tensor,
    #[tree(static)]
    epsilon: f64,
}

impl RmsNorm {
    /// A layer for a last axis of so many `features`, which may be [`INFER`].
    #[track_caller]
    pub fn new(features: usize) -> RmsNorm {
        if features == INFER {
            return deferred(|[features]| RmsNorm::new(features));
        }
        RmsNorm { weight: Tensor::ones([features], DType::F32), epsilon: f32::EPSILON.into() }
    }

    /// Sets what is added to the mean square, which is `f32::EPSILON` at first.
    #[track_caller]
    pub fn epsilon(self, epsilon: f64) -> RmsNorm {
        RmsNorm { epsilon: checked_epsilon("RmsNorm", epsilon), ..self }
    }

    /// From `(..., features)` to the same.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.weight.pair("RmsNorm", 0, x, -1);
        check_features("RmsNorm", x, self.weight.numel());
        let (x, dtype) = x.widened();
        (&x * (x.square().mean(keep(-1)) + self.epsilon).rsqrt() * &self.weight).cast(dtype)
    }
}

/// Gives each group of each example's channels a mean of zero and a variance of one, and then each channel a learned
/// scale and bias. With a group for each channel, it is instance norm.
#[derive(Clone, Debug, Tree)]
pub struct GroupNorm {
    weight: Tensor,
    bias: Tensor,
    #[tree(static)]
    groups: usize,
    #[tree(static)]
    epsilon: f64,
}

impl GroupNorm {
    /// A layer that cuts `channels`, which may be [`INFER`], into equal runs.
    #[track_caller]
    pub fn new(groups: usize, channels: usize) -> GroupNorm {
        if channels == INFER {
            return deferred(move |[each]| GroupNorm::new(groups, each * groups));
        }
        let divides = groups > 0 && channels.is_multiple_of(groups);
        require!("GroupNorm", divides, "{channels} channels do not make {groups} groups");
        let weight = Tensor::ones([channels], DType::F32);
        GroupNorm { bias: weight.zeros_like(), weight, groups, epsilon: EPSILON }
    }

    /// Sets what is added to the variance, which is 1e-5 at first.
    #[track_caller]
    pub fn epsilon(self, epsilon: f64) -> GroupNorm {
        GroupNorm { epsilon: checked_epsilon("GroupNorm", epsilon), ..self }
    }

    /// From `(batch, channels, spatial...)` to the same.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        check_channels("GroupNorm", x, &self.weight);
        let (x, dtype) = x.widened();
        let grouped = x.reshape([&[x.size(0), self.groups, x.size(1) / self.groups], &x.shape()[2..]].concat());
        let standard = standardized(&grouped, &Vec::from_iter(2..grouped.rank() as isize), self.epsilon);
        (standard.reshape(x.shape()) * per_channel(&self.weight, &x) + per_channel(&self.bias, &x)).cast(dtype)
    }
}

/// Gives each channel a mean of zero and a variance of one, and then a learned scale and bias.
///
/// Training uses the statistics of the batch, and gathers them. Evaluation uses what was gathered. So differentiate
/// with [`value_and_grad_mut`](crate::value_and_grad_mut), which writes the layer back.
///
/// ```
/// # use einloom::prelude::*;
/// let (mut norm, x) = (BatchNorm::new(1), Tensor::from([[9.0f32], [11.0]]));
/// let loss = |norm: &mut BatchNorm| norm.forward(&x, &Mode::train(&Key::new(0))).sum(..);
/// let (_, gradients) = value_and_grad_mut(loss)(&mut norm);
/// assert_eq!(norm.running_mean().to_vec::<f32>()?, [1.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct BatchNorm {
    weight: Tensor,
    bias: Tensor,
    #[tree(state)]
    running_mean: Tensor,
    #[tree(state)]
    running_var: Tensor,
    #[tree(state)]
    num_batches_tracked: Tensor,
    #[tree(static)]
    momentum: f64,
    #[tree(static)]
    epsilon: f64,
}

impl BatchNorm {
    /// A layer for so many `channels`, which may be [`INFER`].
    #[track_caller]
    pub fn new(channels: usize) -> BatchNorm {
        if channels == INFER {
            return deferred(|[channels]| BatchNorm::new(channels));
        }
        let ones = Tensor::ones([channels], DType::F32);
        BatchNorm {
            weight: ones.ones_like(),
            bias: ones.zeros_like(),
            running_mean: ones.zeros_like(),
            running_var: ones,
            num_batches_tracked: Tensor::scalar(0_i64),
            momentum: 0.1,
            epsilon: EPSILON,
        }
    }

    /// Sets each batch's share in the running statistics, which is 0.1 at first.
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> BatchNorm {
        require!("BatchNorm", (0.0..=1.0).contains(&momentum), "the momentum must be from 0 to 1, not {momentum}");
        BatchNorm { momentum, ..self }
    }

    /// Sets what is added to the variance, which is 1e-5 at first.
    #[track_caller]
    pub fn epsilon(self, epsilon: f64) -> BatchNorm {
        BatchNorm { epsilon: checked_epsilon("BatchNorm", epsilon), ..self }
    }

    /// The running mean of each channel.
    pub fn running_mean(&self) -> &Tensor {
        &self.running_mean
    }

    /// The running mean of each channel's unbiased variance.
    pub fn running_var(&self) -> &Tensor {
        &self.running_var
    }

    /// From `(batch, channels, spatial...)` to the same. Only training changes the layer.
    #[track_caller]
    pub fn forward(&mut self, x: &Tensor, mode: &Mode) -> Tensor {
        check_channels("BatchNorm", x, &self.weight);
        let (x, dtype) = x.widened();
        let [weight, bias, mean, variance] =
            [&self.weight, &self.bias, &self.running_mean, &self.running_var].map(|v| per_channel(&v.widened().0, &x));
        let (centred, variance) =
            if mode.is_training() { self.observe(&x, mode.shard()) } else { (&x - mean, variance) };
        (centred * (weight * (variance + self.epsilon).rsqrt()) + bias).cast(dtype)
    }

    /// Gathers the statistics of `x`, and gives its distances from its mean, and its variance.
    #[track_caller]
    fn observe(&mut self, x: &Tensor, shard: Option<&Shard>) -> (Tensor, Tensor) {
        let rows = if let Some(shard) = shard { shard.span("BatchNorm", x).1 } else { x.size(0) };
        let count = rows * x.shape()[2..].iter().product::<usize>();
        require!("BatchNorm", count > 1, "training needs more than one value for each channel, not {}", x.shape());
        let axes = Vec::from_iter((0..x.rank() as isize).filter(|&axis| axis != 1));
        let Moments { centred, mean, variance } = Moments::of(x, &axes, shard);
        let unbiased = &variance * (count as f64 / (count - 1) as f64);
        for (running, seen) in [(&mut self.running_mean, mean), (&mut self.running_var, unbiased)] {
            let blend = running.widened().0 * (1.0 - self.momentum) + seen.flatten(0).detach() * self.momentum;
            *running = blend.cast(running.dtype());
        }
        self.num_batches_tracked += 1;
        (centred, variance)
    }
}

/// A tensor less its mean, and the statistics, which broadcast against it.
struct Moments {
    centred: Tensor,
    mean: Tensor,
    variance: Tensor,
}

impl Moments {
    /// Takes both moments about a constant, for which the mean as first computed is the most accurate. Neither then
    /// depends on the other, so all the sums of the backward pass can be taken in one sweep.
    fn of(x: &Tensor, axes: &[isize], shard: Option<&Shard>) -> Moments {
        let shift = shard.iter().fold(x.detach().mean(keep(axes)), |own, shard| shard.mean(&own));
        let shifted = x - &shift;
        let own = (shifted.mean(keep(axes)), shifted.square().mean(keep(axes)));
        let (rest, square) = shard.iter().fold(own, |own, shard| shard.mean(&own));
        let variance = (square - rest.square()).abs();
        Moments { centred: shifted - &rest, mean: shift + rest, variance }
    }
}

fn standardized(x: &Tensor, axes: &[isize], epsilon: f64) -> Tensor {
    let Moments { centred, variance, .. } = Moments::of(x, axes, None);
    centred * (variance + epsilon).rsqrt()
}

#[track_caller]
fn checked_epsilon(layer: &str, epsilon: f64) -> f64 {
    require!(layer, epsilon >= 0.0, "epsilon must be at least 0, not {epsilon}");
    epsilon
}

#[track_caller]
fn check_channels(layer: &str, x: &Tensor, weight: &Tensor) {
    weight.pair(layer, 0, x, 1);
    let channels = weight.numel();
    let fits = x.shape().get(1) == Some(&channels);
    require!(layer, fits, "the input must be (batch, {channels}, spatial...), not {}", x.shape());
}
