//! Makes a network from its settings and its weights.

use super::attention::{Attention, Projections};
use super::family::{Biases, Heads, Style};
use super::{FeedForward, GateAndUp, Layer, Llama, Mlp, Norm, Norms, SelfAttention, Settings};
use crate::Result;
use crate::language::Sizes;
use crate::source::{Scope, Weights};

impl Llama {
    pub(in crate::language) fn load(weights: &Weights<'_>, settings: &Settings) -> Result<Llama> {
        let (&Settings { sizes, width, tied, scales, .. }, body) = (settings, weights.body("model"));
        // The largest matrices come first, while their unpacked copies do not add to the peak of memory.
        let (words, lm_head) = body.words_and_head("embed_tokens", [sizes.vocabulary, width], tied)?;
        Ok(Llama {
            words,
            lm_head,
            layers: body.each("layers", sizes.layers, |index, layer| settings.layer(&layer, index))?,
            norm: settings.norm(&body, "norm", width)?,
            scales,
            layout: settings.mixture.as_ref().map(|mixture| mixture.layout),
        })
    }
}

impl Settings {
    fn layer(&self, weights: &Scope<'_>, index: usize) -> Result<Layer> {
        let (norm, attention) = (|name| self.norm(weights, name, self.width), weights.at("self_attn"));
        let (input_layernorm, post_attention_layernorm) = (norm("input_layernorm")?, norm("post_attention_layernorm")?);
        Ok(Layer {
            self_attn: match self.latent {
                Some(sides) => SelfAttention::Latent(
                    sides
                        .load(&attention, self.width, self.attention_bias, self.turning.clone(), self.score_scale)?
                        .into(),
                ),
                None => SelfAttention::Heads(self.attention(&attention, self.windows[index])?.into()),
            },
            mlp: self.feed_forward(weights, index)?,
            norms: match self.family.style {
                Style::Gemma => Norms::Around {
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
        let bias = self.attention_bias || self.family.biases == Biases::Inputs;
        let projection = |name, heads: usize| weights.linear(name, [self.width, heads * head_features], bias);
        let norm =
            |name| (self.family.heads == Heads::Normed).then(|| self.norm(weights, name, head_features)).transpose();
        Ok(Attention {
            inputs: match self.family.style {
                Style::Phi => Projections::Fused { qkv_proj: projection("qkv_proj", self.heads + 2 * shared_heads)? },
                _ => Projections::Apart {
                    q_proj: projection("q_proj", self.heads)?,
                    k_proj: projection("k_proj", shared_heads)?.into(),
                    v_proj: projection("v_proj", shared_heads)?.into(),
                },
            },
            o_proj: weights.linear("o_proj", [self.heads * head_features, self.width], self.attention_bias)?,
            q_norm: norm("q_norm")?,
            k_norm: norm("k_norm")?,
            turning: window.and(self.local_turning.as_ref()).unwrap_or(&self.turning).clone(),
            head_features,
            scale: self.score_scale,
            window,
            soft_cap: self.score_cap,
        })
    }

    fn feed_forward(&self, layer: &Scope<'_>, index: usize) -> Result<FeedForward> {
        let Some(mixture) = self.mixture.as_ref().filter(|mixture| mixture.is_in(index)) else {
            return Ok(FeedForward::Dense(self.mlp(&layer.at("mlp"), self.hidden)?.into()));
        };
        let block = layer.at(mixture.layout.block);
        let shared = mixture.shared.map(|hidden| self.mlp(&block.at("shared_experts"), hidden)).transpose()?;
        Ok(FeedForward::Sparse(mixture.load(&block, self.width, self.activation, shared)?.into()))
    }

    fn mlp(&self, weights: &Scope<'_>, hidden: usize) -> Result<Mlp> {
        let widening = |name, outputs| weights.linear(name, [self.width, outputs], self.mlp_bias);
        Ok(Mlp {
            gate_and_up: match self.family.style {
                Style::Phi => GateAndUp::Fused { gate_up_proj: widening("gate_up_proj", 2 * hidden)? },
                _ => GateAndUp::Apart {
                    gate_proj: widening("gate_proj", hidden)?,
                    up_proj: widening("up_proj", hidden)?.into(),
                },
            },
            down_proj: weights.linear("down_proj", [hidden, self.width], self.mlp_bias)?,
            activation: self.activation,
        })
    }

    fn norm(&self, weights: &Scope<'_>, name: &str, features: usize) -> Result<Norm> {
        Ok(Norm { norm: weights.rms_norm(name, features, self.epsilon)?, centred: self.family.style == Style::Gemma })
    }
}
