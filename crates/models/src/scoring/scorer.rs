//! Runs a scoring model on any number of texts, in batches of like length.

use std::fmt;

use einloom::Jit;
use einloom::prelude::*;
use tokenizers::Encoding;

use super::entities::{self, Entity};
use super::{Design, ScoringModel, Task};
use crate::batches::Capacity;
use crate::text::Sizes;
use crate::{Error, Result, Source, Tokenizer};

/// The model, which is packed already, and the tokens, the segments and the mask of a batch.
type Arguments = (ScoringModel, [Tensor; 3]);
type Forward = fn(&Arguments) -> Tensor;

/// A [`ScoringModel`] with its tokenizer and its compiled programs.
///
/// ```no_run
/// use einloom_models::{Scorer, Source, Task};
///
/// let reranker = Scorer::load(&Source::open("cross-encoder/ms-marco-MiniLM-L6-v2")?, Task::Rerank)?;
/// let pairs = ["A loom weaves cloth.", "Rain is due."].map(|passage| reranker.encode_pair("What is a loom?", passage));
/// println!("{}", reranker.logits(&pairs.into_iter().collect::<Result<Vec<_>, _>>()?)?);
/// # Ok::<(), einloom_models::Error>(())
/// ```
pub struct Scorer {
    model: ScoringModel,
    task: Task,
    forward: Jit<Arguments, Tensor, Forward>,
    tokenizer: Tokenizer,
    capacity: Capacity,
    truncate: bool,
}

/// A text, or a pair of them, as a [`Scorer`] takes it.
#[derive(Clone, Debug)]
pub struct Encoded(Encoding);

impl Encoded {
    /// The tokens, with those that the model expects around and between the texts.
    pub fn tokens(&self) -> &[u32] {
        self.0.get_ids()
    }

    /// The segment of each token, for [`ScoringModel::forward`].
    pub fn segments(&self) -> &[u32] {
        self.0.get_type_ids()
    }
}

impl Scorer {
    /// Loads a model and its tokenizer, unless its head was trained for another task.
    pub fn load(source: &Source, task: Task) -> Result<Scorer> {
        let design = Design::read(source, task)?;
        // The prompt of a cross-encoder would go before each query.
        source.settings("config_sentence_transformers.json")?.require("default_prompt_name", ())?;
        let (model, tokenizer) = Tokenizer::load_beside(source, || design.load(&source.for_inference()))?;
        let Sizes { vocabulary, context, .. } = model.encoder.sizes;
        let capacity = Capacity { lengths: 1..=tokenizer.max_tokens().min(context), vocabulary };
        let forward: Forward = |(model, [tokens, segments, mask])| model.forward(tokens, segments, mask);
        Ok(Scorer { model, task, forward: jit(forward), tokenizer, capacity, truncate: false })
    }

    /// Makes it cut a text that is too long, rather than refuse it. Of a pair, the longer is cut first.
    pub fn truncating(self) -> Scorer {
        Scorer { truncate: true, ..self }
    }

    /// The model, for its labels and scores.
    pub fn model(&self) -> &ScoringModel {
        &self.model
    }

    /// One text. More tokens than the model was made for is an error.
    pub fn encode(&self, text: &str) -> Result<Encoded> {
        self.encode_within(text, None)
    }

    /// Two texts, such as a query and a passage.
    pub fn encode_pair(&self, first: &str, second: &str) -> Result<Encoded> {
        self.encode_within(first, Some(second))
    }

    /// The logits of texts, as `(texts, classes)`. It is an error if the model tags.
    pub fn logits(&self, texts: &[Encoded]) -> Result<Tensor> {
        if self.task == Task::Tag {
            return Err(Error::input("a model that tags gives logits for tokens, not for texts"));
        }
        Ok(Tensor::from_vec([texts.len(), self.model.labels().len()], self.run(texts)?.concat()))
    }

    /// The spans of each text that are tagged with something other than `O`. It is an error unless the model tags.
    pub fn entities(&self, texts: &[Encoded]) -> Result<Vec<Vec<Entity>>> {
        if self.task != Task::Tag {
            return Err(Error::input("only a model that tags finds entities"));
        }
        let logits = self.run(texts)?;
        texts.iter().zip(logits).map(|(text, logits)| entities::find(&text.0, &logits, self.model.labels())).collect()
    }

    fn encode_within(&self, first: &str, second: Option<&str>) -> Result<Encoded> {
        let encoding = self.tokenizer.encode_within(first, second, self.truncate.then(|| self.capacity.limit()))?;
        self.capacity.check(encoding.get_ids()).map(|()| Encoded(encoding))
    }

    /// All the logits of each text, padding included.
    fn run(&self, texts: &[Encoded]) -> Result<Vec<Vec<f32>>> {
        self.capacity.encode(&Vec::from_iter(texts.iter().map(Encoded::tokens)), |batch| {
            let (tokens, mask) = batch.padded(|text| texts[text].tokens());
            let (segments, _) = batch.padded(|text| texts[text].segments());
            let logits = self.forward.call(&(self.model.clone(), [tokens, segments, mask]))?.to_vec::<f32>()?;
            Ok(logits.chunks(logits.len() / batch.texts.len()).map(<[f32]>::to_vec).collect())
        })
    }
}

impl fmt::Debug for Scorer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scorer").field("task", &self.task).field("labels", &self.model.labels()).finish_non_exhaustive()
    }
}
