//! ModernBERT (Warner et al., 2024): rotary positions, gated networks, and most layers see only nearby tokens.

use einloom::nn::{Activation, AttentionOptions, Rotary, attention};
use einloom::prelude::*;

use super::Sizes;
use crate::source::{Config, Scope};
use crate::transformer::{masked, steps};
use crate::{Result, heads};

#[derive(Clone, Debug, Tree)]
pub struct ModernBert {
    #[tree(rename = "embeddings.tok_embeddings")]
    words: Embedding,
    #[tree(rename = "embeddings.norm")]
    first_norm: LayerNorm,
    layers: Vec<Layer>,
    final_norm: LayerNorm,
}

#[derive(Clone, Debug, Tree)]
struct Layer {
    /// The first layer has none.
    attn_norm: Option<LayerNorm>,
    #[tree(rename = "attn.Wqkv")]
    qkv: Linear,
    #[tree(rename = "attn.Wo")]
    output: Linear,
    mlp_norm: LayerNorm,
    #[tree(rename = "mlp.Wi")]
    up: Linear,
    #[tree(rename = "mlp.Wo")]
    down: Linear,
    #[tree(static)]
    sight: Sight,
    #[tree(static)]
    head_features: usize,
    #[tree(static)]
    activation: Activation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Sight {
    rotary_base: f64,
    window: Option<usize>,
}

impl ModernBert {
    pub fn forward(&self, tokens: &Tensor, mask: &Tensor) -> Tensor {
        let (x, options) = (self.first_norm.forward(&self.words.forward(tokens)), masked(Some(mask)));
        self.final_norm.forward(&self.layers.iter().fold(x, |x, layer| layer.forward(&x, &options)))
    }

    pub fn load(body: &Scope<'_>, settings: &Settings) -> Result<ModernBert> {
        let &Settings { sizes: Sizes { vocabulary, width, .. }, hidden, head_features, activation, norm, .. } =
            settings;
        let layer = |index: usize, layer: Scope<'_>| {
            Ok(Layer {
                attn_norm: (index > 0).then(|| norm.load(&layer, "attn_norm", width)).transpose()?,
                qkv: layer.linear("attn.Wqkv", [width, 3 * width], settings.attention_bias)?,
                output: layer.linear("attn.Wo", [width, width], settings.attention_bias)?,
                mlp_norm: norm.load(&layer, "mlp_norm", width)?,
                up: layer.linear("mlp.Wi", [width, 2 * hidden], settings.mlp_bias)?,
                down: layer.linear("mlp.Wo", [hidden, width], settings.mlp_bias)?,
                sight: settings.sights[index],
                head_features,
                activation,
            })
        };
        Ok(ModernBert {
            words: body.embedding("embeddings.tok_embeddings", vocabulary, width)?,
            first_norm: norm.load(body, "embeddings.norm", width)?,
            layers: body.each("layers", settings.sights.len(), layer)?,
            final_norm: norm.load(body, "final_norm", width)?,
        })
    }
}

impl Layer {
    fn forward(&self, x: &Tensor, options: &AttentionOptions) -> Tensor {
        let normed = self.attn_norm.iter().fold(x.clone(), |x, norm| norm.forward(&x));
        let [q, k, v] = self.qkv.forward(&normed).chunk(-1).map(|it| heads::split(&it, self.head_features));
        let [q, k] = [q, k].map(|it| Rotary::new(self.sight.rotary_base).forward(&it, &steps(x)));
        let options = self.sight.window.into_iter().fold(options.clone(), AttentionOptions::window);
        let x = x + self.output.forward(&heads::join(&attention(&q, &k, &v, &options)));
        let [input, gate] = self.up.forward(&self.mlp_norm.forward(&x)).chunk(-1);
        x + self.down.forward(&(self.activation.forward(&input) * gate))
    }
}

pub struct Settings {
    pub sizes: Sizes,
    hidden: usize,
    head_features: usize,
    activation: Activation,
    attention_bias: bool,
    mlp_bias: bool,
    norm: NormSettings,
    /// One for each layer.
    sights: Vec<Sight>,
}

#[derive(Clone, Copy)]
pub struct NormSettings {
    epsilon: f64,
    bias: bool,
}

impl NormSettings {
    pub fn read(config: &Config) -> Result<NormSettings> {
        Ok(NormSettings { epsilon: config.positive("norm_eps")?.unwrap_or(1e-5), bias: config.or("norm_bias", false)? })
    }

    pub fn load(self, weights: &Scope<'_>, name: &str, width: usize) -> Result<LayerNorm> {
        let norm = LayerNorm::new(width).epsilon(self.epsilon);
        weights.filled(name, if self.bias { norm } else { norm.without_bias() })
    }
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let head_features = config.quotient("hidden_size", "num_attention_heads")?;
        if !head_features.is_multiple_of(2) {
            return Err(config.invalid("num_attention_heads", "must leave each an even width, for rotary positions"));
        }
        Ok(Settings {
            sizes: Sizes {
                vocabulary: config.size("vocab_size")?,
                context: config.optional_size("max_position_embeddings")?.unwrap_or(8192),
                width: config.size("hidden_size")?,
            },
            hidden: config.size("intermediate_size")?,
            head_features,
            activation: config.activation("hidden_activation", Activation::Gelu)?,
            attention_bias: config.or("attention_bias", false)?,
            mlp_bias: config.or("mlp_bias", false)?,
            norm: NormSettings::read(config)?,
            sights: sights(config)?,
        })
    }
}

fn sights(config: &Config) -> Result<Vec<Sight>> {
    const KINDS: [&str; 2] = ["full_attention", "sliding_attention"];
    let by_kind = config.section("rope_parameters")?;
    // Older files have a key for each base.
    let base = |kind, key, usual| -> Result<f64> {
        let older = config.positive(key)?.unwrap_or(usual);
        let Some(own) = by_kind.as_ref().map(|it| it.section(kind)).transpose()?.flatten() else { return Ok(older) };
        own.require("rope_type", "default")?;
        Ok(own.positive("rope_theta")?.unwrap_or(older))
    };
    let window = config.optional_size("local_attention")?.unwrap_or(128) / 2 + 1;
    let far = Sight { rotary_base: base(KINDS[0], "global_rope_theta", 160_000.0)?, window: None };
    let near = Sight { rotary_base: base(KINDS[1], "local_rope_theta", 10_000.0)?, window: Some(window) };

    let (layers, period) = (config.size("num_hidden_layers")?, config.optional_size("global_attn_every_n_layers")?);
    let Some(kinds) = config.optional::<Vec<String>>("layer_types")? else {
        return Ok((0..layers).map(|layer| if layer % period.unwrap_or(3) == 0 { far } else { near }).collect());
    };
    let sights = kinds.iter().map(|kind| KINDS.iter().position(|it| it == kind).map(|position| [far, near][position]));
    let sights = sights.collect::<Option<Vec<_>>>().filter(|sights| sights.len() == layers);
    sights.ok_or_else(|| config.unsupported("layer_types", format_args!("{} for each layer", KINDS.join(" or "))))
}
