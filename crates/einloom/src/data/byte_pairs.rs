//! Byte-pair encoding as GPT-2 has it: the 256 bytes, and then what neighbours within a word most often make.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tokenizers::models::bpe::{BPE, BpeTrainer, Merges, Vocab};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{Model, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, Trainer};

use super::tokens::{MAX_TOKENS, passages};

/// How many bytes of a text, from all over it, are enough to tell its commonest pairs.
const SAMPLE_BYTES: usize = 16 << 20;

/// Without a limit, a line that recurs and has no spaces would use up tokens on ever longer parts of itself.
const MAX_TOKEN_BYTES: usize = 32;

/// A learnt list of merges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Saved", into = "Saved")]
pub(super) struct BytePairs {
    merges: Merges,
    model: BPE,
    /// The bytes of each token.
    spellings: Vec<Vec<u8>>,
}

// The model has a float only for dropout, which is never set.
impl Eq for BytePairs {}

/// The merges as a `tokenizer.json` has them, with a [`letter`] for each byte.
#[derive(Serialize, Deserialize)]
struct Saved {
    merges: Merges,
}

impl BytePairs {
    /// At most `size` tokens, and fewer if no more pairs recur in `text`.
    pub fn learn(text: &str, size: usize) -> BytePairs {
        let learnt = || -> tokenizers::Result<BytePairs> {
            let mut trainer = BpeTrainer::builder()
                .vocab_size(size.min(MAX_TOKENS))
                .min_frequency(2)
                .max_token_length(Some(MAX_TOKEN_BYTES))
                .initial_alphabet((0..=u8::MAX).map(letter).collect())
                .show_progress(false)
                .build();
            trainer.feed(passages(text).step_by(text.len().div_ceil(SAMPLE_BYTES).max(1)), words)?;
            let mut model = BPE::default();
            trainer.train(&mut model)?;
            // Only its saved form shows a model's merges.
            Ok(serde_json::from_value(serde_json::to_value(&model)?)?)
        };
        learnt().expect("any text has merges, if only none")
    }

    pub fn size(&self) -> usize {
        self.spellings.len()
    }

    pub fn encode(&self, text: &str) -> tokenizers::Result<Vec<i32>> {
        let mut tokens = Vec::new();
        for passage in passages(text) {
            for word in words(passage)? {
                tokens.extend(self.model.tokenize(&word)?.iter().map(|token| token.id as i32));
            }
        }
        Ok(tokens)
    }

    pub fn spelling(&self, token: usize) -> Option<&[u8]> {
        self.spellings.get(token).map(Vec::as_slice)
    }
}

impl TryFrom<Saved> for BytePairs {
    type Error = tokenizers::Error;

    /// A byte is its own token, and the others are numbered as the merges first make them.
    fn try_from(Saved { merges }: Saved) -> tokenizers::Result<BytePairs> {
        let mut spellings = Vec::from_iter((0..=u8::MAX).map(|byte| vec![byte]));
        let mut numbers: HashMap<_, _> = (0..=u8::MAX).map(|byte| (letter(byte).to_string(), byte.into())).collect();
        for (left, right) in &merges {
            let spelling = |part: &String| numbers.get(part).map(|&number: &u32| &spellings[number as usize][..]);
            let parts = spelling(left).zip(spelling(right)).ok_or("a merge comes before one of its parts")?;
            let joined = [parts.0, parts.1].concat();
            numbers.entry(format!("{left}{right}")).or_insert_with(|| {
                spellings.push(joined);
                spellings.len() as u32 - 1
            });
        }
        let model = BPE::builder().vocab_and_merges(Vocab::from_iter(numbers), merges.clone()).build()?;
        Ok(BytePairs { merges, model, spellings })
    }
}

impl From<BytePairs> for Saved {
    fn from(pairs: BytePairs) -> Saved {
        Saved { merges: pairs.merges }
    }
}

/// The runs of letters, of digits and of signs, each with any space before it, and with a [`letter`] for each byte.
fn words(text: &str) -> tokenizers::Result<Vec<String>> {
    let mut text = PreTokenizedString::from(text);
    ByteLevel::default().add_prefix_space(false).pre_tokenize(&mut text)?;
    Ok(text.get_splits(OffsetReferential::Normalized, OffsetType::None).iter().map(|word| word.0.into()).collect())
}

/// GPT-2's character for a byte: itself if that is visible, and otherwise the next free one from U+0100 on.
fn letter(byte: u8) -> char {
    let is_visible = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..);
    let stand_in = || ('\u{100}'..).nth((0..byte).filter(|byte| !is_visible(byte)).count());
    if is_visible(&byte) { byte.into() } else { stand_in().expect("there are more characters than bytes") }
}
