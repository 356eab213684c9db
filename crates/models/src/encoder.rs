//! What BERT and ViT share: their settings, and attention in which a position sees both ways.

use einloom::nn::{Activation, AttentionOptions, attention};
use einloom::prelude::*;

use crate::source::{Config, Scope};
use crate::{Result, heads};

/// The sizes of an encoder.
pub struct Settings {
    pub layers: usize,
    pub width: usize,
    pub hidden: usize,
    pub activation: Activation,
    pub epsilon: f64,
    head_features: usize,
    bias: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        config.require("is_causal", false)?;
        Ok(Settings {
            layers: config.size("num_hidden_layers")?,
            width: config.size("hidden_size")?,
            hidden: config.size("intermediate_size")?,
            activation: config.activation("hidden_act", Activation::Gelu)?,
            epsilon: config.positive("layer_norm_eps")?.unwrap_or(1e-12),
            head_features: config.quotient("hidden_size", "num_attention_heads")?,
            bias: config.or("qkv_bias", true)?,
        })
    }
}

/// Attention in several heads, up to its last projection.
#[derive(Clone, Debug, Tree)]
pub struct SelfAttention {
    query: Linear,
    key: Linear,
    value: Linear,
    #[tree(static)]
    head_features: usize,
}

impl SelfAttention {
    pub fn load(weights: &Scope<'_>, &Settings { width, head_features, bias, .. }: &Settings) -> Result<SelfAttention> {
        let linear = |name| weights.linear(name, [width, width], bias);
        Ok(SelfAttention { query: linear("query")?, key: linear("key")?, value: linear("value")?, head_features })
    }

    pub fn forward(&self, x: &Tensor, options: &AttentionOptions) -> Tensor {
        let project = |linear: &Linear| heads::split(&linear.forward(x), self.head_features);
        heads::join(&attention(&project(&self.query), &project(&self.key), &project(&self.value), options))
    }
}
