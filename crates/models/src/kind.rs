//! Tells what a model is for, before it is loaded.

use crate::{Result, Source};

/// What a model does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    /// It continues text, as a [`LanguageModel`](crate::LanguageModel).
    Language,
    /// It gives a vector for a text, as a [`SentenceModel`](crate::SentenceModel).
    Sentence,
    /// It labels images, as an [`ImageModel`](crate::ImageModel).
    Image,
}

impl ModelKind {
    /// The kind to load a model as. An unknown architecture counts as a language model, and loading refuses it.
    pub fn of(source: &Source) -> Result<ModelKind> {
        Ok(match source.config()?.get::<String>("model_type")?.as_str() {
            "bert" => ModelKind::Sentence,
            "resnet" | "vit" => ModelKind::Image,
            _ => ModelKind::Language,
        })
    }
}
