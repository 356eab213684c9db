//! Writes text with a language model, a token at a time.

mod beams;
mod chat;
mod draw;
mod estimate;
mod jinja;
mod limits;
mod point;
mod request;
mod rules;
mod sampling;
mod session;
mod text;
mod token;
mod writer;

use std::collections::BTreeMap;
use std::fmt;
use std::iter::FusedIterator;
use std::time::Duration;

use self::beams::Search;
pub use self::chat::{ChatTemplate, Message};
pub use self::limits::Limits;
pub use self::request::{Prompter, Request, RequestId};
pub use self::sampling::Sampling;
use self::session::Session;
pub use self::token::{Finish, Token};
use self::writer::Writer;
use crate::language::Design;
use crate::{Error, LanguageModel, Result, Source, Tokenizer};

/// What a generator reads beside the model and the tokenizer.
pub(crate) const FILES: [&str; 2] = [sampling::FILE, chat::FILE];

/// A [`LanguageModel`] with its tokenizer, its caches and its compiled programs.
///
/// It remembers the last sequence, so a prompt that starts as that did, such as the next turn of a conversation, costs
/// only its new tokens.
pub struct Generator {
    session: Session,
    prompter: Prompter,
    limits: Limits,
    running: Option<(RequestId, Job)>,
    waiting: BTreeMap<RequestId, Writer>,
    submitted: u64,
}

impl Generator {
    /// Loads a model and all that goes with it.
    pub fn load(source: &Source) -> Result<Generator> {
        let (design, recommended) = (Design::read(source)?, Sampling::load(source)?);
        let (model, tokenizer) = Tokenizer::load_beside(source, || design.load(source))?;
        Ok(Generator::assemble(Prompter::new(&model, tokenizer, recommended), model))
    }

    /// As [`load`](Self::load), for a model that was loaded from `source` and then changed, as by fine-tuning.
    pub fn new(model: LanguageModel, source: &Source) -> Result<Generator> {
        let recommended = Sampling::load(source)?;
        Ok(Generator::assemble(Prompter::new(&model, Tokenizer::load(source)?, recommended), model))
    }

    fn assemble(prompter: Prompter, model: LanguageModel) -> Generator {
        let (session, limits) = (Session::new(model), Limits::new());
        Generator { session, prompter, limits, running: None, waiting: BTreeMap::new(), submitted: 0 }
    }

    /// Bounds the requests that run together.
    pub fn limits(self, limits: Limits) -> Generator {
        Generator { limits, ..self }
    }

    /// The model.
    pub fn model(&self) -> &LanguageModel {
        self.session.model()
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
        Ok(self.start(self.prompter.generate(prompt, sampling)?))
    }

    /// The assistant's next turn in a conversation. It is what [`generate`](Self::generate) gives after the template's
    /// prompt, but it also ends with the tokenizer's end token, or with the one that the template writes after a reply.
    pub fn reply(
        &mut self,
        template: &ChatTemplate,
        messages: &[Message],
        sampling: &Sampling,
    ) -> Result<Generation<'_>> {
        Ok(self.start(self.prompter.reply(template, messages, sampling)?))
    }

    fn start(&mut self, Request { writer }: Request) -> Generation<'_> {
        self.suspend();
        Generation { job: Job::start(writer, &mut self.session), session: &mut self.session }
    }

    /// Adds a request to those that [`step`](Self::step) works on. One that allows no token is an error, and so is one
    /// that could never fit the [`Limits`].
    pub fn submit(&mut self, request: Request) -> Result<RequestId> {
        let writer = self.prompter.accept(request)?;
        let needed = writer.tokens().len() + writer.remaining() - 1;
        if let Some(room) = self.limits.cache_tokens.filter(|&room| needed > room) {
            return Err(Error::input(format_args!("the request may need {needed} tokens, but the caches hold {room}")));
        }
        self.submitted += 1;
        self.waiting.insert(RequestId(self.submitted), writer);
        Ok(RequestId(self.submitted))
    }

    /// Drops a request, unless it has ended already.
    pub fn cancel(&mut self, id: RequestId) {
        self.running.take_if(|(running, _)| *running == id);
        self.waiting.remove(&id);
    }

    /// Runs the model once, which may give each request no token, one, or several in order. An error ends its request,
    /// and so does a token with a [`finish`](Token::finish).
    pub fn step(&mut self) -> Vec<(RequestId, Result<Token>)> {
        if self.running.is_none() {
            self.running = self.waiting.pop_first().map(|(id, writer)| (id, Job::start(writer, &mut self.session)));
        }
        let given = self.running.as_mut().map(|(id, job)| (*id, job.next(&mut self.session)));
        self.running.take_if(|(_, job)| job.writer.remaining() == 0);
        Vec::from_iter(given)
    }

    /// How many requests have started and not ended.
    pub fn running(&self) -> usize {
        usize::from(self.running.is_some())
    }

    /// How many requests wait for their turn.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Frees the session for something else. Its request goes on later.
    fn suspend(&mut self) {
        self.waiting.extend(self.running.take().map(|(id, job)| (id, job.writer)));
    }

    /// Forgets the last sequence, so that the next prompt is read in full.
    pub fn forget(&mut self) {
        self.suspend();
        self.session.forget();
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("sampling", &self.sampling()).finish_non_exhaustive()
    }
}

/// A text that has the session to itself.
struct Job {
    writer: Writer,
    search: Option<Search>,
}

impl Job {
    fn start(writer: Writer, session: &mut Session) -> Job {
        session.rewind(writer.tokens(), writer.remaining());
        Job { search: writer.beams().map(|beams| Search::new(beams, writer.tokens(), session.sequence())), writer }
    }

    fn next(&mut self, session: &mut Session) -> Result<Token> {
        self.write(session).inspect_err(|_| self.writer.abandon())
    }

    fn write(&mut self, session: &mut Session) -> Result<Token> {
        let Some(search) = &mut self.search else {
            return self.writer.write(session.next_logits(self.writer.tokens())?.as_mut_slice()?);
        };
        let (rules, extent) = self.writer.bounds();
        let id = search.token(self.writer.tokens().len(), session, rules, extent)?;
        self.writer.push(id)
    }
}

/// The tokens of [`Generator::generate`]. Each is computed when it is asked for.
#[must_use = "nothing is generated until this is iterated"]
pub struct Generation<'a> {
    session: &'a mut Session,
    job: Job,
}

impl Generation<'_> {
    /// The tokens that are being continued.
    pub fn prompt(&self) -> &[u32] {
        self.job.writer.prompt()
    }

    /// How much of the time so far went into compiling. A generator compiles once for decoding and once for each size
    /// of a prompt's chunks, and again if its caches must grow.
    pub fn compile_time(&self) -> Duration {
        self.session.compile_time()
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<Token>;

    fn next(&mut self) -> Option<Result<Token>> {
        (self.job.writer.remaining() > 0).then(|| self.job.next(self.session))
    }
}

impl FusedIterator for Generation<'_> {}

impl fmt::Debug for Generation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("remaining", &self.job.writer.remaining()).finish_non_exhaustive()
    }
}
