//! Encoders of text with a head that gives logits: to rerank, to classify, or to tag.

mod entities;
mod head;
mod scorer;

use std::path::Path;

use einloom::prelude::*;

pub use self::entities::Entity;
use self::head::Head;
pub use self::scorer::{Encoded, Scorer};
use crate::labels::Labels;
use crate::named::Named;
use crate::source::{Config, Weights};
use crate::text::{self, TextEncoder};
use crate::{Result, Source, tokenizer};

/// What a head gives logits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Each text, or pair of texts.
    Classify,
    /// As that, with one logit, which says how well a passage answers a query.
    Rerank,
    /// Each token.
    Tag,
}

impl Task {
    /// The task that a model's `architectures` name, if any does.
    pub(crate) fn of(config: &Config) -> Result<Option<Task>> {
        let classes: Vec<String> = config.list("architectures")?.unwrap_or_default();
        let has = |head| classes.iter().any(|class| class.ends_with(head));
        Ok(match has("ForSequenceClassification") {
            true if Labels::read(config)?.names.len() == 1 => Some(Task::Rerank),
            true => Some(Task::Classify),
            false => has("ForTokenClassification").then_some(Task::Tag),
        })
    }

    /// Refuses a model unless its head suits this task. A reranker is a classifier too.
    fn check(self, config: &Config) -> Result<()> {
        let wanted = match (self, Task::of(config)?) {
            (Task::Classify | Task::Rerank, Some(Task::Rerank)) => return Ok(()),
            (_, own) if own == Some(self) => return Ok(()),
            (Task::Rerank, Some(Task::Classify)) => return Err(config.unsupported("id2label", "one label, to rerank")),
            (Task::Rerank, _) => "ForSequenceClassification, to rerank",
            (Task::Classify, _) => "ForSequenceClassification, to classify texts",
            (Task::Tag, _) => "ForTokenClassification, to tag",
        };
        Err(config.unsupported("architectures", format_args!("one whose name ends in {wanted}")))
    }
}

/// An encoder of text, with a head for a [`Task`]. Its leaves have the names that `transformers` saves.
///
/// A [`Scorer`] runs it on texts.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "CrossEncoder", alias = "reranker", alias = "NER")]
pub struct ScoringModel {
    #[tree(flatten)]
    encoder: Named<TextEncoder>,
    #[tree(flatten)]
    head: Head,
    #[tree(static)]
    labels: Labels,
}

/// All that a model's files say of it. It is read whole before any weights are fetched.
struct Design {
    encoder: text::Design,
    head: head::Settings,
    labels: Labels,
}

impl Design {
    fn read(source: &Source, task: Task) -> Result<Design> {
        let config = source.config()?;
        let encoder = text::Design::read(&config, "score texts")?;
        task.check(&config)?;
        let head = head::Settings::read(&config, encoder.family, task)?;
        let design = Design { encoder, head, labels: Labels::read(&config)? };
        text::Design::refuse_unread(&config).map(|()| design)
    }

    fn load(&self, source: &Source) -> Result<ScoringModel> {
        let weights = Weights::open(source)?;
        Ok(ScoringModel {
            encoder: Named::load(self.encoder.family.body(), |body| self.encoder.load(&weights.body(body)))?,
            head: self.head.load(&weights.root(), self.encoder.sizes.width, self.labels.names.len())?,
            labels: self.labels.clone(),
        })
    }
}

impl ScoringModel {
    /// Loads a model, unless its head was trained for another task.
    pub fn load(source: &Source, task: Task) -> Result<ScoringModel> {
        Design::read(source, task)?.load(source)
    }

    /// Writes a folder that [`Source::open`] and `transformers` read: these weights and labels, and the other files of
    /// the `source` that they were loaded from, which must not be packed.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        source.save(folder.as_ref(), self, self.labels.written_into(source.config()?), &tokenizer::files(source)?)
    }

    /// The name of each class.
    pub fn labels(&self) -> &[String] {
        &self.labels.names
    }

    /// This model with a new last layer, to be trained for other classes.
    pub fn with_labels(self, key: &Key, labels: &[String]) -> ScoringModel {
        ScoringModel { head: self.head.renewed(key, labels.len()), labels: self.labels.renamed(labels), ..self }
    }

    /// From tokens of `(batch, steps)` to logits of `(batch, classes)`, or to tag, of `(batch, steps, classes)`. The
    /// `segments` are 1 in the second text of a pair, where the family tells them apart so. The bools of `mask` are false
    /// at the padding.
    #[track_caller]
    pub fn forward(&self, tokens: &Tensor, segments: &Tensor, mask: &Tensor) -> Tensor {
        self.head.forward(&self.encoder.forward("ScoringModel", tokens, Some(segments), mask, self.head.wanted()), mask)
    }

    /// What logits of `(..., classes)` say of each class, as for an [`ImageModel`](crate::ImageModel::scores).
    #[track_caller]
    pub fn scores(&self, logits: &Tensor) -> Tensor {
        self.labels.scores(logits)
    }
}
