//! Models that give a vector for each text.

mod bert;
mod embedder;
mod pooling;
mod recipe;

use einloom::prelude::*;

use self::bert::Bert;
pub use self::embedder::Embedder;
use self::pooling::Pooling;
use self::recipe::Recipe;
use crate::source::{Weights, harmless};
use crate::tokenizer::check_batch;
use crate::{Result, Source};

/// BERT, and the pooling that makes one vector for a text. Its leaves have the names that `transformers` saves.
///
/// An [`Embedder`] runs it on texts.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "BERT")]
pub struct SentenceModel {
    #[tree(flatten)]
    bert: Bert,
    #[tree(static)]
    pooling: Pooling,
    #[tree(static)]
    vocabulary: usize,
    #[tree(static)]
    context: usize,
    #[tree(static)]
    features: usize,
}

/// All that a model's files say of it. It is read whole before any weights are fetched.
struct Design {
    bert: bert::Settings,
    recipe: Recipe,
}

impl Design {
    fn read(source: &Source) -> Result<Design> {
        let config = source.config()?;
        if config.get::<String>("model_type")? != "bert" {
            return Err(config.unsupported("model_type", "bert, to embed texts"));
        }
        let design = Design { bert: bert::Settings::read(&config)?, recipe: Recipe::read(source, &config)? };
        config.refuse_unread(&[harmless::MODEL, &[harmless::BERT]].concat()).map(|()| design)
    }

    fn load(&self, source: &Source) -> Result<SentenceModel> {
        Ok(SentenceModel {
            bert: Bert::load(&Weights::open(source)?, &self.bert)?,
            pooling: self.recipe.pooling,
            vocabulary: self.bert.words,
            context: self.bert.positions,
            features: self.recipe.pooling.features(self.bert.encoder.width),
        })
    }
}

impl SentenceModel {
    /// Loads a model, with the pooling that its files for `sentence-transformers` give, or else the mean.
    pub fn load(source: &Source) -> Result<SentenceModel> {
        Design::read(source)?.load(source)
    }

    /// From tokens of `(batch, steps)` to `(batch, features)`. The bools of `mask` are false at the padding.
    #[track_caller]
    pub fn forward(&self, tokens: &Tensor, mask: &Tensor) -> Tensor {
        self.pooling.forward(&self.token_features(tokens, mask), mask)
    }

    /// As [`forward`](Self::forward) before the pooling: `(batch, steps, features)`.
    #[track_caller]
    pub fn token_features(&self, tokens: &Tensor, mask: &Tensor) -> Tensor {
        check_batch("SentenceModel", tokens, self.context);
        assert!(
            mask.has_same_shape(tokens),
            "SentenceModel: a mask of {} does not fit tokens of {}",
            mask.shape(),
            tokens.shape()
        );
        self.bert.forward(tokens, mask)
    }
}
