//! BERT (Devlin et al., 2018), and the families that differ from it in details: DistilBERT has no segments, RoBERTa and
//! XLM-R count positions past the padding token, and MPNet does that and adds relative ones.

use einloom::nn::Activation;
use einloom::prelude::*;

use super::{Family, Sizes};
use crate::Result;
use crate::source::{Config, Scope};
use crate::transformer::{self, Biases, Buckets, LayerNames, Names, Placement, Reach, Stack, Wanted, steps};

#[derive(Clone, Debug, Tree)]
pub struct Bert {
    #[tree(rename = "embeddings.word_embeddings")]
    words: Embedding,
    #[tree(rename = "embeddings.token_type_embeddings")]
    segments: Option<Embedding>,
    #[tree(flatten)]
    stack: Stack,
    /// The token that takes up no position, if one does not.
    #[tree(static)]
    padding: Option<usize>,
}

impl Bert {
    pub fn forward(&self, tokens: &Tensor, segments: Option<&Tensor>, mask: &Tensor, wanted: Wanted) -> Tensor {
        let x = self.segments.iter().fold(self.words.forward(tokens), |x, table| {
            x + segments.map_or_else(|| table.weight().index(0), |segments| table.forward(segments))
        });
        let positions = self.padding.map_or_else(
            || steps(tokens),
            |padding| {
                let counts = tokens.ne(padding as i64).cast(DType::I32);
                counts.cumsum(1) * counts - 1
            },
        );
        self.stack.encode(&x, &positions, Some(mask), wanted)
    }

    pub fn load(body: &Scope<'_>, settings: &Settings) -> Result<Bert> {
        let (&Settings { words, segments, padding, ref stack }, tables) = (settings, body.at("embeddings"));
        Ok(Bert {
            words: tables.embedding("word_embeddings", words, stack.width)?,
            segments: segments.map(|count| tables.table("token_type_embeddings", count, stack.width)).transpose()?,
            stack: Stack::load(body, stack)?,
            padding,
        })
    }
}

pub struct Settings {
    words: usize,
    segments: Option<usize>,
    padding: Option<usize>,
    stack: transformer::Settings,
}

impl Settings {
    pub fn read(config: &Config, family: Family) -> Result<Settings> {
        let [layers, width, hidden, heads, activation] = match family {
            Family::DistilBert => ["n_layers", "dim", "hidden_dim", "n_heads", "activation"],
            _ => ["num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "hidden_act"],
        };
        let (segments, padding, buckets) = match family {
            Family::DistilBert => (None, None, None),
            Family::Mpnet => {
                // `transformers` counts buckets as if there were this many, whatever the table holds.
                config.require("relative_attention_num_buckets", 32)?;
                config.require("relative_attention_max_distance", 128)?;
                (None, Some(1), Some(Buckets::read(config, Reach::BothWays)?))
            }
            _ => {
                let padding = (family == Family::Roberta).then(|| config.or("pad_token_id", 1_u32)).transpose()?;
                (Some(config.optional_size("type_vocab_size")?.unwrap_or(2)), padding.map(|it| it as usize), None)
            }
        };
        let first_position = padding.map_or(0, |padding| padding + 1);
        let Some(context @ 1..) = config.size("max_position_embeddings")?.checked_sub(first_position) else {
            return Err(config.invalid("max_position_embeddings", "leaves no position after the padding token's"));
        };
        let stack = transformer::Settings {
            names: names(family),
            layers: config.size(layers)?,
            width: config.size(width)?,
            hidden: config.size(hidden)?,
            heads: config.size(heads)?,
            head_features: config.quotient(width, heads)?,
            scale: None,
            activation: config.activation(activation, Activation::Gelu)?,
            placement: Placement::After,
            biases: Biases::All,
            epsilon: config.positive("layer_norm_eps")?.filter(|_| family != Family::DistilBert).unwrap_or(1e-12),
            context,
            first_position,
            buckets,
        };
        Ok(Settings { words: config.size("vocab_size")?, segments, padding, stack })
    }

    pub fn sizes(&self) -> Sizes {
        Sizes { vocabulary: self.words, context: self.stack.context, width: self.stack.width }
    }
}

#[rustfmt::skip]
fn names(family: Family) -> Names {
    let usual_mlp = ["intermediate.dense", "output.dense", "output.LayerNorm"];
    let (layers, own, mlp) = match family {
        Family::DistilBert => (
            "transformer.layer",
            ["attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm"],
            ["ffn.lin1", "ffn.lin2", "output_layer_norm"],
        ),
        Family::Mpnet => (
            "encoder.layer",
            ["attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o", "attention.LayerNorm"],
            usual_mlp,
        ),
        _ => (
            "encoder.layer",
            ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
             "attention.output.LayerNorm"],
            usual_mlp,
        ),
    };
    Names {
        positions: Some("embeddings.position_embeddings"),
        relative: Some("encoder.relative_attention_bias"),
        first_norm: Some("embeddings.LayerNorm"),
        layers,
        last_norm: None,
        layer: LayerNames { own, cross: None, mlp, gate: None, scales: None },
    }
}
