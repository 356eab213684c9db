//! Tells what a model is for, before it is loaded.

use crate::images::Family;
use crate::{Result, Source, Task, sentences, text, translation};

/// What a model does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    /// It continues text, as a [`LanguageModel`](crate::LanguageModel).
    Language,
    /// It gives a vector for a text, as a [`SentenceModel`](crate::SentenceModel).
    Sentence,
    /// It gives logits for a text or its tokens, as a [`ScoringModel`](crate::ScoringModel).
    Scoring(Task),
    /// It writes one text for another, as a [`TranslationModel`](crate::TranslationModel).
    Translation,
    /// It writes down speech, as a [`SpeechModel`](crate::SpeechModel).
    Speech,
    /// It is an [`ImageEncoder`](crate::ImageEncoder), and with a classifier, an [`ImageModel`](crate::ImageModel).
    Image,
    /// It compares images with texts, as a [`Clip`](crate::Clip).
    ImageAndText,
}

impl ModelKind {
    /// The kind to load a model as. An unknown architecture counts as a language model, and loading refuses it.
    pub fn of(source: &Source) -> Result<ModelKind> {
        let config = source.config()?;
        if let Ok(family) = Family::read(&config) {
            return Ok(if family == Family::Clip { ModelKind::ImageAndText } else { ModelKind::Image });
        }
        Ok(match config.get::<String>("model_type")?.as_str() {
            family if text::FAMILIES.contains(&family) => match Task::of(&config)? {
                Some(task) if !sentences::are_pooled(source)? => ModelKind::Scoring(task),
                _ => ModelKind::Sentence,
            },
            family if translation::FAMILIES.contains(&family) => ModelKind::Translation,
            "whisper" => ModelKind::Speech,
            _ => ModelKind::Language,
        })
    }
}
