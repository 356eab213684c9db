//! Text to tokens, and back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Tokens;
#[cfg(feature = "bpe")]
use super::byte_pairs::BytePairs;
use crate::{Error, ErrorKind, Result};

/// Numbers the characters of a text, the bytes, or pieces of words.
///
/// ```
/// # use einloom::data::{Tokens, Vocabulary};
/// let vocabulary = Vocabulary::new("abracadabra", Tokens::Characters);
/// assert_eq!(vocabulary.encode("bar")?, [1, 0, 4]);
/// assert_eq!(vocabulary.decode(&[2, 0, 3]), "cad");
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vocabulary {
    units: Units,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a vocabulary is null, a list of characters, or merges of tokens that come before them")]
enum Units {
    Bytes,
    /// In order.
    Characters(Vec<char>),
    #[cfg(feature = "bpe")]
    BytePairs(Box<BytePairs>),
}

/// How a vocabulary is saved within a preparation, which checks it on reading. The public type does not name serde.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Vocabulary", transparent)]
pub(super) struct SavedVocabulary {
    units: Units,
}

impl Vocabulary {
    /// The vocabulary of `text`.
    pub fn new(text: &str, tokens: Tokens) -> Vocabulary {
        let units = match tokens {
            Tokens::Bytes => Units::Bytes,
            Tokens::Characters => {
                // Collecting would first sort a copy of the whole text.
                let mut distinct = BTreeSet::new();
                distinct.extend(text.chars());
                Units::Characters(Vec::from_iter(distinct))
            }
            #[cfg(feature = "bpe")]
            Tokens::BytePairs(size) => Units::BytePairs(Box::new(BytePairs::learn(text, size))),
        };
        Vocabulary { units }
    }

    /// How many tokens there are.
    pub fn size(&self) -> usize {
        match &self.units {
            Units::Bytes => 256,
            Units::Characters(characters) => characters.len(),
            #[cfg(feature = "bpe")]
            Units::BytePairs(pairs) => pairs.size(),
        }
    }

    /// The tokens of `text`, or an error if it has a character that the vocabulary lacks.
    pub fn encode(&self, text: &str) -> Result<Vec<i32>> {
        match &self.units {
            Units::Bytes => Ok(text.bytes().map(i32::from).collect()),
            Units::Characters(characters) => {
                let lacks = |it: char| Error::new(ErrorKind::Format, format_args!("{it:?} is not in the vocabulary"));
                text.chars().map(|it| Ok(characters.binary_search(&it).map_err(|_| lacks(it))? as i32)).collect()
            }
            #[cfg(feature = "bpe")]
            Units::BytePairs(pairs) => pairs.encode(text).map_err(|cause| Error::new(ErrorKind::Format, cause)),
        }
    }

    /// The text of `tokens`. One that is out of range, and bytes that are not UTF-8, become U+FFFD.
    pub fn decode(&self, tokens: &[i32]) -> String {
        String::from_utf8_lossy(&self.bytes_of(tokens)).into_owned()
    }

    /// How many characters start within `tokens`. With it, losses compare across vocabularies.
    pub fn count_characters(&self, tokens: &[i32]) -> usize {
        let continues = |byte: &u8| (0x80..0xc0).contains(byte);
        self.bytes_of(tokens).iter().filter(|byte| !continues(byte)).count()
    }

    fn bytes_of(&self, tokens: &[i32]) -> Vec<u8> {
        let (mut bytes, mut buffer) = (Vec::new(), [0; 4]);
        for &token in tokens {
            // No UTF-8 holds the greatest byte.
            bytes.extend(self.spelling(token, &mut buffer).unwrap_or(&[u8::MAX]));
        }
        bytes
    }

    fn spelling<'a>(&'a self, token: i32, buffer: &'a mut [u8; 4]) -> Option<&'a [u8]> {
        let token = usize::try_from(token).ok()?;
        match &self.units {
            Units::Bytes => {
                buffer[0] = token.try_into().ok()?;
                Some(&buffer[..1])
            }
            Units::Characters(characters) => Some(characters.get(token)?.encode_utf8(buffer).as_bytes()),
            #[cfg(feature = "bpe")]
            Units::BytePairs(pairs) => pairs.spelling(token),
        }
    }

    pub(super) fn is_learnt(&self) -> bool {
        !matches!(self.units, Units::Bytes | Units::Characters(_))
    }

    pub(super) fn is_in_order(&self) -> bool {
        !matches!(&self.units, Units::Characters(characters) if !characters.is_sorted_by(|first, second| first < second))
    }
}
