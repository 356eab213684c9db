//! The two layers of EfficientViT (Cai et al., 2023) that SANA's transformer and its autoencoder both have.

use einloom::prelude::*;

use crate::Result;
use crate::filters::Filters;
use crate::source::Scope;

/// Attention over `(..., steps, features)` whose weights are the products of rectified queries and keys, so that its
/// cost is linear in the steps. Positions `turn` those in the weights but not in their sum, which must stay positive.
pub fn linear_attention([q, k, v]: [Tensor; 3], turn: impl Fn(&Tensor) -> Tensor) -> Tensor {
    let (q, k) = (q.relu(), k.relu());
    turn(&q).matmul(&turn(&k).t().matmul(&v)) / ((&q * k.sum(keep(-2))).sum(keep(-1)) + 1e-15)
}

/// A gated feed-forward layer whose hidden features see their neighbours.
#[derive(Clone, Debug, Tree)]
pub struct MixFeedForward {
    conv_inverted: Conv,
    conv_depth: Conv,
    conv_point: Conv,
}

impl MixFeedForward {
    /// From `(batch, channels, height, width)` to the same.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let [values, gates] = self.conv_depth.forward(&self.conv_inverted.forward(x).silu()).chunk(1);
        self.conv_point.forward(&(values * gates.silu()))
    }

    pub fn load(weights: &Scope<'_>, width: usize, hidden: usize) -> Result<MixFeedForward> {
        Ok(MixFeedForward {
            conv_inverted: Filters::square([width, 2 * hidden], 1).load(weights, "conv_inverted")?,
            conv_depth: Filters::square([2 * hidden; 2], 3).groups(2 * hidden).load(weights, "conv_depth")?,
            conv_point: Filters::square([hidden, width], 1).without_bias().load(weights, "conv_point")?,
        })
    }
}
