//! The block that transformers stack.

use super::{AttentionOptions, Dropout, FeedForward, KvCache, LayerNorm, Mode, MultiHeadAttention, RmsNorm};
use crate::{Tensor, Tree};

/// Either of the norms that a [`TransformerBlock`] takes.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub enum Norm {
    /// As in GPT-2 and BERT.
    Layer(LayerNorm),
    /// As in Llama.
    Rms(RmsNorm),
}

impl Norm {
    /// From `(..., features)` to the same.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        match self {
            Norm::Layer(norm) => norm.forward(x),
            Norm::Rms(norm) => norm.forward(x),
        }
    }
}

impl From<LayerNorm> for Norm {
    fn from(norm: LayerNorm) -> Norm {
        Norm::Layer(norm)
    }
}

impl From<RmsNorm> for Norm {
    fn from(norm: RmsNorm) -> Norm {
        Norm::Rms(norm)
    }
}

/// Self-attention and then a feed-forward layer, each with a norm and a residual connection.
///
/// Its paths are those of a Llama layer in Hugging Face's `transformers`, which this one is:
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::*;
///
/// let [first, second] = Key::new(0).split();
/// let block = TransformerBlock::new(
///     MultiHeadAttention::new(&first, 32, Heads::new(4).shared(2)).without_bias().rotary(Rotary::new(10_000.0)),
///     FeedForward::gated(&second, 32, 96, Activation::Silu).without_bias(),
///     RmsNorm::new(32).epsilon(1e-6),
/// );
/// let x = Tensor::zeros([8, 10, 32], DType::F32);
/// assert!(block.forward(&x, &AttentionOptions::new().causal(), &mut Mode::eval()).has_same_shape(&x));
/// ```
#[derive(Clone, Debug, Tree)]
pub struct TransformerBlock {
    #[tree(rename = "input_layernorm")]
    attention_norm: Norm,
    #[tree(rename = "self_attn")]
    attention: MultiHeadAttention,
    #[tree(rename = "post_attention_layernorm")]
    feed_forward_norm: Norm,
    #[tree(rename = "mlp")]
    feed_forward: FeedForward,
    dropout: Dropout,
    #[tree(static)]
    post_norm: bool,
}

impl TransformerBlock {
    /// A block in which each half computes `x + layer(norm(x))`, with a copy of `norm` of its own.
    pub fn new(attention: MultiHeadAttention, feed_forward: FeedForward, norm: impl Into<Norm>) -> TransformerBlock {
        let norm = norm.into();
        TransformerBlock {
            attention_norm: norm.clone(),
            attention,
            feed_forward_norm: norm,
            feed_forward,
            dropout: Dropout::new(0.0),
            post_norm: false,
        }
    }

    /// Makes each half compute `norm(x + layer(x))`, as the first transformer and BERT do.
    pub fn post_norm(self) -> TransformerBlock {
        TransformerBlock { post_norm: true, ..self }
    }

    /// Applies [`Dropout`] at this rate to each layer's output, before it is added.
    #[track_caller]
    pub fn dropout(self, rate: f64) -> TransformerBlock {
        TransformerBlock { dropout: Dropout::new(rate), ..self }
    }

    /// From `(..., steps, features)` to the same. The `options` are as in [`MultiHeadAttention::forward`].
    #[track_caller]
    pub fn forward(&self, x: &Tensor, options: &AttentionOptions, mode: &mut Mode) -> Tensor {
        self.around(x, &self.attention.forward(&self.before(&self.attention_norm, x), options), mode)
    }

    /// As [`MultiHeadAttention::cache`].
    #[track_caller]
    pub fn cache(&self, batch: usize, capacity: usize) -> KvCache {
        self.attention.cache(batch, capacity)
    }

    /// As [`forward`](Self::forward) in evaluation, for the next steps of the sequences in `cache`.
    #[track_caller]
    pub fn forward_cached(&self, x: &Tensor, cache: &mut KvCache, options: &AttentionOptions) -> Tensor {
        let attended = self.attention.forward_cached(&self.before(&self.attention_norm, x), cache, options);
        self.around(x, &attended, &mut Mode::eval())
    }

    /// The rest of the block, once its attention has given `attended`.
    #[track_caller]
    fn around(&self, x: &Tensor, attended: &Tensor, mode: &mut Mode) -> Tensor {
        let x = self.after(&self.attention_norm, x + self.dropout.forward(attended, mode));
        let fed = self.feed_forward.forward(&self.before(&self.feed_forward_norm, &x));
        self.after(&self.feed_forward_norm, x + self.dropout.forward(&fed, mode))
    }

    #[track_caller]
    fn before(&self, norm: &Norm, x: &Tensor) -> Tensor {
        if self.post_norm { x.clone() } else { norm.forward(x) }
    }

    #[track_caller]
    fn after(&self, norm: &Norm, x: Tensor) -> Tensor {
        if self.post_norm { norm.forward(&x) } else { x }
    }
}
