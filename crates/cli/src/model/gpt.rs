//! A small decoder-only transformer.

use einloom::nn::{
    Activation, AttentionOptions, FeedForward, Heads, Init, MultiHeadAttention, Rotary, TransformerBlock,
};
use einloom::prelude::*;

const BLOCKS: u32 = 4;
const FEATURES: usize = 128;
const HEADS: usize = 4;

/// A model of each token, given those before it.
#[derive(Clone, Tree)]
pub struct Gpt {
    embedding: Embedding,
    blocks: Vec<TransformerBlock>,
    norm: LayerNorm,
    output: Linear,
}

impl Gpt {
    pub fn new(key: &Key, vocabulary: usize) -> Gpt {
        // The layers' own weights are all drawn again below, so they may share a key.
        let block = |_| {
            let attention = MultiHeadAttention::new(key, FEATURES, Heads::new(HEADS)).without_bias();
            let feed_forward = FeedForward::new(key, FEATURES, 4 * FEATURES, Activation::Gelu).without_bias();
            TransformerBlock::new(attention.rotary(Rotary::new(10_000.0)), feed_forward, LayerNorm::new(FEATURES))
        };
        let gpt = Gpt {
            embedding: Embedding::new(key, vocabulary, FEATURES),
            blocks: (0..BLOCKS).map(block).collect(),
            norm: LayerNorm::new(FEATURES),
            output: Linear::new(key, FEATURES, vocabulary).without_bias(),
        };
        Init::Normal(0.02).apply(key, &gpt)
    }

    /// From tokens of `(batch, steps)` to the logits of the token after each.
    pub fn forward(&self, tokens: &Tensor, mode: &mut Mode) -> Tensor {
        let causal = AttentionOptions::new().causal();
        let x = self.blocks.iter().fold(self.embedding.forward(tokens), |x, block| block.forward(&x, &causal, mode));
        self.output.forward(&self.norm.forward(&x))
    }
}
