//! BART (Lewis et al., 2019). Whisper has its names and most of its settings.

use einloom::nn::Activation;

use super::Design;
use crate::source::Config;
use crate::transformer::{Biases, LayerNames, Names, Placement, Settings};
use crate::{Result, decoder};

#[rustfmt::skip]
const OWN: [&str; 5] =
    ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj", "self_attn_layer_norm"];
#[rustfmt::skip]
const CROSS: [&str; 5] =
    ["encoder_attn.q_proj", "encoder_attn.k_proj", "encoder_attn.v_proj", "encoder_attn.out_proj", "encoder_attn_layer_norm"];

pub(super) fn read(config: &Config) -> Result<Design> {
    // Old files have these, to tell BART from its kin.
    for key in ["normalize_before", "add_final_layer_norm", "static_position_embeddings"] {
        config.require(key, false)?;
    }
    config.require("normalize_embedding", true)?;
    config.require("extra_pos_embeddings", 2)?;
    let (encoder, decoder) = stacks(config, ["max_position_embeddings"; 2])?;
    Ok(Design { prefix: "model.", encoder, decoder })
}

/// The encoder and the decoder, whose longest inputs stand under the keys in `contexts`.
pub fn stacks(config: &Config, contexts: [&str; 2]) -> Result<(Settings, decoder::Settings)> {
    let stack = |side: &str, context, cross| -> Result<Settings> {
        let heads = format!("{side}_attention_heads");
        Ok(Settings {
            names: Names {
                positions: Some("embed_positions"),
                relative: None,
                first_norm: Some("layernorm_embedding"),
                layers: "layers",
                last_norm: None,
                layer: LayerNames {
                    own: OWN,
                    cross,
                    mlp: ["fc1", "fc2", "final_layer_norm"],
                    gate: None,
                    scales: None,
                },
            },
            layers: config.size(&format!("{side}_layers"))?,
            width: config.size("d_model")?,
            hidden: config.size(&format!("{side}_ffn_dim"))?,
            heads: config.size(&heads)?,
            head_features: config.quotient("d_model", &heads)?,
            scale: None,
            activation: config.activation("activation_function", Activation::Gelu)?,
            placement: Placement::After,
            biases: Biases::All,
            epsilon: 1e-5,
            context: config.size(context)?,
            first_position: 2,
            buckets: None,
        })
    };
    config.require("tie_word_embeddings", true)?;
    let (encoder, stack) = (stack("encoder", contexts[0], None)?, stack("decoder", contexts[1], Some(CROSS))?);
    let input_scale = if config.or("scale_embedding", false)? { (stack.width as f64).sqrt() } else { 1.0 };
    let vocabulary = config.size("vocab_size")?;
    Ok((encoder, decoder::Settings { vocabulary, tied: true, input_scale, output_scale: 1.0, stack }))
}
