//! Writes text with a language model, a token at a time.

mod beams;
mod chat;
mod decoding;
mod draw;
mod engine;
mod estimate;
#[cfg(feature = "grammar")]
mod grammar;
mod jinja;
mod limits;
mod message;
mod odds;
mod point;
mod request;
mod rules;
mod sampling;
mod text;
mod timestamps;
mod token;
mod writer;

use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::time::Duration;

pub use self::chat::ChatTemplate;
pub(crate) use self::decoding::Decoding;
pub(crate) use self::draw::likeliest;
pub use self::engine::Drafts;
use self::engine::Engine;
#[cfg(feature = "grammar")]
pub use self::grammar::{Grammar, Grammars};
pub use self::limits::Limits;
pub use self::message::Message;
pub use self::odds::LogProbabilities;
pub use self::request::{Prompter, Request, RequestId};
pub(crate) use self::sampling::Recommended;
pub use self::sampling::Sampling;
pub(crate) use self::timestamps::Timestamps;
pub use self::token::{Finish, Token};
use crate::language::Design;
use crate::{Error, LanguageModel, Result, Source, Tokenizer};

/// What a generator reads beside the model and the tokenizer.
pub(crate) const FILES: [&str; 2] = [sampling::FILE, chat::FILE];

/// The request of a [`Generation`]. It is the oldest, and it goes when anything else is to run.
const SOLE: RequestId = RequestId(0);

/// A [`LanguageModel`] with its tokenizer, its caches and its compiled programs.
///
/// It remembers what it has read for as long as its caches have room, so a prompt that starts as an earlier text did, such
/// as the next turn of a conversation, costs only its new tokens. Neither that, nor other requests, nor [`Drafts`] change a
/// text's tokens.
pub struct Generator {
    engine: Engine,
    prompter: Prompter,
    submitted: u64,
}

impl Generator {
    /// Loads a model and all that goes with it.
    pub fn load(source: &Source) -> Result<Generator> {
        let (design, recommended) = (Design::read(source)?, Recommended::load(source)?);
        let (model, tokenizer) = Tokenizer::load_beside(source, || design.load(source))?;
        Ok(Generator::assemble(model, tokenizer, recommended))
    }

    /// As [`load`](Self::load), for a model that was loaded from `source` and then changed, as by fine-tuning.
    pub fn new(model: LanguageModel, source: &Source) -> Result<Generator> {
        let recommended = Recommended::load(source)?;
        Ok(Generator::assemble(model, Tokenizer::load(source)?, recommended))
    }

    fn assemble(model: LanguageModel, tokenizer: Tokenizer, recommended: Recommended) -> Generator {
        let prompter = Prompter::new(tokenizer, recommended, model.context(), model.vocabulary());
        Generator { engine: Engine::new(model), prompter, submitted: 0 }
    }

    /// Bounds the requests that run together.
    pub fn limits(mut self, limits: Limits) -> Generator {
        self.prompter.context = limits.window.map_or(self.model().context(), |_| usize::MAX);
        self.engine.limits = limits;
        self
    }

    /// Chooses how tokens are guessed ahead. A model with another vocabulary is an error.
    pub fn drafts(mut self, drafts: Drafts) -> Result<Generator> {
        if let Drafts::Model(model) = &drafts
            && let [theirs, own] = [model, self.model()].map(LanguageModel::vocabulary)
            && theirs != own
        {
            return Err(Error::input(format_args!("the draft model knows {theirs} tokens, but the model knows {own}")));
        }
        self.engine.set_drafts(drafts);
        Ok(self)
    }

    /// Compiles every program now. If the [`Limits`] set the size of the caches, no step then waits for one.
    pub fn prepare(&mut self) -> Result<()> {
        self.engine.prepare()
    }

    /// The model.
    pub fn model(&self) -> &LanguageModel {
        self.engine.model()
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        self.prompter.tokenizer()
    }

    /// The sampling that the model's `generation_config.json` recommends, or without that file, its `config.json`.
    pub fn sampling(&self) -> Sampling {
        self.prompter.sampling()
    }

    /// What makes requests for this model. A clone of it serves another thread.
    pub fn prompter(&self) -> &Prompter {
        &self.prompter
    }

    /// The tokens after `prompt`. They end with the model's own end token, at a limit of `sampling`, or once the
    /// model's context is full. A prompt that is empty, or longer than the context, is an error.
    pub fn generate(&mut self, prompt: &[u32], sampling: &Sampling) -> Result<Generation<'_>> {
        self.start(self.prompter.generate(prompt, sampling)?)
    }

    /// The assistant's next turn in a conversation. It is what [`generate`](Self::generate) gives after the template's
    /// prompt, but it also ends with the tokenizer's end token, or with the one that the template writes after a reply.
    pub fn reply(
        &mut self,
        template: &ChatTemplate,
        messages: &[Message],
        sampling: &Sampling,
    ) -> Result<Generation<'_>> {
        self.start(self.prompter.reply(template, messages, sampling)?)
    }

    fn start(&mut self, request: Request) -> Result<Generation<'_>> {
        self.engine.remove(SOLE);
        let (prompt, compiled_before) = (request.prompt().to_vec(), self.engine.compile_time());
        if request.max_tokens() > 0 {
            self.add(SOLE, request)?;
        }
        Ok(Generation { engine: &mut self.engine, prompt, ready: VecDeque::new(), compiled_before })
    }

    /// Adds a request to those that [`step`](Self::step) works on. One that allows no token is an error, and so is one
    /// that could never fit the [`Limits`].
    pub fn submit(&mut self, request: Request) -> Result<RequestId> {
        self.submitted += 1;
        self.add(RequestId(self.submitted), request).map(|()| RequestId(self.submitted))
    }

    fn add(&mut self, id: RequestId, request: Request) -> Result<()> {
        let writer = self.prompter.accept(request)?;
        self.engine.check(&writer)?;
        self.engine.add(id, writer);
        Ok(())
    }

    /// Drops a request, unless it has ended already.
    pub fn cancel(&mut self, id: RequestId) {
        self.engine.remove(id);
    }

    /// Runs the model once, which may give each request no token, one, or several in order. An error ends its request,
    /// and so does a token with a [`finish`](Token::finish).
    pub fn step(&mut self) -> Vec<(RequestId, Result<Token>)> {
        self.engine.remove(SOLE);
        self.engine.step(self.engine.limits.requests)
    }

    /// How many requests have started and not ended.
    pub fn running(&self) -> usize {
        self.engine.jobs().filter(|&(id, has_started)| id != SOLE && has_started).count()
    }

    /// How many requests wait for their turn.
    pub fn waiting(&self) -> usize {
        self.engine.jobs().filter(|&(id, has_started)| id != SOLE && !has_started).count()
    }

    /// Forgets what it has read, so that the next prompt is read in full.
    pub fn forget(&mut self) {
        self.engine.forget();
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("sampling", &self.sampling()).finish_non_exhaustive()
    }
}

/// The tokens of [`Generator::generate`]. They are computed as they are asked for.
#[must_use = "nothing is generated until this is iterated"]
pub struct Generation<'a> {
    engine: &'a mut Engine,
    prompt: Vec<u32>,
    /// A step gives several where it has guessed right.
    ready: VecDeque<Result<Token>>,
    compiled_before: Duration,
}

impl Generation<'_> {
    /// The tokens that are being continued.
    pub fn prompt(&self) -> &[u32] {
        &self.prompt
    }

    /// How much of the time so far went into compiling. A generator compiles once for each of a few sizes of step, and
    /// again if its caches must grow.
    pub fn compile_time(&self) -> Duration {
        self.engine.compile_time() - self.compiled_before
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<Token>;

    fn next(&mut self) -> Option<Result<Token>> {
        while self.ready.is_empty() && self.engine.jobs().next().is_some_and(|(id, _)| id == SOLE) {
            self.ready.extend(self.engine.step(1).into_iter().map(|(_, token)| token));
        }
        self.ready.pop_front()
    }
}

impl FusedIterator for Generation<'_> {}

impl fmt::Debug for Generation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("prompt", &self.prompt).finish_non_exhaustive()
    }
}
