//! Reads a configuration, as its family's traits say.

use einloom::nn::Activation;

use super::family::{Biases, Family, Heads, Style, Windows};
use super::latent::Sides;
use super::routing::Routers;
use super::{Scales, mixture};
use crate::Result;
use crate::language::Sizes;
use crate::language::rope::{Rope, Turning};
use crate::source::Config;

pub struct Settings {
    pub(super) family: Family,
    pub(in crate::language) sizes: Sizes,
    pub(super) width: usize,
    pub(super) hidden: usize,
    pub(super) heads: usize,
    pub(super) latent: Option<Sides>,
    pub(super) mixture: Option<mixture::Settings>,
    pub(super) activation: Activation,
    pub(super) epsilon: f64,
    pub(super) attention_bias: bool,
    pub(super) mlp_bias: bool,
    pub(super) score_scale: f64,
    pub(super) score_cap: Option<f64>,
    pub(super) scales: Scales,
    pub(super) tied: bool,
    pub(super) turning: Turning,
    /// That of the layers with a window, if they have their own.
    pub(super) local_turning: Option<Turning>,
    /// For each layer.
    pub(super) windows: Vec<Option<usize>>,
}

impl Settings {
    pub fn read(config: &Config, family: Family) -> Result<Settings> {
        let config = &family.with_defaults(config.clone());
        ["use_bidirectional_attention", "lm_head_bias"].iter().try_for_each(|key| config.require(key, false))?;
        let (layers, heads) = (config.size("num_hidden_layers")?, config.size("num_attention_heads")?);
        let latent = (family.heads == Heads::Latent).then(|| Sides::read(config)).transpose()?;
        let (shared_heads, head_features) = match latent {
            Some(sides) => (1, sides.cached()),
            None => (shared_heads(config)?, head_features(config)?),
        };
        let (rope, local) = match (latent, family.style, family.windows) {
            (Some(sides), ..) => (Rope::read(config, sides.turned)?, None),
            (_, Style::Phi, _) => (Rope::read_partial(config, head_features)?, None),
            (.., Windows::Local) => {
                Rope::read_global_and_local(config, head_features).map(|[all, near]| (all, Some(near)))?
            }
            _ => (Rope::read(config, head_features)?, None),
        };
        let is_interleaved = match family.mixture {
            Some((Routers::DeepSeek2, _)) => true,
            Some((Routers::DeepSeek3, _)) => config.or("rope_interleave", false)?,
            _ => false,
        };

        let gemma = |key| Ok::<_, crate::Error>(config.positive(key)?.filter(|_| family.style == Style::Gemma));
        let scaled_by = gemma("query_pre_attn_scalar")?.unwrap_or(head_features as f64);
        if family.windows == Windows::Local {
            // `transformers` would pass this over.
            config.require("attn_logit_softcapping", ())?;
        }
        Ok(Settings {
            family,
            sizes: Sizes {
                vocabulary: config.size("vocab_size")?,
                context: rope.context,
                layers,
                shared_heads,
                head_features,
                is_latent: latent.is_some(),
            },
            width: config.size("hidden_size")?,
            hidden: config.size("intermediate_size")?,
            heads,
            latent,
            mixture: family
                .mixture
                .map(|(routers, layout)| mixture::Settings::read(config, routers, layout))
                .transpose()?,
            activation: match family.style {
                Style::Gemma => config.activation("hidden_activation", Activation::GeluTanh)?,
                _ => config.activation("hidden_act", Activation::Silu)?,
            },
            epsilon: config.positive("rms_norm_eps")?.unwrap_or(1e-6),
            attention_bias: matches!(family.biases, Biases::Attention | Biases::All)
                && config.or("attention_bias", false)?,
            mlp_bias: family.biases == Biases::All && config.or("mlp_bias", false)?,
            score_scale: match (latent, family.style) {
                (Some(sides), _) => rope.latent_scale / (sides.scored() as f64).sqrt(),
                (_, Style::Granite) => config.positive("attention_multiplier")?.unwrap_or(1.0),
                _ => scaled_by.sqrt().recip(),
            },
            score_cap: gemma("attn_logit_softcapping")?,
            scales: Scales { soft_cap: gemma("final_logit_softcapping")?, ..scales(config, family.style)? },
            tied: config.or("tie_word_embeddings", false)?,
            turning: if is_interleaved { rope.turning().interleaved() } else { rope.turning() },
            local_turning: local.map(|rope| rope.turning()),
            windows: family.windows.read(config, layers)?,
        })
    }
}

fn shared_heads(config: &Config) -> Result<usize> {
    match config.optional_size("num_key_value_heads")? {
        Some(shared) => config.quotient("num_attention_heads", "num_key_value_heads").map(|_| shared),
        None => config.size("num_attention_heads"),
    }
}

fn head_features(config: &Config) -> Result<usize> {
    config.optional_size("head_dim")?.map_or_else(|| config.quotient("hidden_size", "num_attention_heads"), Ok)
}

fn scales(config: &Config, style: Style) -> Result<Scales> {
    Ok(match style {
        Style::Llama | Style::Phi => Scales::default(),
        Style::Gemma => Scales { words: Some((config.size("hidden_size")? as f64).sqrt()), ..Scales::default() },
        Style::Granite => Scales {
            words: config.positive("embedding_multiplier")?,
            halves: config.positive("residual_multiplier")?,
            logits: config.positive("logits_scaling")?.map(f64::recip),
            soft_cap: None,
        },
    })
}
