//! The architectures that a GGUF file may have, and the names that `transformers` gives to their tensors.

use crate::Result;
use crate::source::Config;

/// GGUF's name for each of some layers, and that of `transformers`. They are spelled out with `weight` or `bias`.
type Names = &'static [(&'static str, &'static str)];

const ATTENTION: Names =
    &[("attn_q", "self_attn.q_proj"), ("attn_k", "self_attn.k_proj"), ("attn_v", "self_attn.v_proj")];
const PROJECTIONS: Names = &[
    ("attn_output", "self_attn.o_proj"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];
const NORMS: Names = &[("attn_norm", "input_layernorm"), ("ffn_norm", "post_attention_layernorm")];
const HEAD_NORMS: Names = &[("attn_q_norm", "self_attn.q_norm"), ("attn_k_norm", "self_attn.k_norm")];
const GEMMA_NORMS: Names = &[
    ("attn_norm", "input_layernorm"),
    ("post_attention_norm", "post_attention_layernorm"),
    ("ffn_norm", "pre_feedforward_layernorm"),
    ("post_ffw_norm", "post_feedforward_layernorm"),
];
const GPT2_BLOCK: Names = &[
    ("attn_norm", "ln_1"),
    ("attn_qkv", "attn.c_attn"),
    ("attn_output", "attn.c_proj"),
    ("ffn_norm", "ln_2"),
    ("ffn_up", "mlp.c_fc"),
    ("ffn_down", "mlp.c_proj"),
];
const HEAD: Names = &[("output", "lm_head")];
const TABLE_AND_NORM: Names = &[("token_embd", "model.embed_tokens"), ("output_norm", "model.norm")];
const GPT2_TABLES: Names = &[("token_embd", "transformer.wte"), ("position_embd", "transformer.wpe")];
const GPT2_NORM: Names = &[("output_norm", "transformer.ln_f")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Gpt2,
    Llama,
    Qwen2,
    Qwen3,
    Gemma2,
}

/// The layers in one part of a network.
struct Layers {
    /// Those that may have a bias.
    biased: &'static [Names],
    others: &'static [Names],
}

impl Family {
    /// The family, and its name, which is also its `model_type`.
    pub fn read(metadata: &Config) -> Result<(Family, String)> {
        const KEY: &str = "general.architecture";
        let name: String = metadata.get(KEY)?;
        let family = match name.as_str() {
            "gpt2" => Family::Gpt2,
            "llama" => Family::Llama,
            "qwen2" => Family::Qwen2,
            "qwen3" => Family::Qwen3,
            "gemma2" => Family::Gemma2,
            _ => return Err(metadata.unsupported(KEY, "gpt2, llama, qwen2, qwen3 or gemma2")),
        };
        Ok((family, name))
    }

    /// The name in `transformers` of a tensor, if a model of this family with so many `blocks` has a use for it.
    pub fn usual_name(self, stored: &str, blocks: usize) -> Option<String> {
        let Some(within) = stored.strip_prefix("blk.") else { return self.outer_layers().rename(stored) };
        let (number, stored) = within.split_once('.')?;
        number.parse().ok().filter(|&parsed: &usize| parsed < blocks && parsed.to_string() == number)?;
        let list = if self == Family::Gpt2 { "transformer.h" } else { "model.layers" };
        Some(format!("{list}.{number}.{}", self.block_layers().rename(stored)?))
    }

    fn outer_layers(self) -> Layers {
        match self {
            Family::Gpt2 => Layers { biased: &[GPT2_NORM], others: &[GPT2_TABLES, HEAD] },
            _ => Layers { biased: &[], others: &[TABLE_AND_NORM, HEAD] },
        }
    }

    fn block_layers(self) -> Layers {
        match self {
            Family::Gpt2 => Layers { biased: &[GPT2_BLOCK], others: &[] },
            Family::Llama => Layers { biased: &[ATTENTION, PROJECTIONS], others: &[NORMS] },
            Family::Qwen2 => Layers { biased: &[ATTENTION], others: &[PROJECTIONS, NORMS] },
            Family::Qwen3 => Layers { biased: &[], others: &[ATTENTION, PROJECTIONS, NORMS, HEAD_NORMS] },
            Family::Gemma2 => Layers { biased: &[], others: &[ATTENTION, PROJECTIONS, GEMMA_NORMS] },
        }
    }
}

impl Layers {
    fn rename(&self, stored: &str) -> Option<String> {
        let (layer, part) = stored.rsplit_once('.')?;
        let candidates = match part {
            "weight" => [self.biased, self.others].concat(),
            "bias" => self.biased.to_vec(),
            _ => return None,
        };
        let (_, usual) = candidates.into_iter().flatten().find(|(name, _)| *name == layer)?;
        Some(format!("{usual}.{part}"))
    }
}
