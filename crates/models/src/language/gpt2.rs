//! GPT-2 (Radford et al., 2019).

use einloom::nn::{Activation, AttentionOptions};
use einloom::prelude::*;

use super::{Past, Sizes};
use crate::source::{Config, Weights};
use crate::{Result, heads};

#[derive(Clone, Debug, Tree)]
pub struct Gpt2 {
    #[tree(rename = "transformer.wte")]
    words: Embedding,
    #[tree(rename = "transformer.wpe")]
    positions: Embedding,
    #[tree(rename = "transformer.h")]
    blocks: Vec<Block>,
    #[tree(rename = "transformer.ln_f")]
    norm: LayerNorm,
    /// Unless it is tied to the words.
    lm_head: Option<Embedding>,
}

#[derive(Clone, Debug, Tree)]
struct Block {
    ln_1: LayerNorm,
    #[tree(rename = "attn.c_attn")]
    qkv: Linear,
    #[tree(rename = "attn.c_proj")]
    projection: Linear,
    ln_2: LayerNorm,
    #[tree(rename = "mlp.c_fc")]
    up: Linear,
    #[tree(rename = "mlp.c_proj")]
    down: Linear,
    #[tree(static)]
    head_features: usize,
    #[tree(static)]
    scale: f64,
    #[tree(static)]
    activation: Activation,
}

impl Block {
    fn forward(&self, x: &Tensor, past: &mut Past<'_>) -> Tensor {
        let [q, k, v] =
            self.qkv.forward(&self.ln_1.forward(x)).chunk(-1).map(|it| heads::split(&it, self.head_features));
        let attended = past.attend(&q, &k, &v, AttentionOptions::new().scale(self.scale));
        let x = x + self.projection.forward(&heads::join(&attended));
        &x + self.down.forward(&self.activation.forward(&self.up.forward(&self.ln_2.forward(&x))))
    }
}

impl Gpt2 {
    pub(super) fn features(&self, tokens: &Tensor, past: &mut Past<'_>) -> Tensor {
        // The padding of a prompt's last chunk may lie past the context.
        let positions = past.positions(tokens).clamp(0, self.positions.count() as i32 - 1);
        let x = self.words.forward(tokens) + self.positions.forward(&positions);
        self.norm.forward(&self.blocks.iter().fold(x, |x, block| block.forward(&x, past)))
    }

    pub(super) fn logits(&self, features: &Tensor) -> Tensor {
        self.lm_head.as_ref().unwrap_or(&self.words).logits(features)
    }

    pub(super) fn load(weights: &Weights<'_>, settings: &Settings) -> Result<Gpt2> {
        let &Settings { sizes, width, hidden, activation, epsilon, scale, scale_by_depth, tied } = settings;
        let body = weights.body("transformer");
        let (words, lm_head) = body.words_and_head("wte", [sizes.vocabulary, width], tied)?;
        Ok(Gpt2 {
            words,
            lm_head,
            positions: body.table("wpe", sizes.context, width)?,
            blocks: body.each("h", sizes.layers, |index, block| {
                Ok(Block {
                    ln_1: block.layer_norm("ln_1", width, epsilon)?,
                    qkv: block.transposed_linear("attn.c_attn", [width, 3 * width])?,
                    projection: block.transposed_linear("attn.c_proj", [width, width])?,
                    ln_2: block.layer_norm("ln_2", width, epsilon)?,
                    up: block.transposed_linear("mlp.c_fc", [width, hidden])?,
                    down: block.transposed_linear("mlp.c_proj", [hidden, width])?,
                    head_features: sizes.head_features,
                    scale: if scale_by_depth { scale / (index + 1) as f64 } else { scale },
                    activation,
                })
            })?,
            norm: body.layer_norm("ln_f", width, epsilon)?,
        })
    }

    /// The leaves as files hold them, with the blocks' matrices transposed.
    pub(super) fn as_stored(&self) -> impl Tree {
        let blocks = Tree::map(&self.blocks, |leaf| if leaf.rank() == 2 { leaf.t() } else { leaf.clone() });
        Gpt2 { blocks, ..self.clone() }
    }
}

pub struct Settings {
    pub(super) sizes: Sizes,
    width: usize,
    hidden: usize,
    activation: Activation,
    epsilon: f64,
    scale: f64,
    scale_by_depth: bool,
    tied: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let (width, head_features) = (config.size("n_embd")?, config.quotient("n_embd", "n_head")?);
        Ok(Settings {
            sizes: Sizes {
                vocabulary: config.size("vocab_size")?,
                context: config.size("n_positions")?,
                layers: config.size("n_layer")?,
                shared_heads: config.size("n_head")?,
                head_features,
                is_latent: false,
            },
            width,
            hidden: config.optional_size("n_inner")?.unwrap_or(4 * width),
            activation: config.activation("activation_function", Activation::GeluTanh)?,
            epsilon: config.positive("layer_norm_epsilon")?.unwrap_or(1e-5),
            scale: if config.or("scale_attn_weights", true)? { (head_features as f64).sqrt().recip() } else { 1.0 },
            scale_by_depth: config.or("scale_attn_by_inverse_layer_idx", false)?,
            tied: config.or("tie_word_embeddings", true)?,
        })
    }
}
