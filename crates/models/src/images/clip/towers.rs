//! CLIP's two transformers, each with its projection into the space that they share.

use einloom::prelude::*;

use super::Settings;
use crate::Result;
use crate::images::patches::{self, Patching};
use crate::source::Scope;
use crate::transformer::{self, Stack, Wanted, steps};

#[derive(Clone, Debug, Tree)]
pub struct ImageTower {
    #[tree(rename = "vision_model.embeddings.patch_embedding")]
    patches: Conv,
    #[tree(rename = "vision_model.embeddings.class_embedding")]
    class: Tensor,
    #[tree(rename = "vision_model")]
    stack: Stack,
    #[tree(rename = "vision_model.post_layernorm")]
    last_norm: LayerNorm,
    visual_projection: Linear,
    #[tree(static)]
    patching: Patching,
}

impl ImageTower {
    /// From images to `(batch, features)`.
    #[track_caller]
    pub fn forward(&self, images: &Tensor) -> Tensor {
        self.visual_projection.forward(&self.last_norm.forward(&self.tokens(images, Wanted::First).squeeze(1)))
    }

    /// From images to `(batch, steps, width)`.
    #[track_caller]
    pub fn tokens(&self, images: &Tensor, wanted: Wanted) -> Tensor {
        self.patching.check("CLIP", images);
        let x = patches::tokens(&self.class, &self.patches.forward(images));
        self.stack.encode(&x, &steps(&x), None, wanted)
    }

    pub fn load(
        weights: &Scope<'_>,
        &Settings { ref images, patching, features, .. }: &Settings,
    ) -> Result<ImageTower> {
        let (&transformer::Settings { width, epsilon, .. }, tower) = (images, weights.at("vision_model"));
        Ok(ImageTower {
            patches: patching.filters(width).without_bias().load(&tower, "embeddings.patch_embedding")?,
            class: tower.tensor("embeddings.class_embedding", [width])?,
            stack: Stack::load(&tower, images)?,
            last_norm: tower.layer_norm("post_layernorm", width, epsilon)?,
            visual_projection: weights.linear("visual_projection", [width, features], false)?,
            patching,
        })
    }
}

#[derive(Clone, Debug, Tree)]
pub struct TextTower {
    #[tree(rename = "text_model.embeddings.token_embedding")]
    words: Embedding,
    #[tree(rename = "text_model")]
    stack: Stack,
    text_projection: Linear,
    #[tree(static)]
    end: Option<u32>,
}

impl TextTower {
    /// From tokens of `(batch, steps)` to `(batch, features)`. The end token has seen the whole text, and stands for it.
    pub fn forward(&self, tokens: &Tensor) -> Tensor {
        let x = self.stack.encode_causally(&self.words.forward(tokens));
        let ends = self.end.map_or_else(|| tokens.clone(), |end| tokens.eq(end).cast(DType::I32)).argmax(1);
        self.text_projection.forward(&x.take_along_axis(&ends.unsqueeze([1, 2]), 1).squeeze(1))
    }

    pub fn load(weights: &Scope<'_>, settings: &Settings) -> Result<TextTower> {
        let (width, tower) = (settings.texts.width, weights.at("text_model"));
        Ok(TextTower {
            words: tower.embedding("embeddings.token_embedding", settings.vocabulary, width)?,
            stack: Stack::load(&tower, &settings.texts)?,
            text_projection: weights.linear("text_projection", [width, settings.features], false)?,
            end: settings.end,
        })
    }
}
