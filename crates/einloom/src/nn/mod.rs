//! Layers and losses. Weights have PyTorch's names, layouts and initial distributions.
//!
//! Activations and pooling hold no weights, so they are ops: [`Tensor::relu`], [`Tensor::max_pool`] and the like.

mod attention;
mod conv;
mod linear;
mod loss;

pub use attention::{AttentionOptions, attention};
pub use conv::Conv2d;
pub use linear::Linear;
pub use loss::cross_entropy;

use crate::error::require;
use crate::{DType, Key, Tensor};

/// A weight of `(outputs, inputs...)` and a bias of `(outputs)`, uniform within `±1 / sqrt(inputs)`.
#[track_caller]
fn initial_weights(key: &Key, outputs: usize, inputs: &[usize]) -> (Tensor, Tensor) {
    let bound = inputs.iter().map(|&extent| extent as f64).product::<f64>().max(1.0).sqrt().recip();
    let [for_weight, for_bias] = key.split();
    let [weight, bias] =
        [for_weight.uniform([&[outputs], inputs].concat(), DType::F32), for_bias.uniform([outputs], DType::F32)]
            .map(|unit| unit * (2.0 * bound) - bound);
    (weight, bias)
}

#[track_caller]
fn check_weights(layer: &str, rank: usize, weight: &Tensor, bias: Option<&Tensor>) {
    require!(layer, weight.rank() == rank, "the weight must have rank {rank}, not be {}", weight.shape());
    if let Some(bias) = bias {
        let fits = bias.has_shape([weight.size(0)]);
        require!(
            layer,
            fits,
            "a bias of {} does not match the outputs of a weight of {}",
            bias.shape(),
            weight.shape()
        );
    }
}
