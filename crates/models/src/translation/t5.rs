//! T5 (Raffel et al., 2020), and its later form with gates, which Flan-T5 has.

use einloom::nn::Activation;

use super::Design;
use crate::source::Config;
use crate::transformer::{Biases, Buckets, LayerNames, Names, Placement, Reach, Settings};
use crate::{Result, decoder};

/// Relative positions set no limit of their own.
const CONTEXT: usize = 1 << 14;

pub(super) fn read(config: &Config) -> Result<Design> {
    let (gated, activation) = match config.or("feed_forward_proj", "relu".to_owned())?.as_str() {
        "relu" => (false, Activation::Relu),
        "gelu" => (false, Activation::Gelu),
        "gated-relu" => (true, Activation::Relu),
        "gated-gelu" => (true, Activation::GeluTanh),
        "gated-silu" => (true, Activation::Silu),
        _ => return Err(config.unsupported("feed_forward_proj", "relu, gelu, gated-relu, gated-gelu or gated-silu")),
    };
    let gated = config.or("is_gated_act", gated)?;
    let encoder = Settings {
        names: names(Reach::BothWays, gated),
        layers: config.size("num_layers")?,
        width: config.size("d_model")?,
        hidden: config.size("d_ff")?,
        heads: config.size("num_heads")?,
        head_features: config.size("d_kv")?,
        scale: Some(1.0),
        activation: config.activation("dense_act_fn", activation)?,
        placement: Placement::Before,
        biases: Biases::None,
        epsilon: config.positive("layer_norm_epsilon")?.unwrap_or(1e-6),
        context: CONTEXT,
        first_position: 0,
        buckets: Some(Buckets::read(config, Reach::BothWays)?),
    };
    let stack = Settings {
        names: names(Reach::Backwards, gated),
        layers: config.optional_size("num_decoder_layers")?.unwrap_or(encoder.layers),
        buckets: Some(Buckets::read(config, Reach::Backwards)?),
        ..encoder
    };
    let tied = config.or("tie_word_embeddings", true)?;
    let output_scale =
        if config.or("scale_decoder_outputs", tied)? { (stack.width as f64).sqrt().recip() } else { 1.0 };
    let decoder =
        decoder::Settings { vocabulary: config.size("vocab_size")?, tied, input_scale: 1.0, output_scale, stack };
    Ok(Design { prefix: "", encoder, decoder })
}

fn names(reach: Reach, gated: bool) -> Names {
    macro_rules! attention {
        ($block:literal, $name:literal) => {
            [
                concat!($block, $name, ".q"),
                concat!($block, $name, ".k"),
                concat!($block, $name, ".v"),
                concat!($block, $name, ".o"),
                concat!($block, "layer_norm"),
            ]
        };
    }
    macro_rules! mlp {
        ($block:literal) => {{
            let up = if gated { concat!($block, "DenseReluDense.wi_0") } else { concat!($block, "DenseReluDense.wi") };
            let gate = gated.then_some(concat!($block, "DenseReluDense.wi_1"));
            ([up, concat!($block, "DenseReluDense.wo"), concat!($block, "layer_norm")], gate)
        }};
    }
    let (cross, (mlp, gate)) = match reach {
        Reach::BothWays => (None, mlp!("layer.1.")),
        Reach::Backwards => (Some(attention!("layer.1.", "EncDecAttention")), mlp!("layer.2.")),
    };
    Names {
        positions: None,
        relative: Some("block.0.layer.0.SelfAttention.relative_attention_bias"),
        first_norm: None,
        layers: "block",
        last_norm: Some("final_layer_norm"),
        layer: LayerNames { own: attention!("layer.0.", "SelfAttention"), cross, mlp, gate, scales: None },
    }
}
