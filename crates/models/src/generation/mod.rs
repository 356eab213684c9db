//! Writes text with a language model, a token at a time.

mod beams;
mod chat;
mod draw;
mod jinja;
mod rules;
mod sampling;
mod session;
mod text;

use std::collections::BTreeSet;
use std::fmt;
use std::iter::FusedIterator;
use std::time::Duration;

use einloom::prelude::*;

use self::beams::Search;
pub use self::chat::{ChatTemplate, Message};
use self::draw::likeliest;
use self::rules::Extent;
pub use self::sampling::Sampling;
use self::session::Session;
use self::text::{Decoder, Stops};
use crate::language::Design;
use crate::tokenizer::check_vocabulary;
use crate::{Error, LanguageModel, Result, Source, Tokenizer};

/// What a generator reads beside the model and the tokenizer.
pub(crate) const FILES: [&str; 2] = [sampling::FILE, chat::FILE];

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
        let (design, (sampling, ends)) = (Design::read(source)?, Sampling::load(source)?);
        let (model, tokenizer) = Tokenizer::load_beside(source, || design.load(source))?;
        Ok(Generator { session: Session::new(model), tokenizer, sampling, ends })
    }

    /// As [`load`](Self::load), for a model that was loaded from `source` and then changed, as by fine-tuning.
    pub fn new(model: LanguageModel, source: &Source) -> Result<Generator> {
        let (sampling, ends) = Sampling::load(source)?;
        Ok(Generator { session: Session::new(model), tokenizer: Tokenizer::load(source)?, sampling, ends })
    }

    /// The model.
    pub fn model(&self) -> &LanguageModel {
        self.session.model()
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The sampling that the model's `generation_config.json` recommends, or without that file, its `config.json`.
    pub fn sampling(&self) -> Sampling {
        self.sampling.clone()
    }

    /// The tokens after `prompt`. They end with the model's own end token, at a limit of `sampling`, or once the
    /// model's context is full. A prompt that is empty, or longer than the context, is an error.
    pub fn generate(&mut self, prompt: &[u32], sampling: &Sampling) -> Result<Generation<'_>> {
        self.start(prompt, sampling, self.ends.clone())
    }

    /// The assistant's next turn in a conversation. It is what [`generate`](Self::generate) gives after the template's
    /// prompt, but it also ends with the tokenizer's end token, or with the one that the template writes after a reply.
    pub fn reply(
        &mut self,
        template: &ChatTemplate,
        messages: &[Message],
        sampling: &Sampling,
    ) -> Result<Generation<'_>> {
        let prompt = self.tokenizer.encode_bare(&template.prompt(messages)?)?;
        let ends = BTreeSet::from_iter(template.ends(&self.tokenizer).chain(self.ends.iter().copied()));
        self.start(&prompt, sampling, Vec::from_iter(ends))
    }

    fn start(&mut self, prompt: &[u32], sampling: &Sampling, mut ends: Vec<u32>) -> Result<Generation<'_>> {
        let (length, context) = (prompt.len(), self.model().context());
        if prompt.is_empty() {
            return Err(Error::input("the prompt is empty, so there is nothing to continue"));
        } else if length > context {
            return Err(Error::input(format_args!(
                "the prompt has {length} tokens, but the model's context is {context}"
            )));
        }
        check_vocabulary(prompt, self.model().vocabulary())?;
        sampling.check()?;
        ends.retain(|_| !sampling.ignore_end);
        ends.extend(sampling.stops.iter().chain(&sampling.closings).filter_map(|stop| self.tokenizer.special(stop)));

        let limit = sampling.limit(length)?.min(context - length + 1);
        self.session.rewind(prompt, limit);
        let beams = sampling.beams.filter(|_| sampling.is_greedy());
        Ok(Generation {
            search: beams.map(|beams| Search::new(beams, prompt, self.session.sequence())),
            generator: self,
            sampling: sampling.clone(),
            tokens: prompt.to_vec(),
            extent: Extent { prompt: length, limit, ends },
            remaining: limit,
            decoder: Decoder::after(prompt),
            stops: Stops::new(&sampling.stops),
            closings: Stops::new(&sampling.closings),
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
    sampling: Sampling,
    search: Option<Search>,
    /// The prompt, and what has followed it.
    tokens: Vec<u32>,
    extent: Extent,
    remaining: usize,
    decoder: Decoder,
    stops: Stops,
    closings: Stops,
}

impl Generation<'_> {
    /// The tokens that are being continued.
    pub fn prompt(&self) -> &[u32] {
        &self.tokens[..self.extent.prompt]
    }

    /// How much of the time so far went into compiling. A generator compiles once for decoding and once for each size
    /// of a prompt's chunks, and again if its caches must grow.
    pub fn compile_time(&self) -> Duration {
        self.generator.session.compile_time()
    }

    /// The next token, and whether the text ends with it.
    fn step(&mut self, last: bool) -> Result<(Token, bool)> {
        let id = self.choose()?;
        self.tokens.push(id);
        let ends = self.extent.ends.contains(&id);
        let text = self.decoder.push(&self.generator.tokenizer, (!ends).then_some(id), last || ends)?;
        let ends = ends || self.closings.push(&text, last).1;
        let (text, stopped) = self.stops.push(&text, last || ends);
        Ok((Token { id, text }, ends || stopped))
    }

    fn choose(&mut self) -> Result<u32> {
        let (session, Sampling { rules, draw, seed, .. }) = (&mut self.generator.session, &self.sampling);
        if let Some(search) = &mut self.search {
            return search.token(self.tokens.len(), session, rules, &self.extent);
        }
        let mut logits = session.next_logits(&self.tokens)?;
        let scores = logits.as_mut_slice()?;
        rules.apply(scores, &self.tokens, &self.extent);
        let (likeliest, peak) = likeliest(scores)?;
        if self.sampling.is_greedy() {
            return Ok(likeliest);
        }
        let number = (self.tokens.len() - self.extent.prompt + 1) as u32;
        let point = Key::new(*seed).fold_in(Tensor::scalar(number)).uniform([1], DType::F64);
        Ok(draw.token(scores, peak, point.item()?))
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
