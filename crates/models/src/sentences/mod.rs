//! Models that give a vector for each text.

mod embedder;
mod pooling;
mod recipe;

use einloom::prelude::*;

pub use self::embedder::Embedder;
pub(crate) use self::pooling::Pooling;
use self::recipe::Recipe;
pub(crate) use self::recipe::are_pooled;
use crate::source::Weights;
use crate::text::{self, TextEncoder};
use crate::transformer::Wanted;
use crate::{Result, Source};

/// An encoder of text, and the pooling that makes one vector for a text. Its leaves have the names that `transformers`
/// saves.
///
/// An [`Embedder`] runs it on texts.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "BERT", alias = "DistilBERT", alias = "RoBERTa", alias = "MPNet", alias = "ModernBERT")]
pub struct SentenceModel {
    #[tree(flatten)]
    encoder: TextEncoder,
    #[tree(static)]
    pooling: Pooling,
}

/// All that a model's files say of it. It is read whole before any weights are fetched.
struct Design {
    encoder: text::Design,
    recipe: Recipe,
}

impl Design {
    fn read(source: &Source) -> Result<Design> {
        let config = source.config()?;
        let design =
            Design { encoder: text::Design::read(&config, "embed texts")?, recipe: Recipe::read(source, &config)? };
        text::Design::refuse_unread(&config).map(|()| design)
    }

    fn load(&self, source: &Source) -> Result<SentenceModel> {
        let encoder = self.encoder.load(&Weights::open(source)?.body(self.encoder.family.body()))?;
        Ok(SentenceModel { encoder, pooling: self.recipe.pooling })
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
        self.pooling.forward(&self.encoder.forward("SentenceModel", tokens, None, mask, self.pooling.wanted()), mask)
    }

    /// As [`forward`](Self::forward) before the pooling: `(batch, steps, features)`.
    #[track_caller]
    pub fn token_features(&self, tokens: &Tensor, mask: &Tensor) -> Tensor {
        self.encoder.forward("SentenceModel", tokens, None, mask, Wanted::All)
    }
}
