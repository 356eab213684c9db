//! Translates a GGUF file's metadata into the `config.json` that the model would have.

use serde_json::{Map, Value, json};

use super::family::Family;
use super::tensors::Tensors;
use crate::Result;
use crate::source::Config;

/// A divisor for each rotary rate, which is how Llama 3's scaling is stored.
pub const ROPE_DIVISORS: &str = "rope_freqs.weight";
/// The layers of Gemma 2 27B. It alone scales its queries by a head's share of the width, and its files do not say so.
const LARGEST_GEMMA: usize = 46;

/// Each of GGUF's keys for sampling, its name in `transformers`, and whether it asks for draws.
const SAMPLING: [(&str, &str, bool); 5] = [
    ("general.sampling.temp", "temperature", true),
    ("general.sampling.top_k", "top_k", true),
    ("general.sampling.top_p", "top_p", true),
    ("general.sampling.min_p", "min_p", true),
    ("general.sampling.penalty_repeat", "repetition_penalty", false),
];

/// A network, as the metadata and the tensors describe it.
pub struct Network<'a> {
    pub family: Family,
    /// The keys under the family's name.
    pub keys: Config,
    pub tensors: &'a Tensors,
}

impl Network<'_> {
    /// Its settings, for a vocabulary of so many `tokens`.
    pub fn settings(&self, tokens: usize) -> Result<Map<String, Value>> {
        let keys = &self.keys;
        ["expert_count", "expert_used_count"].iter().try_for_each(|key| keys.require(key, 0))?;
        let mut settings = if self.family == Family::Gpt2 { self.gpt2()? } else { self.llama()? };
        let rows = self.tensors.shape("token_embd.weight").map(|shape| shape[0]);
        settings.extend(object(json!({
            "vocab_size": keys.optional_size("vocab_size")?.or(rows).unwrap_or(tokens),
            "tie_word_embeddings": self.tensors.shape("output.weight").is_none(),
            "is_causal": keys.or("attention.causal", true)?,
        })));
        Ok(settings)
    }

    fn gpt2(&self) -> Result<Map<String, Value>> {
        let keys = &self.keys;
        let heads = keys.size("attention.head_count")?;
        keys.require("attention.head_count_kv", heads)?;
        Ok(object(json!({
            "n_layer": keys.size("block_count")?,
            "n_positions": keys.size("context_length")?,
            "n_embd": keys.size("embedding_length")?,
            "n_inner": keys.size("feed_forward_length")?,
            "n_head": heads,
            "layer_norm_epsilon": keys.positive("attention.layer_norm_epsilon")?,
        })))
    }

    fn llama(&self) -> Result<Map<String, Value>> {
        let (keys, features) = (&self.keys, self.head_features()?);
        ["attention.value_length", "rope.dimension_count"].iter().try_for_each(|key| keys.require(key, features))?;
        let mut settings = object(json!({
            "num_hidden_layers": keys.size("block_count")?,
            "max_position_embeddings": keys.size("context_length")?,
            "hidden_size": keys.size("embedding_length")?,
            "intermediate_size": keys.size("feed_forward_length")?,
            "num_attention_heads": keys.size("attention.head_count")?,
            "num_key_value_heads": keys.optional_size("attention.head_count_kv")?,
            "head_dim": features,
            "rms_norm_eps": keys.positive("attention.layer_norm_rms_epsilon")?,
            "rope_parameters": self.rope()?,
        }));
        let has_bias = |part| self.tensors.names().any(|name| name.contains(part) && name.ends_with(".bias"));
        settings.extend(match self.family {
            Family::Llama => object(json!({ "attention_bias": has_bias(".attn_"), "mlp_bias": has_bias(".ffn_") })),
            Family::Gemma2 => self.gemma(features)?,
            _ => Map::new(),
        });
        Ok(settings)
    }

    fn gemma(&self, features: usize) -> Result<Map<String, Value>> {
        let keys = &self.keys;
        let scalar = match keys.size("block_count")? {
            LARGEST_GEMMA => keys.quotient("embedding_length", "attention.head_count")?,
            _ => features,
        };
        Ok(object(json!({
            "query_pre_attn_scalar": scalar,
            "sliding_window": keys.optional_size("attention.sliding_window")?,
            "attn_logit_softcapping": keys.positive("attn_logit_softcapping")?,
            "final_logit_softcapping": keys.positive("final_logit_softcapping")?,
        })))
    }

    pub fn head_features(&self) -> Result<usize> {
        let stated = self.keys.optional_size("attention.key_length")?;
        stated.map_or_else(|| self.keys.quotient("embedding_length", "attention.head_count"), Ok)
    }

    fn rope(&self) -> Result<Map<String, Value>> {
        const TYPE: &str = "rope.scaling.type";
        let keys = &self.keys;
        let factor = keys.positive("rope.scaling.factor")?.or(keys.positive("rope.scale_linear")?);
        let original = keys.optional_size("rope.scaling.original_context_length")?;
        let mut rope = object(match (keys.optional::<String>(TYPE)?.as_deref(), factor, self.rope_divisors()?) {
            (Some("none"), _, None) | (None | Some("linear"), None, None) => json!({ "rope_type": "default" }),
            (None | Some("linear"), Some(factor), None) => json!({ "rope_type": "linear", "factor": factor }),
            (Some("yarn"), _, None) => json!({
                "rope_type": "yarn",
                "factor": factor,
                "original_max_position_embeddings": original,
                "beta_fast": keys.positive("rope.scaling.yarn_beta_fast")?,
                "beta_slow": keys.positive("rope.scaling.yarn_beta_slow")?,
                "truncate": keys.optional::<bool>("rope.scaling.yarn_truncate")?,
                "attention_factor": keys.positive("rope.scaling.yarn_attn_factor")?,
            }),
            (Some("none"), _, Some(divisors)) | (None, None, Some(divisors)) => json!({
                "rope_type": "longrope",
                "short_factor": divisors,
                "long_factor": divisors,
                "attention_factor": 1.0,
            }),
            (_, _, Some(_)) => return Err(keys.unsupported(TYPE, format_args!("none beside `{ROPE_DIVISORS}`"))),
            _ => return Err(keys.unsupported(TYPE, "none, linear or yarn")),
        });
        rope.insert("rope_theta".into(), keys.positive("rope.freq_base")?.unwrap_or(10_000.0).into());
        Ok(rope)
    }

    fn rope_divisors(&self) -> Result<Option<Vec<f32>>> {
        let Some(shape) = self.tensors.shape(ROPE_DIVISORS) else { return Ok(None) };
        let features = self.head_features()?;
        if shape != [features / 2] {
            let cause = format_args!("is {features}, but `{ROPE_DIVISORS}` has the shape {shape:?}");
            return Err(self.keys.invalid("attention.key_length", cause));
        }
        Ok(Some(self.tensors.read(ROPE_DIVISORS, |rows| rows)?.into_floats()?.to_f32_vec()?))
    }
}

/// The sampling that the metadata recommends. GGUF has no `do_sample`, so a setting for draws asks for them.
pub fn sampling(metadata: &Config) -> Result<Map<String, Value>> {
    let mut settings = Map::new();
    for (key, usual, draws) in SAMPLING {
        let Some(number) = metadata.optional::<serde_json::Number>(key)? else { continue };
        settings.insert(usual.into(), number.into());
        settings.extend(draws.then(|| ("do_sample".into(), true.into())));
    }
    Ok(settings)
}

/// The entries of a JSON object that are set.
pub fn object(value: Value) -> Map<String, Value> {
    let Value::Object(mut entries) = value else { unreachable!("it is written as an object") };
    entries.retain(|_, value| !value.is_null());
    entries
}
