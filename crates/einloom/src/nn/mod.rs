//! Layers and losses. Weights have PyTorch's names, layouts and initial distributions, and start as `f32`.
//!
//! A layer is a plain [`Tree`](crate::Tree) with a `forward` method. Activations and pooling hold no weights, so they
//! are ops: [`Tensor::relu`], [`Tensor::max_pool`] and the like.
//!
//! The size of any layer's input may be [`INFER`], for [`infer`] to decide.

mod activation;
mod attention;
mod conv;
mod ctc;
mod dropout;
mod embedding;
mod experts;
mod feed_forward;
mod init;
mod linear;
mod linear_recurrence;
mod lora;
mod loss;
mod matrix;
mod mode;
mod multi_head;
mod narrow;
mod norm;
mod packed;
mod recurrent;
mod rotary;
mod sizes;
mod summary;
mod transformer;

pub use activation::Activation;
pub use attention::{AttentionOptions, KvCache, NativeSparse, attention, ring_attention};
pub use conv::{Conv, ConvTranspose};
pub use ctc::Ctc;
pub use dropout::Dropout;
pub use embedding::Embedding;
pub use experts::{Experts, GroupedLinear};
pub use feed_forward::FeedForward;
pub use init::Init;
pub use linear::Linear;
pub use linear_recurrence::{gated_delta_rule, gated_linear_attention, rwkv7, selective_scan};
pub use lora::Lora;
pub use loss::{Loss, cross_entropy};
pub use mode::Mode;
pub use multi_head::{Heads, MultiHeadAttention};
pub use narrow::{NarrowFormat, Narrowed, narrow_matmul};
pub use norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub(crate) use packed::fit_saved;
pub use packed::{Quantized, WeightFormat, pack};
pub use recurrent::{Cell, Recurrent, RecurrentOptions, RecurrentState};
pub use rotary::Rotary;
pub use sizes::{INFER, deferred, infer, parameter};
pub use summary::{Summary, summary};
pub use transformer::{Norm, TransformerBlock};

use crate::error::require;
use crate::ops::trailed;
use crate::{DType, Tensor};

/// A vector with a value for each channel, shaped to broadcast against `x`, of `(batch, channels, spatial...)`.
fn per_channel(vector: &Tensor, x: &Tensor) -> Tensor {
    trailed(vector, x.rank() - 1)
}

/// `x` with zeros at the end of an axis, up to a multiple of `step`.
fn padded(x: &Tensor, axis: usize, step: usize) -> Tensor {
    let (mut widths, extent) = (vec![(0, 0); x.rank()], x.shape()[axis]);
    widths[axis].1 = extent.next_multiple_of(step) - extent;
    x.pad(&widths, 0)
}

/// For each of so many things, the run that it lies in, given where the runs end. Past the last end, that is their number.
fn runs(ends: &Tensor, things: usize) -> Tensor {
    Tensor::arange(things, DType::I32).unsqueeze(1).ge(ends).sum(1)
}

#[track_caller]
fn check_features(layer: &str, x: &Tensor, features: usize) {
    require!(layer, x.shape().last() == Some(&features), "the input must be (..., {features}), not {}", x.shape());
}

#[track_caller]
fn check_bias(layer: &str, bias: Option<&Tensor>, outputs: usize) {
    if let Some(bias) = bias {
        require!(layer, bias.has_shape([outputs]), "{outputs} outputs do not match a bias of {}", bias.shape());
    }
}
