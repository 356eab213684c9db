//! One text as it is written: from logits to tokens, and from those to text. It knows no model.

use super::beams::Beams;
use super::draw::likeliest;
use super::point::point;
use super::rules::{Extent, Rules};
use super::text::{Decoder, Stops};
use super::{Finish, LogProbabilities, Sampling, Token};
use crate::{Result, Tokenizer};

/// Each token follows from the seed, the tokens before it and the logits, however those were computed.
#[derive(Clone)]
pub struct Writer {
    tokenizer: Tokenizer,
    sampling: Sampling,
    /// The prompt, and what has followed it.
    tokens: Vec<u32>,
    extent: Extent,
    /// Those of the extent's ends that the sampling names as stops.
    stop_tokens: Vec<u32>,
    remaining: usize,
    decoder: Decoder,
    stops: Stops,
    closings: Stops,
    #[cfg(feature = "grammar")]
    grammar: Option<super::Grammar>,
}

impl Writer {
    /// A writer of at most `limit` tokens after `prompt`, for a model that `ends` a text with these tokens.
    pub fn new(tokenizer: &Tokenizer, prompt: &[u32], sampling: &Sampling, limit: usize, ends: &[u32]) -> Writer {
        let ends = if sampling.ignore_end { &[] } else { ends };
        let stop_texts = sampling.stops.iter().chain(&sampling.closings);
        let stop_tokens = Vec::from_iter(stop_texts.filter_map(|stop| tokenizer.special(stop)));
        Writer {
            tokenizer: tokenizer.clone(),
            sampling: sampling.clone(),
            tokens: prompt.to_vec(),
            extent: Extent { prompt: prompt.len(), limit, ends: [ends, &stop_tokens].concat(), source: None },
            stop_tokens,
            remaining: limit,
            decoder: Decoder::after(prompt),
            stops: Stops::new(&sampling.stops),
            closings: Stops::new(&sampling.closings),
            #[cfg(feature = "grammar")]
            grammar: None,
        }
    }

    #[cfg(feature = "grammar")]
    pub fn hold_to(&mut self, grammar: super::Grammar) {
        (self.grammar, self.sampling.beams) = (Some(grammar), Beams::ONE);
    }

    /// Says which tokens an encoder has read for this text.
    pub fn follow(&mut self, source: &[u32]) {
        self.extent.source = Some(source.to_vec());
    }

    /// Lowers the limit of a text that has not started.
    pub fn shorten(&mut self, limit: usize) {
        self.remaining = self.remaining.min(limit);
        self.extent.limit = self.remaining;
    }

    /// The prompt, and what has followed it.
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn prompt(&self) -> &[u32] {
        &self.tokens[..self.extent.prompt]
    }

    /// The most tokens that may still come: none after a finish or an error.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// The search that is to choose the tokens and [`push`](Self::push) them, if the sampling asks for one.
    pub fn beams(&self) -> Option<Beams> {
        self.sampling.search()
    }

    /// What a search must keep to.
    pub fn bounds(&self) -> (&Rules, &Extent) {
        (&self.sampling.rules, &self.extent)
    }

    /// Chooses the next token by the `logits` after [`tokens`](Self::tokens), which it may overwrite, and adds it.
    pub fn write(&mut self, logits: &mut [f32]) -> Result<Token> {
        let chosen = match self.sampling.rivals {
            None => self.choose(logits).map(|id| (id, None)),
            Some(count) => self
                .choose(&mut logits.to_vec())
                .and_then(|id| Ok((id, Some(LogProbabilities::new(logits, id, count)?)))),
        };
        let (id, log_probabilities) = chosen.inspect_err(|_| self.abandon())?;
        Ok(Token { log_probabilities, ..self.push(id)? })
    }

    /// Adds a token that was chosen elsewhere.
    pub fn push(&mut self, id: u32) -> Result<Token> {
        self.remaining = self.remaining.checked_sub(1).expect("a finished text takes no more tokens");
        self.tokens.push(id);
        let token = self.decode(id);
        if !matches!(token, Ok(Token { finish: None, .. })) {
            self.abandon();
        }
        token
    }

    /// Ends the text where it stands.
    pub fn abandon(&mut self) {
        self.remaining = 0;
    }

    fn choose(&mut self, scores: &mut [f32]) -> Result<u32> {
        let Sampling { rules, draw, seed, .. } = &self.sampling;
        rules.apply(scores, &self.tokens, &self.extent);
        #[cfg(feature = "grammar")]
        if let Some(grammar) = &mut self.grammar {
            grammar.restrict(scores, &self.extent.ends)?;
        }
        let (likeliest, peak) = likeliest(scores)?;
        if self.sampling.is_greedy() {
            return Ok(likeliest);
        }
        let number = self.tokens.len() - self.extent.prompt + 1;
        Ok(draw.token(scores, peak, point(*seed, number as u32)))
    }

    fn decode(&mut self, id: u32) -> Result<Token> {
        let ends = self.extent.ends.contains(&id);
        let complete = !ends && self.completes_grammar(id)?;
        let last = complete || self.remaining == 0;
        let text = self.decoder.push(&self.tokenizer, (!ends).then_some(id), last || ends)?;
        let closed = !ends && self.closings.push(&text, last).1;
        let (text, stopped) = self.stops.push(&text, last || ends || closed);
        let finish = if stopped || closed || complete || self.stop_tokens.contains(&id) {
            Some(Finish::Stop)
        } else if ends && !(last && self.sampling.rules.forces_end()) {
            Some(Finish::End)
        } else {
            last.then_some(Finish::Length)
        };
        Ok(Token { id, text, finish, log_probabilities: None })
    }

    #[cfg(feature = "grammar")]
    fn completes_grammar(&mut self, id: u32) -> Result<bool> {
        self.grammar.as_mut().map_or(Ok(false), |grammar| grammar.advance(id))
    }

    #[cfg(not(feature = "grammar"))]
    fn completes_grammar(&self, _: u32) -> Result<bool> {
        Ok(false)
    }
}
