//! Runs a sentence model on any number of texts, in batches of like length.

use std::fmt;
use std::ops::RangeInclusive;

use einloom::Jit;
use einloom::prelude::*;

use super::recipe::Recipe;
use super::{Design, SentenceModel};
use crate::tokenizer::check_vocabulary;
use crate::{Error, Result, Source, Tokenizer};

/// About how many tokens run together. Products are then at full speed, and more would only leave the caches.
const BATCH_TOKENS: usize = 768;
/// Texts up to this long are padded only to the longest in their batch, since a few tokens more would be a large share of
/// their work. Longer ones are padded to a multiple of the step, so that they share programs.
const SHORT: usize = 32;
const LENGTH_STEP: usize = 8;

/// The model, and the tokens and the mask of a batch. The model is packed already, and were it captured, its programs
/// might keep a second copy of the matrices.
type Arguments = (SentenceModel, (Tensor, Tensor));
type Forward = fn(&Arguments) -> Tensor;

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
    model: SentenceModel,
    forward: Jit<Arguments, Tensor, Forward>,
    tokenizer: Tokenizer,
    prompt: String,
    lowercase: bool,
    truncate: bool,
    /// How many tokens a text may have, with the prompt's.
    lengths: RangeInclusive<usize>,
}

impl Embedder {
    /// Loads a model and its tokenizer.
    pub fn load(source: &Source) -> Result<Embedder> {
        let design = Design::read(source)?;
        // Plain matrices would be packed again at each call.
        let (mut model, tokenizer) = Tokenizer::load_beside(source, || design.load(&source.for_inference()))?;
        let Recipe { prompt, pools_prompt, lowercase, max_tokens, .. } = design.recipe;
        if !pools_prompt && !prompt.is_empty() {
            model.pooling.skipped =
                tokenizer.prefix_length(&if lowercase { prompt.to_lowercase() } else { prompt.clone() })?;
        }
        let forward: Forward = |(model, (tokens, mask))| model.forward(tokens, mask);
        Ok(Embedder {
            lengths: model.pooling.skipped + 1..=max_tokens.unwrap_or(tokenizer.max_tokens()).min(model.context),
            model,
            forward: jit(forward),
            tokenizer,
            prompt,
            lowercase,
            truncate: false,
        })
    }

    /// Makes [`encode`](Self::encode) cut a text that is too long, rather than refuse it.
    pub fn truncating(self) -> Embedder {
        Embedder { truncate: true, ..self }
    }

    /// The tokens of a text, after the model's default prompt if it has one. More than the model was made for is an error.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let text = &format!("{}{text}", self.prompt);
        let text = if self.lowercase { &text.to_lowercase() } else { text };
        let tokens = if self.truncate {
            self.tokenizer.encode_within(text, *self.lengths.end())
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
        let features = self.model.features;
        let mut vectors = vec![0.0; texts.len() * features];
        while let Some(&longest) = order.last() {
            let steps = self.steps(texts[longest].len());
            let batch = order.split_off(order.len().saturating_sub(BATCH_TOKENS.div_ceil(steps)));
            let padded = padded(&Vec::from_iter(batch.iter().map(|&text| &texts[text][..])), steps);
            let pooled = self.forward.call(&(self.model.clone(), padded))?;
            for (&text, vector) in batch.iter().zip(pooled.to_vec::<f32>()?.chunks(features)) {
                vectors[text * features..][..features].copy_from_slice(vector);
            }
        }
        Ok(Tensor::from_vec([texts.len(), features], vectors))
    }

    /// What a batch is padded to, if its longest text has this length.
    fn steps(&self, length: usize) -> usize {
        if length <= SHORT { length } else { length.next_multiple_of(LENGTH_STEP).min(*self.lengths.end()) }
    }

    fn check(&self, tokens: &[u32]) -> Result<()> {
        let (count, least, limit) = (tokens.len(), self.lengths.start(), self.lengths.end());
        if !self.lengths.contains(&count) {
            return Err(Error::input(format_args!(
                "the text has {count} tokens, but the model takes from {least} to {limit}"
            )));
        }
        check_vocabulary(tokens, self.model.vocabulary)
    }
}

/// The tokens and the mask of a batch.
fn padded(texts: &[&[u32]], steps: usize) -> (Tensor, Tensor) {
    let cells = texts.iter().flat_map(|tokens| (0..steps).map(|step| tokens.get(step)));
    let (tokens, mask): (Vec<i32>, Vec<bool>) =
        cells.map(|cell| cell.map_or((0, false), |&token| (token as i32, true))).unzip();
    (Tensor::from_vec([texts.len(), steps], tokens), Tensor::from_vec([texts.len(), steps], mask))
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("max_tokens", self.lengths.end()).finish_non_exhaustive()
    }
}
