//! Runs a sentence model on any number of texts, in batches of like length.

use std::fmt;

use einloom::Jit;
use einloom::prelude::*;

use super::SentenceModel;
use crate::tokenizer::check_vocabulary;
use crate::{Error, Result, Source, Tokenizer};

/// The most texts in a batch.
const BATCH: usize = 32;
/// Short batches are padded only to their longest text, since a few tokens more would be a large share of their work.
/// Longer ones are padded to a multiple of this, so that they share programs.
const LENGTH_STEP: usize = 16;

type Forward = Box<dyn Fn(&(Tensor, Tensor)) -> Tensor + Send + Sync>;

/// A [`SentenceModel`] with its tokenizer and its compiled programs.
///
/// ```no_run
/// use einloom_models::{Embedder, Source};
///
/// let embedder = Embedder::load(&Source::open("sentence-transformers/all-MiniLM-L6-v2")?)?;
/// let vectors = embedder.embed(&[embedder.encode("A loom weaves cloth.")?, embedder.encode("Rain is due.")?])?;
/// println!("{}", vectors.matmul(&vectors.t()));
/// # Ok::<(), einloom_models::Error>(())
/// ```
pub struct Embedder {
    forward: Jit<(Tensor, Tensor), Tensor, Forward>,
    tokenizer: Tokenizer,
    lowercase: bool,
    truncate: bool,
    max_tokens: usize,
    vocabulary: usize,
    features: usize,
}

impl Embedder {
    /// Loads a model and its tokenizer.
    pub fn load(source: &Source) -> Result<Embedder> {
        let (model, tokenizer) = Tokenizer::load_beside(source, || SentenceModel::load(source))?;
        let SentenceModel { vocabulary, context, features, .. } = model;
        let settings = source.settings("sentence_bert_config.json")?;
        let forward: Forward = Box::new(move |(tokens, mask)| model.forward(tokens, mask));
        Ok(Embedder {
            forward: jit(forward),
            tokenizer,
            lowercase: settings.or("do_lower_case", false)?,
            truncate: false,
            max_tokens: settings.optional_size("max_seq_length")?.unwrap_or(context).min(context),
            vocabulary,
            features,
        })
    }

    /// Makes [`encode`](Self::encode) cut a text that is too long, rather than refuse it.
    pub fn truncating(self) -> Embedder {
        Embedder { truncate: true, ..self }
    }

    /// The tokens of a text. More than the model was made for is an error.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let text = if self.lowercase { &text.to_lowercase() } else { text };
        let tokens = if self.truncate {
            self.tokenizer.encode_within(text, self.max_tokens)
        } else {
            self.tokenizer.encode(text)
        }?;
        self.check(&tokens).map(|()| tokens)
    }

    /// The vectors of encoded texts, as `(texts, features)`.
    pub fn embed(&self, texts: &[Vec<u32>]) -> Result<Tensor> {
        texts.iter().try_for_each(|tokens| self.check(tokens))?;
        let mut order = Vec::from_iter(0..texts.len());
        order.sort_by_key(|&text| texts[text].len());
        let mut vectors = vec![0.0; texts.len() * self.features];
        for batch in order.chunks(BATCH) {
            let pooled =
                self.forward.call(&self.padded(&Vec::from_iter(batch.iter().map(|&text| &texts[text][..]))))?;
            for (&text, vector) in batch.iter().zip(pooled.to_vec::<f32>()?.chunks(self.features)) {
                vectors[text * self.features..][..self.features].copy_from_slice(vector);
            }
        }
        Ok(Tensor::from_vec([texts.len(), self.features], vectors))
    }

    /// The tokens and the mask of a batch.
    fn padded(&self, texts: &[&[u32]]) -> (Tensor, Tensor) {
        let steps = match texts.iter().map(|tokens| tokens.len()).max().unwrap_or(0) {
            longest if longest <= 2 * LENGTH_STEP => longest,
            longest => longest.next_multiple_of(LENGTH_STEP).min(self.max_tokens),
        };
        let cells = texts.iter().flat_map(|tokens| (0..steps).map(|step| tokens.get(step)));
        let (tokens, mask): (Vec<i32>, Vec<bool>) =
            cells.map(|cell| cell.map_or((0, false), |&token| (token as i32, true))).unzip();
        (Tensor::from_vec([texts.len(), steps], tokens), Tensor::from_vec([texts.len(), steps], mask))
    }

    fn check(&self, tokens: &[u32]) -> Result<()> {
        let (count, limit) = (tokens.len(), self.max_tokens);
        if !(1..=limit).contains(&count) {
            return Err(Error::input(format_args!(
                "the text has {count} tokens, but the model takes from 1 to {limit}"
            )));
        }
        check_vocabulary(tokens, self.vocabulary)
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("max_tokens", &self.max_tokens).finish_non_exhaustive()
    }
}
