//! BERT (Devlin et al., 2018).

use einloom::nn::{Activation, AttentionOptions};
use einloom::prelude::*;

use crate::Result;
use crate::encoder::{self, SelfAttention};
use crate::source::{Config, Scope, Weights};

#[derive(Clone, Debug, Tree)]
pub struct Bert {
    #[tree(rename = "embeddings.word_embeddings")]
    words: Embedding,
    #[tree(rename = "embeddings.position_embeddings")]
    positions: Embedding,
    #[tree(rename = "embeddings.token_type_embeddings")]
    segments: Embedding,
    #[tree(rename = "embeddings.LayerNorm")]
    norm: LayerNorm,
    #[tree(rename = "encoder.layer")]
    layers: Vec<Layer>,
}

#[derive(Clone, Debug, Tree)]
struct Layer {
    #[tree(rename = "attention.self")]
    attention: SelfAttention,
    #[tree(rename = "attention.output")]
    after_attention: AddAndNorm,
    #[tree(rename = "intermediate.dense")]
    up: Linear,
    output: AddAndNorm,
    #[tree(static)]
    activation: Activation,
}

/// How each half of a layer ends.
#[derive(Clone, Debug, Tree)]
struct AddAndNorm {
    dense: Linear,
    #[tree(rename = "LayerNorm")]
    norm: LayerNorm,
}

impl Bert {
    /// From tokens of `(batch, steps)` to `(batch, steps, features)`. All are of the first segment, and only those in
    /// `mask` are attended to.
    pub fn forward(&self, tokens: &Tensor, mask: &Tensor) -> Tensor {
        let positions = self.positions.weight().narrow(0, 0, tokens.size(1));
        let x = self.norm.forward(&(self.words.forward(tokens) + self.segments.weight().index(0) + positions));
        let options = AttentionOptions::new().mask(&mask.index(ix![.., None, None]));
        self.layers.iter().fold(x, |x, layer| layer.forward(&x, &options))
    }

    pub fn load(weights: &Weights<'_>, settings: &Settings) -> Result<Bert> {
        let &Settings { encoder: ref settings @ encoder::Settings { width, .. }, words, positions, segments } =
            settings;
        let body = weights.body("bert");
        let tables = body.at("embeddings");
        Ok(Bert {
            words: tables.embedding("word_embeddings", words, width)?,
            positions: tables.table("position_embeddings", positions, width)?,
            segments: tables.table("token_type_embeddings", segments, width)?,
            norm: tables.layer_norm("LayerNorm", width, settings.epsilon)?,
            layers: body.each("encoder.layer", settings.layers, |_, layer| Layer::load(&layer, settings))?,
        })
    }
}

impl Layer {
    fn forward(&self, x: &Tensor, options: &AttentionOptions) -> Tensor {
        let x = self.after_attention.forward(x, &self.attention.forward(x, options));
        self.output.forward(&x, &self.activation.forward(&self.up.forward(&x)))
    }

    fn load(weights: &Scope<'_>, settings: &encoder::Settings) -> Result<Layer> {
        let &encoder::Settings { width, hidden, activation, epsilon, .. } = settings;
        let add_and_norm = |name, inputs| -> Result<AddAndNorm> {
            let weights = weights.at(name);
            let dense = weights.linear("dense", [inputs, width], true)?;
            Ok(AddAndNorm { dense, norm: weights.layer_norm("LayerNorm", width, epsilon)? })
        };
        Ok(Layer {
            attention: SelfAttention::load(&weights.at("attention.self"), settings)?,
            after_attention: add_and_norm("attention.output", width)?,
            up: weights.linear("intermediate.dense", [width, hidden], true)?,
            output: add_and_norm("output", hidden)?,
            activation,
        })
    }
}

impl AddAndNorm {
    fn forward(&self, residual: &Tensor, x: &Tensor) -> Tensor {
        self.norm.forward(&(self.dense.forward(x) + residual))
    }
}

pub struct Settings {
    pub encoder: encoder::Settings,
    pub words: usize,
    pub positions: usize,
    segments: usize,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        config.require("position_embedding_type", "absolute")?;
        config.require("is_decoder", false)?;
        Ok(Settings {
            encoder: encoder::Settings::read(config)?,
            words: config.size("vocab_size")?,
            positions: config.size("max_position_embeddings")?,
            segments: config.optional_size("type_vocab_size")?.unwrap_or(2),
        })
    }
}
