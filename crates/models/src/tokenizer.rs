//! Text to tokens and back.

use std::sync::Arc;
use std::{fmt, panic, thread};

use einloom::Tensor;

use crate::source::read_text;
use crate::{Error, ErrorKind, Result, Source};

const FILE: &str = "tokenizer.json";

/// A model's own way of cutting text into tokens. It never pads or truncates. Clones share their tables.
#[derive(Clone)]
pub struct Tokenizer(Arc<tokenizers::Tokenizer>);

impl Tokenizer {
    /// Reads the model's `tokenizer.json`.
    pub fn load(source: &Source) -> Result<Tokenizer> {
        let path = source.file(FILE)?;
        let malformed = |cause: tokenizers::Error| Error::in_file(ErrorKind::Format, &path, cause);
        let mut tokenizer: tokenizers::Tokenizer = read_text(&path)?.parse().map_err(malformed)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(malformed)?;
        Ok(Tokenizer(Arc::new(tokenizer)))
    }

    /// Loads the tokenizer on another thread while `load` runs, since each takes a good part of a start.
    pub(crate) fn load_beside<T>(source: &Source, load: impl FnOnce() -> Result<T>) -> Result<(T, Tokenizer)> {
        thread::scope(|scope| {
            let tokenizer = scope.spawn(|| Tokenizer::load(source));
            Ok((load()?, tokenizer.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?))
        })
    }

    /// The tokens of `text`, with those that the model expects around it, such as one for the start.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens(text, true)
    }

    /// The tokens of `text` alone. This suits what a [`ChatTemplate`](crate::ChatTemplate) gives, which has the others.
    pub fn encode_bare(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens(text, false)
    }

    /// The text of `tokens`, less the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.0.decode(tokens, true).map_err(|cause| Error::input(format_args!("cannot decode the tokens: {cause}")))
    }

    /// As [`encode`](Self::encode), with the text cut short so that there are at most `limit` tokens.
    pub(crate) fn encode_within(&self, text: &str, limit: usize) -> Result<Vec<u32>> {
        let added = self.encode("")?.len();
        let mut encoding = self.0.encode_fast(text, false).map_err(unencodable)?;
        encoding.truncate(limit.saturating_sub(added), 0, tokenizers::TruncationDirection::Right);
        encoding.take_overflowing();
        Ok(self.0.post_process(encoding, None, true).map_err(unencodable)?.get_ids().to_vec())
    }

    /// The token that is `text`, if it is special, and so has no text once decoded.
    pub(crate) fn special(&self, text: &str) -> Option<u32> {
        self.0.token_to_id(text).filter(|_| self.0.get_added_vocabulary().is_special_token(text))
    }

    fn tokens(&self, text: &str, framed: bool) -> Result<Vec<u32>> {
        Ok(self.0.encode_fast(text, framed).map_err(unencodable)?.get_ids().to_vec())
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").finish_non_exhaustive()
    }
}

fn unencodable(cause: tokenizers::Error) -> Error {
    Error::input(format_args!("cannot encode the text: {cause}"))
}

/// Refuses tokens that a model has no vector for, since a lookup would quietly clamp them.
pub(crate) fn check_vocabulary(tokens: &[u32], vocabulary: usize) -> Result<()> {
    match tokens.iter().find(|&&token| token as usize >= vocabulary) {
        Some(token) => {
            Err(Error::input(format_args!("the token {token} is past the model's vocabulary of {vocabulary}")))
        }
        None => Ok(()),
    }
}

/// Panics unless `tokens` are a batch that a `model` with this `context` can take.
#[track_caller]
pub(crate) fn check_batch(model: &str, tokens: &Tensor, context: usize) {
    let fits = tokens.rank() == 2 && tokens.size(1) <= context;
    assert!(fits, "{model}: the tokens must be (batch, steps) with at most {context} steps, not {}", tokens.shape());
}
