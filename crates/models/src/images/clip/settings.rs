//! The sizes of a CLIP. Many files leave out those that are ViT-B/32's.

use serde_json::Value;

use crate::Result;
use crate::images::patches::Patching;
use crate::images::{CHANNELS, harmless, stack};
use crate::source::{self, Config};
use crate::transformer::{self, LayerNames, Names};

const TEXTS: Names = Names {
    positions: Some("embeddings.position_embedding"),
    relative: None,
    first_norm: None,
    layers: "encoder.layers",
    last_norm: Some("final_layer_norm"),
    layer: LayerNames {
        own: ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj", "layer_norm1"],
        cross: None,
        mlp: ["mlp.fc1", "mlp.fc2", "layer_norm2"],
        gate: None,
        scales: None,
    },
};
/// Its last norm is for the class token alone, and so is no part of the stack.
const IMAGES: Names = Names { first_norm: Some("pre_layrnorm"), last_norm: None, ..TEXTS };

/// The `eos_token_id` that the first CLIPs were saved with by mistake. Their end token is the greatest of all.
const MISTAKEN_END: u32 = 2;

pub struct Settings {
    pub images: transformer::Settings,
    pub patching: Patching,
    pub texts: transformer::Settings,
    pub vocabulary: usize,
    /// The token that ends a text, unless that is the greatest in it.
    pub end: Option<u32>,
    pub features: usize,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        config.refuse_scoring_head("vectors")?;
        let images = tower(config, "vision_config", 768)?.with_defaults([("image_size", 224), ("patch_size", 32)]);
        let texts = tower(config, "text_config", 512)?;
        images.require("num_channels", CHANNELS)?;
        let patching = Patching::read(&images)?;
        let settings = Settings {
            images: stack::read(&images, IMAGES, patching.steps())?,
            patching,
            texts: stack::read(&texts, TEXTS, texts.optional_size("max_position_embeddings")?.unwrap_or(77))?,
            vocabulary: texts.optional_size("vocab_size")?.unwrap_or(49408),
            end: Some(texts.or("eos_token_id", 49407)?).filter(|&end| end != MISTAKEN_END),
            features: config.optional_size("projection_dim")?.unwrap_or(512),
        };
        let unread = [source::harmless::MODEL, &[source::harmless::IMAGES, harmless::CLIP]].concat();
        for tower in [images, texts] {
            tower.refuse_unread(&[&unread[..], &[harmless::CLIP_TOWER]].concat())?;
        }
        config.refuse_unread(&unread).map(|()| settings)
    }
}

/// The settings under `key`, over the defaults of a tower of this `width`.
fn tower(config: &Config, key: &str, width: usize) -> Result<Config> {
    // Old files may hold them twice, and then only the second counts.
    let (first, second) = (config.part(key)?, format!("{key}_dict"));
    let tower = if config.optional::<Value>(&second)?.is_some() { config.part(&second)? } else { first };
    tower.require("add_cross_attention", false)?;
    tower.require("qkv_bias", true)?;
    let sizes = [("hidden_size", width), ("intermediate_size", 4 * width), ("num_attention_heads", width / 64)];
    let tower = tower.with_defaults(sizes).with_default("num_hidden_layers", 12);
    Ok(tower.with_default("hidden_act", "quick_gelu").with_default("layer_norm_eps", 1e-5))
}
