//! The settings of the transformer within ViT, DINOv2 and either tower of CLIP.

use einloom::nn::Activation;

use crate::Result;
use crate::source::Config;
use crate::transformer::{Biases, Names, Placement, Settings};

/// Those of a stack with these `names`, which has positions for so many steps.
pub fn read(config: &Config, names: Names, context: usize) -> Result<Settings> {
    config.require("is_causal", false)?;
    Ok(Settings {
        names,
        layers: config.size("num_hidden_layers")?,
        width: config.size("hidden_size")?,
        hidden: config.size("intermediate_size")?,
        heads: config.size("num_attention_heads")?,
        head_features: config.quotient("hidden_size", "num_attention_heads")?,
        scale: None,
        activation: config.activation("hidden_act", Activation::Gelu)?,
        placement: Placement::Before,
        biases: if config.or("qkv_bias", true)? { Biases::All } else { Biases::AllButHeads },
        epsilon: config.positive("layer_norm_eps")?.unwrap_or(1e-12),
        context,
        first_position: 0,
        buckets: None,
    })
}
