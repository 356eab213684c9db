//! Text to tokens and back.

mod bytes;
mod class;
mod literal;
mod special;
mod vocabulary;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, panic, thread};

use einloom::{Device, Tensor, devices};
use tokenizers::{Encoding, ModelWrapper, PostProcessor, TruncationDirection, TruncationParams, truncate_encodings};

use self::class::Class;
pub(crate) use self::class::{SPACE, mark_spaces};
use self::special::SpecialTokens;
use crate::source::{CONFIG, Config, Weights, harmless, read_text};
use crate::{Error, ErrorKind, Result, Source};

pub(crate) const FILE: &str = "tokenizer.json";
pub(crate) const SETTINGS: &str = "tokenizer_config.json";
/// All that describes a tokenizer with such a file.
pub(crate) const FILES: [&str; 4] = [FILE, SETTINGS, special::OLD_NAMES, special::OLD_ADDITIONS];
/// What a tokenizer that cleans up joins to the word before.
const JOINED: [&str; 10] = [" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"];

/// A model's own way of cutting text into tokens. It never pads or truncates. Clones share their tables.
#[derive(Clone)]
pub struct Tokenizer {
    inner: Arc<tokenizers::Tokenizer>,
    max_tokens: usize,
    /// The end of a long text that is cut off.
    cut: TruncationDirection,
    cleans_up: bool,
    /// Whether the model is told which text of a pair each token is from.
    marks_segments: bool,
}

/// A model's `tokenizer_config.json`, and what follows from it without the vocabulary.
pub(crate) struct Settings {
    pub config: Config,
    pub tokens: SpecialTokens,
    class: Class,
}

impl Settings {
    pub fn read(source: &Source) -> Result<Settings> {
        let config = source.settings(SETTINGS)?;
        let class = Class::read(&config, &source.settings(CONFIG)?)?;
        Ok(Settings { tokens: SpecialTokens::read(source, &config, class)?, config, class })
    }
}

impl Tokenizer {
    /// Reads the model's `tokenizer.json`, and lays its `tokenizer_config.json` over that, as `transformers` does. A
    /// GGUF file has both in its metadata. In place of the first, BERT and its kin may have a `vocab.txt`, and GPT-2 and
    /// RoBERTa a `vocab.json` with a `merges.txt`.
    pub fn load(source: &Source) -> Result<Tokenizer> {
        let whole = match source.embedded_tokenizer()? {
            None => source.find(FILE)?.as_deref().map(parse).transpose()?,
            embedded => embedded,
        };
        if whole.is_none() {
            // A bare vocabulary lacks what was added to it.
            source.find(special::OLD_ADDITIONS)?;
        }
        let Settings { config, tokens, class } = Settings::read(source)?;
        let mut inner = whole.map_or_else(|| vocabulary::read(source, class), Ok)?;
        let malformed = |cause| source.fault(ErrorKind::Format, format_args!("its tokenizer is wrong: {cause}"));
        let cut = match config.optional::<String>("truncation_side")?.as_deref() {
            None => inner.get_truncation().map_or(TruncationDirection::Right, |it| it.direction),
            Some("left") => TruncationDirection::Left,
            Some("right") => TruncationDirection::Right,
            Some(_) => return Err(config.invalid("truncation_side", "must be left or right")),
        };
        inner.with_padding(None).with_truncation(None).map_err(malformed)?;
        class.configure(&mut inner, &config)?;
        tokens.add_to(&mut inner, class).map_err(malformed)?;
        inner.set_encode_special_tokens(config.or("split_special_tokens", false)?);

        // No limit is written as 1e30.
        let max_tokens = config.positive("model_max_length")?.or(config.positive("max_len")?);
        // BPE keeps a text's own spaces, so there are none to clean up.
        let cleans_up =
            config.or("clean_up_tokenization_spaces", false)? && !matches!(inner.get_model(), ModelWrapper::BPE(_));
        let inputs = config.optional::<Vec<String>>("model_input_names")?;
        let marks_segments = inputs.map_or(class == Class::Bert, |names| names.iter().any(|it| it == "token_type_ids"));
        config.require("errors", "replace")?;
        ["sanitize_control_tokens", "fix_mistral_regex"].iter().try_for_each(|key| config.require(key, false))?;
        config.refuse_unread(&[harmless::TOKENIZER, &[harmless::TOKENIZER_CLASSES]].concat())?;
        Ok(Tokenizer {
            inner: Arc::new(inner),
            max_tokens: max_tokens.map_or(usize::MAX, |it| it as usize),
            cut,
            cleans_up,
            marks_segments,
        })
    }

    /// Loads the tokenizer, and runs `load` for the weights. Each takes a good part of a start, so they go side by side,
    /// unless a fault in the tokenizer would waste a download.
    pub(crate) fn load_beside<T>(source: &Source, load: impl FnOnce() -> Result<T>) -> Result<(T, Tokenizer)> {
        if !Weights::are_at_hand(source) {
            let tokenizer = Tokenizer::load(source)?;
            return Ok((load()?, tokenizer));
        }
        let both = thread::scope(|scope| -> Result<_> {
            let tokenizer = scope.spawn(|| Tokenizer::load(source));
            Ok((load()?, tokenizer.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?))
        })?;
        // Parsing and packing leave behind much that running the model has no use for.
        devices::free_idle_memory(Device::Cpu)?;
        Ok(both)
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
        let undecodable = |cause| Error::input(format_args!("cannot decode the tokens: {cause}"));
        self.inner.decode(tokens, true).map(|text| self.cleaned(text)).map_err(undecodable)
    }

    /// A whole text without the spaces before its punctuation, if the settings ask for that.
    pub(crate) fn cleaned(&self, text: String) -> String {
        JOINED.iter().filter(|_| self.cleans_up).fold(text, |text, joined| text.replace(joined, joined.trim()))
    }

    /// The most tokens that its settings allow a text.
    pub(crate) fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// How many of the tokens of a text that starts with `prefix` come before the rest of it.
    pub(crate) fn prefix_length(&self, prefix: &str) -> Result<usize> {
        let encoding = self.inner.encode_fast(prefix, true).map_err(unencodable)?;
        Ok(encoding.len() - usize::from(encoding.get_special_tokens_mask().last() == Some(&1)))
    }

    /// As [`encode`](Self::encode), for one text or a pair. With a `limit` of tokens, the longer is cut first to fit it.
    pub(crate) fn encode_within(&self, first: &str, second: Option<&str>, limit: Option<usize>) -> Result<Encoding> {
        let encode = || {
            let (texts, bare) = ([first, second.unwrap_or_default()], |text| self.inner.encode(text, false));
            let (mut first, mut second) = (bare(first)?, second.map(bare).transpose()?);
            if let Some(limit) = limit {
                let added = self.inner.get_post_processor().map_or(0, |frame| frame.added_tokens(second.is_some()));
                let cut = TruncationParams {
                    max_length: limit.saturating_sub(added),
                    direction: self.cut,
                    ..Default::default()
                };
                (first, second) = truncate_encodings(first, second, &cut)?;
                second.iter_mut().chain([&mut first]).for_each(|text| drop(text.take_overflowing()));
            }
            second.iter_mut().for_each(|text| text.set_type_ids(vec![1; text.len()]));
            let spans = Vec::from_iter([&first].into_iter().chain(&second).zip(texts).flat_map(spans_without_spaces));
            let mut both = self.inner.post_process(first, second, true)?;
            // RoBERTa's frame would trim each span a second time.
            let words = both.get_word_ids().to_vec();
            let of_texts = both.get_offsets_mut().iter_mut().zip(words).filter(|(_, word)| word.is_some());
            of_texts.zip(spans).for_each(|((framed, _), span)| *framed = span);
            if !self.marks_segments {
                both.set_type_ids(vec![0; both.len()]);
            }
            Ok(both)
        };
        encode().map_err(unencodable)
    }

    /// The token that is `text`, if it is special, and so has no text once decoded.
    pub(crate) fn special(&self, text: &str) -> Option<u32> {
        self.inner.token_to_id(text).filter(|_| self.inner.get_added_vocabulary().is_special_token(text))
    }

    /// The token that is `text`, special or not.
    pub(crate) fn token(&self, text: &str) -> Option<u32> {
        self.inner.token_to_id(text)
    }

    /// The special token with which `text` starts.
    pub(crate) fn leading_special(&self, text: &str) -> Option<u32> {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder().iter();
        let leading = added.filter(|(_, token)| token.special && text.starts_with(&token.content));
        leading.max_by_key(|(_, token)| token.content.len()).map(|(&number, _)| number)
    }

    fn tokens(&self, text: &str, framed: bool) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, framed).map_err(unencodable)?.get_ids().to_vec())
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").finish_non_exhaustive()
    }
}

/// The files that a copy of a model's tokenizer needs.
pub(crate) fn files(source: &Source) -> Result<Vec<&'static str>> {
    let older = if source.find(FILE)?.is_none() { &vocabulary::FILES[..] } else { &[] };
    Ok([&FILES, older].concat())
}

fn parse(path: &Path) -> Result<tokenizers::Tokenizer> {
    read_text(path)?.parse().map_err(|cause| Error::in_file(ErrorKind::Format, path, cause))
}

/// Where each token lies in its `text`, less the space that it may begin with.
fn spans_without_spaces((tokens, text): (&Encoding, &str)) -> impl Iterator<Item = (usize, usize)> {
    let trimmed = |start, end| text.get(start..end).map_or(start, |token: &str| end - token.trim_start().len());
    tokens.get_offsets().iter().map(move |&(start, end)| (trimmed(start, end), end))
}

fn unencodable(cause: tokenizers::Error) -> Error {
    Error::input(format_args!("cannot encode the text: {cause}"))
}

/// Refuses tokens that a model has no vector for.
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
