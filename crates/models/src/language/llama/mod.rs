//! Llama (Touvron et al., 2023), and the families that differ from it in details: Qwen2 has some biases, Qwen3
//! normalises queries and keys, and Gemma 2 normalises outputs too and caps its logits.

mod loading;

use einloom::nn::{Activation, AttentionOptions, RmsNorm, Rotary};
use einloom::prelude::*;

pub use self::loading::{Family, Settings};
use super::Past;
use crate::heads;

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
    rotary: Rotary,
    #[tree(static)]
    word_scale: Option<f64>,
    #[tree(static)]
    soft_cap: Option<f64>,
}

#[derive(Clone, Debug, Tree)]
struct Layer {
    self_attn: Attention,
    mlp: Mlp,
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
struct Attention {
    q_proj: Linear,
    k_proj: Linear,
    v_proj: Linear,
    o_proj: Linear,
    q_norm: Option<Norm>,
    k_norm: Option<Norm>,
    #[tree(static)]
    head_features: usize,
    #[tree(static)]
    scale: f64,
    #[tree(static)]
    window: Option<usize>,
    #[tree(static)]
    soft_cap: Option<f64>,
}

#[derive(Clone, Debug, Tree)]
struct Mlp {
    gate_proj: Linear,
    up_proj: Linear,
    down_proj: Linear,
    #[tree(static)]
    activation: Activation,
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
        let rotate = |x: Tensor| self.rotary.forward(&x, &positions);
        let x = self.word_scale.iter().fold(self.words.forward(tokens), |x, &scale| x * scale);
        self.norm.forward(&self.layers.iter().fold(x, |x, layer| layer.forward(&x, &rotate, past)))
    }

    pub(super) fn logits(&self, features: &Tensor) -> Tensor {
        let logits = self.lm_head.as_ref().unwrap_or(&self.words).logits(features);
        self.soft_cap.iter().fold(logits, |logits, &cap| (logits / cap).tanh() * cap)
    }
}

impl Layer {
    fn forward(&self, x: &Tensor, rotate: &dyn Fn(Tensor) -> Tensor, past: &mut Past<'_>) -> Tensor {
        match &self.norms {
            Norms::Before { input_layernorm: first, post_attention_layernorm: second } => {
                let x = x + self.self_attn.forward(&first.forward(x), rotate, past);
                &x + self.mlp.forward(&second.forward(&x))
            }
            Norms::Around {
                input_layernorm: first,
                post_attention_layernorm: second,
                pre_feedforward_layernorm: third,
                post_feedforward_layernorm: fourth,
            } => {
                let x = x + second.forward(&self.self_attn.forward(&first.forward(x), rotate, past));
                &x + fourth.forward(&self.mlp.forward(&third.forward(&x)))
            }
        }
    }
}

impl Attention {
    fn forward(&self, x: &Tensor, rotate: &dyn Fn(Tensor) -> Tensor, past: &mut Past<'_>) -> Tensor {
        let [q, k, v] =
            [&self.q_proj, &self.k_proj, &self.v_proj].map(|it| heads::split(&it.forward(x), self.head_features));
        let q = rotate(self.q_norm.iter().fold(q, |q, norm| norm.forward(&q)));
        let k = rotate(self.k_norm.iter().fold(k, |k, norm| norm.forward(&k)));
        let options = AttentionOptions::new().scale(self.scale);
        let options = self.window.into_iter().fold(options, AttentionOptions::window);
        let options = self.soft_cap.into_iter().fold(options, AttentionOptions::soft_cap);
        self.o_proj.forward(&heads::join(&past.attend(&q, &k, &v, options)))
    }
}

impl Mlp {
    fn forward(&self, x: &Tensor) -> Tensor {
        self.down_proj.forward(&(self.activation.forward(&self.gate_proj.forward(x)) * self.up_proj.forward(x)))
    }
}

impl Norm {
    fn forward(&self, x: &Tensor) -> Tensor {
        if self.centred { self.norm.map(|weight| weight + 1.0).forward(x) } else { self.norm.forward(x) }
    }
}
