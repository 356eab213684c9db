//! Runs a sentence model on any number of texts, in batches of like length.

use std::fmt;

use einloom::Jit;
use einloom::prelude::*;

use super::recipe::Recipe;
use super::{Design, SentenceModel};
use crate::batches::Capacity;
use crate::text::Sizes;
use crate::{Result, Source, Tokenizer};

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
    /// The prompt's tokens count too.
    capacity: Capacity,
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
        let Sizes { vocabulary, context, .. } = model.encoder.sizes;
        let lengths = model.pooling.skipped + 1..=max_tokens.unwrap_or(tokenizer.max_tokens()).min(context);
        Ok(Embedder {
            capacity: Capacity { lengths, vocabulary },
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
        let tokens = self.tokenizer.encode_within(text, None, self.truncate.then(|| self.capacity.limit()))?;
        self.capacity.check(tokens.get_ids()).map(|()| tokens.get_ids().to_vec())
    }

    /// The vectors of encoded texts, as `(texts, features)`.
    pub fn embed(&self, texts: &[Vec<u32>]) -> Result<Tensor> {
        let vectors = self.capacity.encode(texts, |batch| {
            Ok(self.forward.call(&(self.model.clone(), batch.padded(|text| &texts[text])))?.to_rows::<f32>()?)
        })?;
        let features = self.model.pooling.features(self.model.encoder.sizes.width);
        Ok(Tensor::from_vec([texts.len(), features], vectors.concat()))
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("max_tokens", &self.capacity.limit()).finish_non_exhaustive()
    }
}
