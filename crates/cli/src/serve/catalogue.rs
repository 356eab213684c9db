//! The models that are served, under the names that `--model` gave them.

use std::future;
use std::sync::{Arc, OnceLock};

use anyhow::{bail, ensure};
use axum::http::StatusCode;
use einloom_models::{ChatTemplate, Embedder, Grammars, Limits, ModelKind, Prompter, Request, Scorer, Source, Task};
use futures_util::future::select_all;

use super::Options;
use super::batched::Batched;
use super::engine::Engine;
use super::failure::{Failure, Result};
use super::metrics::Metrics;

pub struct Catalogue {
    writers: Vec<(String, Arc<Language>)>,
    embedders: Vec<(String, Arc<Batched<Embedder>>)>,
    rerankers: Vec<(String, Arc<Batched<Scorer>>)>,
}

/// A model that writes text.
pub struct Language {
    pub prompter: Prompter,
    /// A model without one can still continue texts.
    pub template: einloom_models::Result<ChatTemplate>,
    pub engine: Engine,
    cache_tokens: usize,
    /// Whether a window lets a text pass the model's context.
    rolls: bool,
    grammars: OnceLock<einloom_models::Result<Grammars>>,
}

impl Catalogue {
    pub fn load(options: &Options, metrics: &Arc<Metrics>) -> anyhow::Result<Catalogue> {
        let mut catalogue = Catalogue { writers: Vec::new(), embedders: Vec::new(), rerankers: Vec::new() };
        for model in &options.model {
            let name = model.display().to_string();
            ensure!(catalogue.names().all(|other| other != name), "{name} is given twice");
            let source = options.weights.source(model)?;
            match ModelKind::of(&source)? {
                ModelKind::Language => {
                    catalogue.writers.push((name, Language::load(&source, options, metrics)?.into()))
                }
                ModelKind::Sentence => catalogue.embedders.push((name, Batched::new(Embedder::load(&source)?))),
                ModelKind::Scoring(task @ Task::Rerank) => {
                    catalogue.rerankers.push((name, Batched::new(Scorer::load(&source, task)?)));
                }
                _ => bail!("{name}: only language models, sentence models and rerankers can be served"),
            }
        }
        Ok(catalogue)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        fn of<M>(models: &[(String, M)]) -> impl Iterator<Item = &str> {
            models.iter().map(|(name, _)| name.as_str())
        }
        of(&self.writers).chain(of(&self.embedders)).chain(of(&self.rerankers))
    }

    /// The language model of this name, or without a name the first.
    pub fn writer(&self, name: Option<String>) -> Result<(String, Arc<Language>)> {
        self.find(&self.writers, name, "write text")
    }

    /// The sentence model of this name, or without a name the first.
    pub fn embedder(&self, name: Option<String>) -> Result<(String, Arc<Batched<Embedder>>)> {
        self.find(&self.embedders, name, "embed texts")
    }

    /// The reranker of this name, or without a name the first.
    pub fn reranker(&self, name: Option<String>) -> Result<(String, Arc<Batched<Scorer>>)> {
        self.find(&self.rerankers, name, "rerank")
    }

    /// Refuses a name that no model has.
    pub fn check(&self, name: &str) -> Result<()> {
        if self.names().any(|known| known == name) {
            return Ok(());
        }
        let cause = format!("there is no model `{name}`: this server has {}", Vec::from_iter(self.names()).join(", "));
        Err(Failure::new(StatusCode::NOT_FOUND, cause).code("model_not_found"))
    }

    /// Waits until a model's thread fails, and gives the model's name.
    pub async fn breakdown(&self) -> &str {
        if self.writers.is_empty() {
            return future::pending().await;
        }
        let ((), index, _) = select_all(self.writers.iter().map(|(_, model)| Box::pin(model.engine.breakdown()))).await;
        &self.writers[index].0
    }

    fn find<M: Clone>(&self, models: &[(String, M)], name: Option<String>, job: &str) -> Result<(String, M)> {
        name.iter().try_for_each(|name| self.check(name))?;
        let found = models.iter().find(|(known, _)| name.as_ref().is_none_or(|name| name == known));
        found.cloned().ok_or_else(|| match name {
            Some(name) => Failure::in_field("model", format_args!("{name} cannot {job}")),
            None => Failure::in_field("model", format_args!("no model of this server can {job}")),
        })
    }
}

impl Language {
    fn load(source: &Source, options: &Options, metrics: &Arc<Metrics>) -> anyhow::Result<Language> {
        let cache_tokens = options.cache_tokens.get() as usize;
        let limits = Limits::new().requests(options.parallel.get().into()).cache_tokens(cache_tokens);
        let mut generator = options.manner.generator(source, limits)?;
        generator.prepare()?;
        Ok(Language {
            prompter: generator.prompter().clone(),
            template: ChatTemplate::load(source).map(ChatTemplate::literal),
            cache_tokens,
            rolls: options.manner.context(&generator) > generator.model().context(),
            engine: Engine::start(generator, metrics.clone())?,
            grammars: OnceLock::new(),
        })
    }

    /// Ends a text where the caches are full. One that rolls never fills them, but it too must end.
    pub fn fit(&self, request: Request) -> Result<Request> {
        let dropped = if self.rolls { request.prompt().len() - 1 } else { 0 };
        Ok(request.within(dropped + self.cache_tokens)?)
    }

    /// Their index of the vocabulary is built for the first request that needs it.
    pub fn grammars(&self) -> Result<&Grammars> {
        self.grammars.get_or_init(|| Grammars::new(&self.prompter)).as_ref().map_err(Failure::internal)
    }
}
