//! Models that give a vector for each text.

mod bert;
mod embedder;
mod pooling;

use einloom::prelude::*;

use self::bert::Bert;
pub use self::embedder::Embedder;
use self::pooling::Pooling;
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

impl SentenceModel {
    /// Loads a model, with the pooling that its files for `sentence-transformers` give, or else the mean.
    pub fn load(source: &Source) -> Result<SentenceModel> {
        let config = source.config()?;
        if config.get::<String>("model_type")? != "bert" {
            return Err(config.unsupported("model_type", "bert, to embed texts"));
        }
        Ok(SentenceModel {
            pooling: Pooling::load(source)?,
            vocabulary: config.size("vocab_size")?,
            context: config.size("max_position_embeddings")?,
            features: config.size("hidden_size")?,
            bert: Bert::load(source, &config)?,
        })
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
