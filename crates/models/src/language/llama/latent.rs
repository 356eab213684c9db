//! Latent attention (DeepSeek-AI, 2024). Every head's keys and values are linear in one short vector for each token, so the
//! heads take their queries to that vector's space and attend there, and a cache holds nothing for each head.

use einloom::nn::{AttentionOptions, RmsNorm};
use einloom::prelude::*;

use crate::language::Past;
use crate::language::rope::Turning;
use crate::source::{Config, Scope};
use crate::{Result, heads};

/// That of the norms within, whatever the model's others have.
const EPSILON: f64 = 1e-6;

#[derive(Clone, Debug, Tree)]
pub struct Latent {
    #[tree(flatten)]
    queries: Queries,
    kv_a_proj_with_mqa: Linear,
    kv_a_layernorm: RmsNorm,
    /// From the latent vector to each head's keys and then its values. It is used from both sides, and so never packed.
    #[tree(rename = "kv_b_proj.weight")]
    expansion: Tensor,
    o_proj: Linear,
    turning: Turning,
    #[tree(static)]
    sides: Sides,
    #[tree(static)]
    scale: f64,
}

#[derive(Clone, Debug, Tree)]
enum Queries {
    Direct { q_proj: Linear },
    LowRank { q_a_proj: Linear, q_a_layernorm: RmsNorm, q_b_proj: Box<Linear> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sides {
    heads: usize,
    query_rank: Option<usize>,
    rank: usize,
    /// The features of a query or a key that ignore its position, and those that turn with it.
    still: usize,
    pub turned: usize,
    values: usize,
}

impl Latent {
    pub fn forward(&self, x: &Tensor, positions: &Tensor, past: &mut Past<'_>) -> Tensor {
        let Sides { heads, rank, still, turned, values, .. } = self.sides;
        let expansion = self.expansion.reshape([heads, still + values, rank]);
        let (to_keys, to_values) = (expansion.narrow(1, 0, still), expansion.narrow(1, still, values));
        let with_turned = |first: Tensor, whole: &Tensor| {
            let last = whole.narrow(-1, whole.size(-1) - turned, turned);
            Tensor::concatenate([&first, &self.turning.forward(&last, positions)], -1)
        };

        let q = heads::split(&self.queries.forward(x), still + turned);
        let q = with_turned(q.narrow(-1, 0, still).matmul(&to_keys), &q);
        let latent = self.kv_a_proj_with_mqa.forward(x).unsqueeze(1);
        let latent = with_turned(self.kv_a_layernorm.forward(&latent.narrow(-1, 0, rank)), &latent);
        let mixed = past.attend_latent(&q, &latent, AttentionOptions::new().scale(self.scale));
        self.o_proj.forward(&heads::join(&mixed.narrow(-1, 0, rank).matmul(&to_values.t())))
    }
}

impl Queries {
    fn forward(&self, x: &Tensor) -> Tensor {
        match self {
            Queries::Direct { q_proj } => q_proj.forward(x),
            Queries::LowRank { q_a_proj, q_a_layernorm, q_b_proj } => {
                q_b_proj.forward(&q_a_layernorm.forward(&q_a_proj.forward(x)))
            }
        }
    }
}

impl Sides {
    pub fn read(config: &Config) -> Result<Sides> {
        let heads = config.size("num_attention_heads")?;
        config.require("num_key_value_heads", heads)?;
        let size = |key, default| config.optional_size(key).map(|size| size.unwrap_or(default));
        Ok(Sides {
            heads,
            query_rank: config.optional_size("q_lora_rank")?,
            rank: size("kv_lora_rank", 512)?,
            still: size("qk_nope_head_dim", 128)?,
            turned: size("qk_rope_head_dim", 64)?,
            values: size("v_head_dim", 128)?,
        })
    }

    /// The features of a head's query.
    pub fn scored(self) -> usize {
        self.still + self.turned
    }

    /// The features that a cache holds for each token.
    pub fn cached(self) -> usize {
        self.rank + self.turned
    }

    pub fn load(self, weights: &Scope<'_>, width: usize, bias: bool, turning: Turning, scale: f64) -> Result<Latent> {
        let Sides { heads, rank, still, values, .. } = self;
        let queries = match self.query_rank {
            None => Queries::Direct { q_proj: weights.linear("q_proj", [width, heads * self.scored()], false)? },
            Some(rank) => Queries::LowRank {
                q_a_proj: weights.linear("q_a_proj", [width, rank], bias)?,
                q_a_layernorm: weights.rms_norm("q_a_layernorm", rank, EPSILON)?,
                q_b_proj: weights.linear("q_b_proj", [rank, heads * self.scored()], false)?.into(),
            },
        };
        Ok(Latent {
            queries,
            kv_a_proj_with_mqa: weights.linear("kv_a_proj_with_mqa", [width, self.cached()], bias)?,
            kv_a_layernorm: weights.rms_norm("kv_a_layernorm", rank, EPSILON)?,
            expansion: weights.tensor("kv_b_proj.weight", [heads * (still + values), rank])?,
            o_proj: weights.linear("o_proj", [heads * values, width], bias)?,
            turning,
            sides: self,
            scale,
        })
    }
}
