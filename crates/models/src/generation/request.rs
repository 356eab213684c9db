//! A text to be written, prepared and checked away from the thread that runs the model.

use std::collections::BTreeSet;
use std::fmt;

use super::writer::Writer;
use super::{ChatTemplate, Message, Recommended, Sampling};
use crate::tokenizer::check_vocabulary;
use crate::{Error, Result, Tokenizer};

/// Few tokens are longer, so a start of so many bytes for each place in the context tends to overflow it.
const BYTES_PER_TOKEN: usize = 8;
/// Cutting a text changes only the tokens of its last word, and adds far fewer than these.
const TOKENS_AT_A_CUT: usize = 256;

/// A prompt with its sampling, for [`Generator::submit`](crate::Generator::submit). A [`Prompter`] makes it.
#[derive(Clone)]
pub struct Request {
    pub(super) writer: Writer,
}

impl Request {
    /// The tokens to continue.
    pub fn prompt(&self) -> &[u32] {
        self.writer.prompt()
    }

    /// The most tokens that may follow them, within the model's context.
    pub fn max_tokens(&self) -> usize {
        self.writer.remaining()
    }

    /// Ends the text as if the model's context were so many tokens. A longer prompt is an error.
    pub fn within(mut self, context: usize) -> Result<Request> {
        self.writer.shorten(room_after(self.prompt(), context)?);
        Ok(self)
    }

    /// Allows only tokens that keep to a grammar, and ends the text once that is complete. It replaces beam search.
    #[cfg(feature = "grammar")]
    pub fn held_to(mut self, grammar: &super::Grammar) -> Request {
        self.writer.hold_to(grammar.clone());
        self
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("prompt", &self.prompt()).field("max_tokens", &self.max_tokens()).finish()
    }
}

/// Names a request among those of one generator. A later request has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(super) u64);

/// Makes [`Request`]s for one model, on any thread. [`Generator::prompter`](crate::Generator::prompter) gives it.
#[derive(Clone, Debug)]
pub struct Prompter {
    tokenizer: Tokenizer,
    sampling: Sampling,
    /// The tokens with which the model ends a text.
    ends: Vec<u32>,
    /// The most tokens of a text that the model reads.
    pub(super) context: usize,
    vocabulary: usize,
}

impl Prompter {
    pub(crate) fn new(tokenizer: Tokenizer, recommended: Recommended, context: usize, vocabulary: usize) -> Prompter {
        Prompter { tokenizer, sampling: recommended.sampling, ends: recommended.ends, context, vocabulary }
    }

    /// The model's tokenizer.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The sampling that the model recommends.
    pub fn sampling(&self) -> Sampling {
        self.sampling.clone()
    }

    /// How many tokens the model knows.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    /// The tokens of a prompt, as [`Tokenizer::encode`] gives them. A text far beyond the model's context is refused by its start.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        encode_prompt(text, self.context, |text| self.tokenizer.encode(text))
    }

    /// A request for what [`Generator::generate`](crate::Generator::generate) gives.
    pub fn generate(&self, prompt: &[u32], sampling: &Sampling) -> Result<Request> {
        self.request(prompt, sampling, &self.ends)
    }

    /// A request for what [`Generator::reply`](crate::Generator::reply) gives.
    pub fn reply(&self, template: &ChatTemplate, messages: &[Message], sampling: &Sampling) -> Result<Request> {
        let text = template.marked_prompt(&self.tokenizer, messages)?;
        let prompt = encode_prompt(&text, self.context, |text| template.encode(&self.tokenizer, text))?;
        let ends = BTreeSet::from_iter(template.ends(&self.tokenizer).chain(self.ends.iter().copied()));
        self.request(&prompt, sampling, &Vec::from_iter(ends))
    }

    /// The writer of a request that is to be submitted. It may have been made for another model.
    pub(super) fn accept(&self, Request { writer }: Request) -> Result<Writer> {
        match (writer.remaining(), self.room_after(writer.prompt())?) {
            (0, _) => Err(Error::input("a request must allow at least one token")),
            (limit, room) if limit > room => Err(Error::input("the request is for a model with a longer context")),
            _ => Ok(writer),
        }
    }

    fn request(&self, prompt: &[u32], sampling: &Sampling, ends: &[u32]) -> Result<Request> {
        let room = self.room_after(prompt)?;
        sampling.check()?;
        check_vocabulary(&Vec::from_iter(sampling.rules.bias.keys().copied()), self.vocabulary)?;
        let limit = sampling.limit(prompt.len())?.min(room);
        Ok(Request { writer: Writer::new(&self.tokenizer, prompt, sampling, limit, ends) })
    }

    fn room_after(&self, prompt: &[u32]) -> Result<usize> {
        let room = room_after(prompt, self.context)?;
        check_vocabulary(prompt, self.vocabulary).map(|()| room)
    }
}

/// The tokens of `text`. Ever longer starts of it are tried first, so that refusing it costs in proportion to the `context`.
fn encode_prompt(text: &str, context: usize, encode: impl Fn(&str) -> Result<Vec<u32>>) -> Result<Vec<u32>> {
    let most = context.saturating_add(TOKENS_AT_A_CUT);
    let mut bytes = most.saturating_mul(BYTES_PER_TOKEN);
    while bytes < text.len() / 2 {
        let tokens = encode(&text[..text.floor_char_boundary(bytes)])?.len();
        if tokens > most {
            let start = format_args!("the prompt has {tokens} tokens in its first {bytes} bytes");
            return Err(Error::input(format_args!("{start}, but the model's context is {context}")));
        }
        bytes *= 2;
    }
    encode(text)
}

/// How many tokens can follow a prompt. The model never reads the last of them.
fn room_after(prompt: &[u32], context: usize) -> Result<usize> {
    match prompt.len() {
        0 => Err(Error::input("the prompt is empty, so there is nothing to continue")),
        length if length > context => {
            Err(Error::input(format_args!("the prompt has {length} tokens, but the model's context is {context}")))
        }
        length => Ok(context - length + 1),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn only_the_start_of_a_huge_prompt_is_encoded_unless_it_may_fit() {
        let read = Cell::new(0);
        let words = |text: &str| {
            read.set(read.get() + text.len());
            Ok(vec![0; text.split_whitespace().count()])
        };
        let refusal = encode_prompt(&"é ".repeat(1 << 20), 100, words).unwrap_err();
        assert!(refusal.to_string().contains("context is 100") && read.get() < 10_000, "{refusal}");
        assert_eq!(encode_prompt(&format!("{:10000}", "word").repeat(100), 100, words).unwrap().len(), 100);
    }
}
