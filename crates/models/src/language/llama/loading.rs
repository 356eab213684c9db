//! Reads each family's configuration, with the defaults that `transformers` has for it, and then the weights.

use einloom::nn::{Activation, Rotary};

use super::{Attention, Layer, Llama, Mlp, Norm, Norms};
use crate::Result;
use crate::language::Sizes;
use crate::language::rope::Rope;
use crate::source::{Config, Scope, Weights};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Llama,
    Qwen2,
    Qwen3,
    Gemma2,
}

impl Family {
    fn with_defaults(self, config: Config) -> Config {
        let windowed = |config: Config| config.with_default("sliding_window", 4096);
        match self {
            Family::Llama => config.with_default("max_position_embeddings", 2048),
            Family::Qwen2 => windowed(config).with_default("max_position_embeddings", 32768),
            Family::Qwen3 => Family::Qwen2.with_defaults(config).with_default("head_dim", 128),
            Family::Gemma2 => windowed(config)
                .with_default("max_position_embeddings", 8192)
                .with_default("head_dim", 256)
                .with_default("query_pre_attn_scalar", 256)
                .with_default("attn_logit_softcapping", 50.0)
                .with_default("final_logit_softcapping", 30.0)
                .with_default("tie_word_embeddings", true),
        }
    }
}

pub struct Settings {
    family: Family,
    pub(in crate::language) sizes: Sizes,
    width: usize,
    hidden: usize,
    heads: usize,
    activation: Activation,
    epsilon: f64,
    attention_bias: bool,
    mlp_bias: bool,
    scale: f64,
    score_cap: Option<f64>,
    logit_cap: Option<f64>,
    tied: bool,
    rates: Vec<f64>,
    /// For each layer.
    windows: Vec<Option<usize>>,
}

impl Llama {
    pub(in crate::language) fn load(weights: &Weights<'_>, settings: &Settings) -> Result<Llama> {
        let (&Settings { family, sizes, width, tied, .. }, body) = (settings, weights.body("model"));
        // The largest matrices come first, while their unpacked copies do not add to the peak of memory.
        let (words, lm_head) = body.words_and_head("embed_tokens", [sizes.vocabulary, width], tied)?;
        Ok(Llama {
            words,
            lm_head,
            layers: body.each("layers", sizes.layers, |index, layer| settings.layer(&layer, index))?,
            norm: settings.norm(&body, "norm", width)?,
            rotary: Rotary::with_rates(settings.rates.clone()),
            word_scale: (family == Family::Gemma2).then(|| (width as f64).sqrt()),
            soft_cap: settings.logit_cap,
        })
    }
}

impl Settings {
    pub fn read(config: &Config, family: Family) -> Result<Settings> {
        let config = &family.with_defaults(config.clone());
        config.require("use_bidirectional_attention", false)?;
        let gemma = family == Family::Gemma2;
        let (layers, heads) = (config.size("num_hidden_layers")?, config.size("num_attention_heads")?);
        let shared_heads = match config.optional_size("num_key_value_heads")? {
            Some(_) => heads / config.quotient("num_attention_heads", "num_key_value_heads")?,
            None => heads,
        };
        let head_features = match config.optional_size("head_dim")? {
            Some(features) => features,
            None => config.quotient("hidden_size", "num_attention_heads")?,
        };
        let rope = Rope::read(config, head_features)?;
        let scaled_by = config.positive("query_pre_attn_scalar")?.filter(|_| gemma).unwrap_or(head_features as f64);
        let activation = match family {
            Family::Gemma2 => config.activation("hidden_activation", Activation::GeluTanh)?,
            _ => config.activation("hidden_act", Activation::Silu)?,
        };
        Ok(Settings {
            family,
            sizes: Sizes {
                vocabulary: config.size("vocab_size")?,
                context: rope.context,
                layers,
                shared_heads,
                head_features,
            },
            width: config.size("hidden_size")?,
            hidden: config.size("intermediate_size")?,
            heads,
            activation,
            epsilon: config.positive("rms_norm_eps")?.unwrap_or(1e-6),
            attention_bias: family != Family::Qwen2 && config.or("attention_bias", false)?,
            mlp_bias: family == Family::Llama && config.or("mlp_bias", false)?,
            scale: rope.magnitude.powi(2) / scaled_by.sqrt(),
            score_cap: config.positive("attn_logit_softcapping")?.filter(|_| gemma),
            logit_cap: config.positive("final_logit_softcapping")?.filter(|_| gemma),
            tied: config.or("tie_word_embeddings", false)?,
            rates: rope.rates,
            windows: windows(config, family, layers)?,
        })
    }

    fn layer(&self, weights: &Scope<'_>, index: usize) -> Result<Layer> {
        let (&Settings { width, hidden, activation, .. }, mlp) = (self, weights.at("mlp"));
        let norm = |name| self.norm(weights, name, width);
        let (input_layernorm, post_attention_layernorm) = (norm("input_layernorm")?, norm("post_attention_layernorm")?);
        Ok(Layer {
            self_attn: self.attention(&weights.at("self_attn"), self.windows[index])?,
            mlp: Mlp {
                gate_proj: mlp.linear("gate_proj", [width, hidden], self.mlp_bias)?,
                up_proj: mlp.linear("up_proj", [width, hidden], self.mlp_bias)?,
                down_proj: mlp.linear("down_proj", [hidden, width], self.mlp_bias)?,
                activation,
            },
            norms: match self.family {
                Family::Gemma2 => Norms::Around {
                    input_layernorm,
                    post_attention_layernorm,
                    pre_feedforward_layernorm: norm("pre_feedforward_layernorm")?,
                    post_feedforward_layernorm: norm("post_feedforward_layernorm")?,
                },
                _ => Norms::Before { input_layernorm, post_attention_layernorm },
            },
        })
    }

    fn attention(&self, weights: &Scope<'_>, window: Option<usize>) -> Result<Attention> {
        let Sizes { shared_heads, head_features, .. } = self.sizes;
        let bias = self.attention_bias || self.family == Family::Qwen2;
        let projection = |name, heads: usize| weights.linear(name, [self.width, heads * head_features], bias);
        let norm = |name| (self.family == Family::Qwen3).then(|| self.norm(weights, name, head_features)).transpose();
        Ok(Attention {
            q_proj: projection("q_proj", self.heads)?,
            k_proj: projection("k_proj", shared_heads)?,
            v_proj: projection("v_proj", shared_heads)?,
            o_proj: weights.linear("o_proj", [self.heads * head_features, self.width], self.attention_bias)?,
            q_norm: norm("q_norm")?,
            k_norm: norm("k_norm")?,
            head_features,
            scale: self.scale,
            window,
            soft_cap: self.score_cap,
        })
    }

    fn norm(&self, weights: &Scope<'_>, name: &str, features: usize) -> Result<Norm> {
        Ok(Norm { norm: weights.rms_norm(name, features, self.epsilon)?, centred: self.family == Family::Gemma2 })
    }
}

/// How far back each layer looks, where that has a limit.
fn windows(config: &Config, family: Family, layers: usize) -> Result<Vec<Option<usize>>> {
    let (switched_on, first) = (config.or("use_sliding_window", false)?, config.or("max_window_layers", 28)?);
    let width = match family {
        // Llama's attention has no window, but in `transformers` its cache would.
        Family::Llama => config.require("sliding_window", ()).map(|()| None)?,
        Family::Qwen2 | Family::Qwen3 if !switched_on => config.optional::<usize>("sliding_window").map(|_| None)?,
        _ => config.optional_size("sliding_window")?,
    };
    if width.is_some() && !config.or("is_causal", true)? {
        return Err(config.unsupported("is_causal", "true beside a sliding window"));
    }
    let Some(types) = config.optional::<Vec<String>>("layer_types")? else {
        let slides = |layer: usize| if family == Family::Gemma2 { layer.is_multiple_of(2) } else { layer >= first };
        return Ok((0..layers).map(|layer| width.filter(|_| slides(layer))).collect());
    };
    if types.len() != layers {
        return Err(config.invalid("layer_types", format!("must have an entry for each of the {layers} layers")));
    }
    let window = |kind: &String| match kind.as_str() {
        "full_attention" => Ok(None),
        "sliding_attention" => Ok(width),
        _ => Err(config.unsupported("layer_types", "a list of full_attention and sliding_attention")),
    };
    types.iter().map(window).collect()
}
