//! Llama (Touvron et al., 2023), and the [families](family) that are made of its blocks.

mod attention;
mod family;
mod latent;
mod loading;
mod mixture;
mod routing;
mod settings;
mod windows;

use std::collections::BTreeMap;

use einloom::nn::{Activation, RmsNorm};
use einloom::prelude::*;

use self::attention::Attention;
pub use self::family::FAMILIES;
use self::latent::Latent;
use self::mixture::{Layout, Mixture};
pub use self::settings::Settings;
use super::Past;

#[derive(Clone, Debug, Tree)]
pub struct Llama {
    #[tree(rename = "model.embed_tokens")]
    words: Embedding,
    #[tree(rename = "model.layers")]
    layers: Vec<Layer>,
    #[tree(rename = "model.norm")]
    norm: Norm,
    /// Unless it is tied to the words.
    lm_head: Option<Embedding>,
    #[tree(static)]
    scales: Scales,
    /// How its files hold any experts.
    #[tree(static)]
    layout: Option<Layout>,
}

/// What the words, each half of a layer, and the logits are multiplied by, and the most that a logit may be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Scales {
    words: Option<f64>,
    halves: Option<f64>,
    logits: Option<f64>,
    soft_cap: Option<f64>,
}

#[derive(Clone, Debug, Tree)]
struct Layer {
    self_attn: SelfAttention,
    mlp: FeedForward,
    #[tree(flatten)]
    norms: Norms,
}

#[derive(Clone, Debug, Tree)]
enum Norms {
    /// One before each half of a layer.
    Before { input_layernorm: Norm, post_attention_layernorm: Norm },
    /// One before each half, and one after.
    Around {
        input_layernorm: Norm,
        post_attention_layernorm: Norm,
        pre_feedforward_layernorm: Norm,
        post_feedforward_layernorm: Norm,
    },
}

#[derive(Clone, Debug, Tree)]
enum SelfAttention {
    Heads(Box<Attention>),
    Latent(Box<Latent>),
}

#[derive(Clone, Debug, Tree)]
enum FeedForward {
    Dense(Box<Mlp>),
    Sparse(Box<Mixture>),
}

#[derive(Clone, Debug, Tree)]
struct Mlp {
    #[tree(flatten)]
    gate_and_up: GateAndUp,
    down_proj: Linear,
    #[tree(static)]
    activation: Activation,
}

#[derive(Clone, Debug, Tree)]
enum GateAndUp {
    Apart { gate_proj: Linear, up_proj: Box<Linear> },
    Fused { gate_up_proj: Linear },
}

#[derive(Clone, Debug, Tree)]
struct Norm {
    #[tree(flatten)]
    norm: RmsNorm,
    /// Whether the weight is the scale less one.
    #[tree(static)]
    centred: bool,
}

impl Llama {
    pub(super) fn features(&self, tokens: &Tensor, past: &mut Past<'_>) -> Tensor {
        let positions = past.positions(tokens).unsqueeze(1);
        let x = scaled(self.words.forward(tokens), self.scales.words);
        self.norm
            .forward(&self.layers.iter().fold(x, |x, layer| layer.forward(&x, &positions, past, self.scales.halves)))
    }

    pub(super) fn logits(&self, features: &Tensor) -> Tensor {
        let logits = scaled(self.lm_head.as_ref().unwrap_or(&self.words).logits(features), self.scales.logits);
        self.scales.soft_cap.iter().fold(logits, |logits, &cap| (logits / cap).tanh() * cap)
    }

    /// Its weights, as its family's files hold them.
    pub(super) fn as_stored(&self) -> BTreeMap<String, Tensor> {
        let mut stored = BTreeMap::new();
        self.for_each(|path, leaf| {
            let path = path.to_string();
            let renamed = self.layout.and_then(|layout| layout.stored(&path, leaf));
            stored.extend(renamed.unwrap_or_else(|| vec![(path, leaf.clone())]));
        });
        stored
    }
}

impl Layer {
    fn forward(&self, x: &Tensor, positions: &Tensor, past: &mut Past<'_>, scale: Option<f64>) -> Tensor {
        let mut attend = |x: Tensor| match &self.self_attn {
            SelfAttention::Heads(attention) => attention.forward(&x, positions, past),
            SelfAttention::Latent(attention) => attention.forward(&x, positions, past),
        };
        let feed = |x: Tensor| match &self.mlp {
            FeedForward::Dense(mlp) => mlp.forward(&x),
            FeedForward::Sparse(mixture) => mixture.forward(&x),
        };
        match &self.norms {
            Norms::Before { input_layernorm: first, post_attention_layernorm: second } => {
                let x = x + scaled(attend(first.forward(x)), scale);
                &x + scaled(feed(second.forward(&x)), scale)
            }
            Norms::Around {
                input_layernorm: first,
                post_attention_layernorm: second,
                pre_feedforward_layernorm: third,
                post_feedforward_layernorm: fourth,
            } => {
                let x = x + second.forward(&attend(first.forward(x)));
                &x + fourth.forward(&feed(third.forward(&x)))
            }
        }
    }
}

impl Mlp {
    fn forward(&self, x: &Tensor) -> Tensor {
        let [gate, up] = match &self.gate_and_up {
            GateAndUp::Apart { gate_proj, up_proj } => [gate_proj.forward(x), up_proj.forward(x)],
            GateAndUp::Fused { gate_up_proj } => gate_up_proj.forward(x).chunk(-1),
        };
        self.down_proj.forward(&(self.activation.forward(&gate) * up))
    }
}

impl Norm {
    fn forward(&self, x: &Tensor) -> Tensor {
        if self.centred { self.norm.map(|weight| weight + 1.0).forward(x) } else { self.norm.forward(x) }
    }
}

fn scaled(x: Tensor, scale: Option<f64>) -> Tensor {
    scale.iter().fold(x, |x, &scale| x * scale)
}
