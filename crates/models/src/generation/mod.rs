//! Writes text with a language model, a token at a time.

mod chat;
mod sampling;
mod session;
mod text;

use std::fmt;
use std::iter::FusedIterator;
use std::time::Duration;

pub use self::chat::{ChatTemplate, Message};
use self::sampling::Sampler;
pub use self::sampling::Sampling;
use self::session::Session;
use self::text::{Decoder, Stops};
use crate::tokenizer::check_vocabulary;
use crate::{Error, LanguageModel, Result, Source, Tokenizer};

/// A [`LanguageModel`] with its tokenizer, its caches and its compiled programs.
///
/// It remembers the last sequence, so a prompt that starts as that did, such as the next turn of a conversation, costs
/// only its new tokens.
pub struct Generator {
    session: Session,
    tokenizer: Tokenizer,
    sampling: Sampling,
    /// The tokens with which the model ends a text.
    ends: Vec<u32>,
}

impl Generator {
    /// Loads a model and all that goes with it.
    pub fn load(source: &Source) -> Result<Generator> {
        let (model, tokenizer) = Tokenizer::load_beside(source, || LanguageModel::load(source))?;
        Generator::with_tokenizer(model, tokenizer, source)
    }

    /// As [`load`](Self::load), for a model that was loaded from `source` and then changed, as by fine-tuning.
    pub fn new(model: LanguageModel, source: &Source) -> Result<Generator> {
        Generator::with_tokenizer(model, Tokenizer::load(source)?, source)
    }

    fn with_tokenizer(model: LanguageModel, tokenizer: Tokenizer, source: &Source) -> Result<Generator> {
        let config = source.settings("generation_config.json")?;
        let ends = config.list("eos_token_id")?.or(source.config()?.list("eos_token_id")?).unwrap_or_default();
        Ok(Generator { session: Session::new(model), tokenizer, sampling: Sampling::read(&config)?, ends })
    }

    /// The model.
    pub fn model(&self) -> &LanguageModel {
        self.session.model()
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The sampling that the model's `generation_config.json` recommends.
    pub fn sampling(&self) -> Sampling {
        self.sampling.clone()
    }

    /// The tokens after `prompt`. They end with the model's own end token, at a limit of `sampling`, or once the
    /// model's context is full. A prompt that is empty, or longer than the context, is an error.
    pub fn generate(&mut self, prompt: &[u32], sampling: &Sampling) -> Result<Generation<'_>> {
        let (length, context) = (prompt.len(), self.model().context());
        if prompt.is_empty() {
            return Err(Error::input("the prompt is empty, so there is nothing to continue"));
        } else if length > context {
            return Err(Error::input(format_args!(
                "the prompt has {length} tokens, but the model's context is {context}"
            )));
        }
        check_vocabulary(prompt, self.model().vocabulary())?;
        let sampler = Sampler::new(sampling, prompt)?;
        let mut ends = Vec::from_iter(sampling.stops.iter().filter_map(|stop| self.tokenizer.special(stop)));
        ends.extend(self.ends.iter().filter(|_| !sampling.ignore_end));

        let remaining = sampling.max_tokens.min(context - length + 1);
        Ok(Generation {
            unread: self.session.rewind(prompt, remaining).to_vec(),
            generator: self,
            remaining,
            ends,
            sampler,
            decoder: Decoder::after(prompt),
            stops: Stops::new(&sampling.stops),
        })
    }

    /// Forgets the last sequence, so that the next prompt is read in full.
    pub fn forget(&mut self) {
        self.session.forget();
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").field("sampling", &self.sampling).finish_non_exhaustive()
    }
}

/// The tokens of [`Generator::generate`]. Each is computed when it is asked for.
#[must_use = "nothing is generated until this is iterated"]
pub struct Generation<'a> {
    generator: &'a mut Generator,
    /// The tokens that the model has not seen yet.
    unread: Vec<u32>,
    remaining: usize,
    ends: Vec<u32>,
    sampler: Sampler,
    decoder: Decoder,
    stops: Stops,
}

impl Generation<'_> {
    /// How much of the time so far went into compiling. A generator compiles once for decoding and once for each size
    /// of a prompt's chunks, and again if its caches must grow.
    pub fn compile_time(&self) -> Duration {
        self.generator.session.compile_time()
    }

    fn step(&mut self, last: bool) -> Result<(Token, bool)> {
        let id = self.sampler.choose(self.generator.session.extend(&self.unread)?.as_mut_slice()?)?;
        self.unread = vec![id];
        let ends = self.ends.contains(&id);
        let text = self.decoder.push(&self.generator.tokenizer, (!ends).then_some(id), last || ends)?;
        let (text, stopped) = self.stops.push(&text, last || ends);
        Ok((Token { id, text }, ends || stopped))
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<Token>;

    fn next(&mut self) -> Option<Result<Token>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let step = self.step(self.remaining == 0);
        if !matches!(step, Ok((_, false))) {
            self.remaining = 0;
        }
        Some(step.map(|(token, _)| token))
    }
}

impl FusedIterator for Generation<'_> {}

impl fmt::Debug for Generation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generation").field("remaining", &self.remaining).finish_non_exhaustive()
    }
}

/// A new token, and the text that it adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    id: u32,
    text: String,
}

impl Token {
    /// Its number in the vocabulary.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The text to show now. Part of a character, or what may be the start of a stop, waits for a later token.
    pub fn text(&self) -> &str {
        &self.text
    }
}
