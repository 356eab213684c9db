//! What sets each family apart from Llama.

use serde_json::{Map, Value};

use super::mixture::{Layout, Names};
use super::routing::Routers;
use crate::source::Config;

#[derive(Clone, Copy)]
pub struct Family {
    /// Its `model_type`.
    pub name: &'static str,
    /// What `transformers` takes for keys that are left out, as JSON.
    defaults: &'static str,
    /// The keys that may go unread, beyond those of every family.
    pub harmless: &'static [&'static str],
    pub(super) biases: Biases,
    pub(super) heads: Heads,
    pub(super) style: Style,
    pub(super) windows: Windows,
    pub(super) mixture: Option<(Routers, Layout)>,
}

/// The projections that may have a bias.
#[derive(Clone, Copy, PartialEq)]
pub enum Biases {
    None,
    /// Those of queries, keys and values always do.
    Inputs,
    /// Those of attention, if `attention_bias` says so.
    Attention,
    /// Those, and the feed-forward layers' if `mlp_bias` says so.
    All,
}

/// How attention gets its queries, keys and values.
#[derive(Clone, Copy, PartialEq)]
pub enum Heads {
    Plain,
    /// With a norm on each head's queries and keys.
    Normed,
    /// From a short vector for each token, which all the heads share.
    Latent,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Llama,
    /// Norms are centred and follow each half of a layer too, words are scaled up, and logits may be capped.
    Gemma,
    /// Words, scores, residuals and logits each have a multiplier.
    Granite,
    /// Projections of one input are one matrix, and only some of a head's features may turn.
    Phi,
}

/// The layers that look back only as far as `sliding_window`.
#[derive(Clone, Copy, PartialEq)]
pub enum Windows {
    None,
    All,
    /// All, if `use_sliding_window` says so.
    AllIfAsked,
    /// Those from `max_window_layers` on, if it says so.
    LaterIfAsked,
    Alternate,
    /// All but the last of each `sliding_window_pattern`. They have rotary rates of their own.
    Local,
}

/// They shape the loss and the noise that balance the experts in training, or ask for the routers' logits.
const BALANCING: &str = "output_router_logits router_aux_loss_coef router_jitter_noise aux_loss_alpha seq_aux";
/// It names the makers' own code, which `transformers` runs only if it is asked to.
const OWN_CODE: &str = "auto_map";
/// The sizes follow from others, experts may lie on any number of devices, and the layers that guess ahead are not run.
const DEEPSEEK: &str = "head_dim qk_head_dim ep_size num_nextn_predict_layers num_mtp_layers";

const IN_MLP: Layout =
    Layout { block: "mlp", router: "gate", experts: Names::Apart(["gate_proj", "up_proj", "down_proj"]) };

const LLAMA: Family = Family {
    name: "llama",
    defaults: r#"{ "max_position_embeddings": 2048 }"#,
    harmless: &[],
    biases: Biases::All,
    heads: Heads::Plain,
    style: Style::Llama,
    windows: Windows::None,
    mixture: None,
};

pub const FAMILIES: [Family; 13] = [
    LLAMA,
    Family {
        name: "mistral",
        defaults: r#"{ "max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096 }"#,
        biases: Biases::None,
        windows: Windows::All,
        ..LLAMA
    },
    Family {
        name: "mixtral",
        defaults: r#"{ "max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-5,
            "rope_theta": 1e6, "num_experts_per_tok": 2 }"#,
        harmless: &[BALANCING],
        biases: Biases::None,
        windows: Windows::All,
        mixture: Some((
            Routers::Mixtral,
            Layout { block: "block_sparse_moe", router: "gate", experts: Names::Apart(["w1", "w3", "w2"]) },
        )),
        ..LLAMA
    },
    Family {
        name: "qwen2",
        defaults: r#"{ "max_position_embeddings": 32768, "sliding_window": 4096 }"#,
        biases: Biases::Inputs,
        windows: Windows::LaterIfAsked,
        ..LLAMA
    },
    Family {
        name: "qwen3",
        defaults: r#"{ "max_position_embeddings": 32768, "sliding_window": 4096, "head_dim": 128 }"#,
        biases: Biases::Attention,
        heads: Heads::Normed,
        windows: Windows::LaterIfAsked,
        ..LLAMA
    },
    Family {
        name: "qwen3_moe",
        defaults: r#"{ "max_position_embeddings": 32768, "sliding_window": 4096, "num_key_value_heads": 4,
            "num_experts_per_tok": 8, "moe_intermediate_size": 768 }"#,
        harmless: &[BALANCING],
        biases: Biases::Attention,
        heads: Heads::Normed,
        windows: Windows::AllIfAsked,
        mixture: Some((Routers::Qwen, IN_MLP)),
        ..LLAMA
    },
    Family {
        name: "gemma2",
        defaults: r#"{ "max_position_embeddings": 8192, "sliding_window": 4096, "head_dim": 256,
            "query_pre_attn_scalar": 256, "attn_logit_softcapping": 50, "final_logit_softcapping": 30,
            "tie_word_embeddings": true }"#,
        biases: Biases::Attention,
        style: Style::Gemma,
        windows: Windows::Alternate,
        ..LLAMA
    },
    Family {
        name: "gemma3_text",
        defaults: r#"{ "max_position_embeddings": 131072, "sliding_window": 4096, "head_dim": 256,
            "query_pre_attn_scalar": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "rope_theta": 1e6,
            "vocab_size": 262208, "tie_word_embeddings": true }"#,
        biases: Biases::Attention,
        heads: Heads::Normed,
        style: Style::Gemma,
        windows: Windows::Local,
        ..LLAMA
    },
    Family {
        name: "phi3",
        defaults: r#"{ "max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5 }"#,
        harmless: &[OWN_CODE, "full_attn_mod interpolate_factor"],
        biases: Biases::None,
        style: Style::Phi,
        windows: Windows::All,
        ..LLAMA
    },
    Family { name: "granite", style: Style::Granite, ..LLAMA },
    Family {
        name: "granitemoe",
        defaults: r#"{ "max_position_embeddings": 2048, "num_experts_per_tok": 2 }"#,
        harmless: &[BALANCING],
        biases: Biases::Attention,
        style: Style::Granite,
        mixture: Some((
            Routers::Mixtral,
            Layout {
                block: "block_sparse_moe",
                router: "router.layer",
                experts: Names::Stacked(["input_linear", "output_linear"]),
            },
        )),
        ..LLAMA
    },
    Family {
        name: "deepseek_v2",
        defaults: r#"{ "max_position_embeddings": 2048, "q_lora_rank": 1536, "n_routed_experts": 64,
            "n_shared_experts": 2, "moe_intermediate_size": 1407 }"#,
        harmless: &[BALANCING, OWN_CODE, DEEPSEEK],
        heads: Heads::Latent,
        mixture: Some((Routers::DeepSeek2, IN_MLP)),
        ..LLAMA
    },
    Family {
        name: "deepseek_v3",
        defaults: r#"{ "max_position_embeddings": 4096, "q_lora_rank": 1536, "n_routed_experts": 256,
            "n_shared_experts": 1, "moe_intermediate_size": 2048, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4,
            "first_k_dense_replace": 3, "norm_topk_prob": true, "routed_scaling_factor": 2.5, "rope_interleave": true }"#,
        harmless: &[BALANCING, OWN_CODE, DEEPSEEK],
        biases: Biases::Attention,
        heads: Heads::Latent,
        mixture: Some((Routers::DeepSeek3, IN_MLP)),
        ..LLAMA
    },
];

impl Family {
    pub(super) fn with_defaults(&self, config: Config) -> Config {
        let defaults: Map<String, Value> = serde_json::from_str(self.defaults).expect("each family's are an object");
        config.with_defaults(defaults)
    }
}
