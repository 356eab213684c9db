//! Text to tokens, and back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Tokens;
use crate::{Error, ErrorKind, Result};

/// Numbers the characters of a text, or the bytes.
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
    /// In order, or `None` for bytes.
    characters: Option<Vec<char>>,
}

/// How a vocabulary is saved within a preparation, which checks it on reading. The public type does not name serde.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Vocabulary", transparent)]
pub(super) struct SavedVocabulary {
    characters: Option<Vec<char>>,
}

impl Vocabulary {
    /// The vocabulary of `text`.
    pub fn new(text: &str, tokens: Tokens) -> Vocabulary {
        let characters = (tokens == Tokens::Characters).then(|| {
            // Collecting would first sort a copy of the whole text.
            let mut distinct = BTreeSet::new();
            distinct.extend(text.chars());
            Vec::from_iter(distinct)
        });
        Vocabulary { characters }
    }

    /// How many tokens there are.
    pub fn size(&self) -> usize {
        self.characters.as_ref().map_or(256, Vec::len)
    }

    /// The tokens of `text`, or an error if it has a character that the vocabulary lacks.
    pub fn encode(&self, text: &str) -> Result<Vec<i32>> {
        let Some(characters) = &self.characters else { return Ok(text.bytes().map(i32::from).collect()) };
        let token = |character: char| match characters.binary_search(&character) {
            Ok(token) => Ok(token as i32),
            Err(_) => Err(Error::new(ErrorKind::Format, format_args!("{character:?} is not in the vocabulary"))),
        };
        text.chars().map(token).collect()
    }

    /// The text of `tokens`. One that is out of range, and bytes that are not UTF-8, become U+FFFD.
    pub fn decode(&self, tokens: &[i32]) -> String {
        let Some(characters) = &self.characters else {
            // No UTF-8 holds the greatest byte.
            let bytes = Vec::from_iter(tokens.iter().map(|&token| u8::try_from(token).unwrap_or(u8::MAX)));
            return String::from_utf8_lossy(&bytes).into_owned();
        };
        let character = |token: i32| characters.get(usize::try_from(token).ok()?).copied();
        tokens.iter().map(|&token| character(token).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }

    pub(super) fn is_in_order(&self) -> bool {
        self.characters.iter().all(|characters| characters.is_sorted_by(|first, second| first < second))
    }
}
