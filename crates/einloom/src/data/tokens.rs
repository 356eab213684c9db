//! The ways to cut a text.

/// Several times the vocabulary of the largest models. Room for as many as are asked for is taken at the start.
#[cfg(feature = "bpe")]
pub(super) const MAX_TOKENS: usize = 1 << 20;

/// The length of a passage, in bytes. Cutting one into words takes some tens of times as much.
const PASSAGE_BYTES: usize = 64 << 10;

/// What a text is cut into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tokens {
    /// The Unicode scalar values that occur in it.
    #[default]
    Characters,
    /// The 256 bytes, of its UTF-8.
    Bytes,
    /// Byte-pair encoding, with at most so many tokens: the 256 bytes, and the commonest pieces of words. It needs the
    /// cargo feature `bpe`.
    #[cfg(feature = "bpe")]
    BytePairs(usize),
}

impl Tokens {
    pub(super) fn has_usable_size(self) -> bool {
        match self {
            #[cfg(feature = "bpe")]
            Tokens::BytePairs(size) => (256..=MAX_TOKENS).contains(&size),
            _ => true,
        }
    }

    /// Whether a text to test on must be kept from the making of the vocabulary.
    pub(super) fn are_learnt(self) -> bool {
        !matches!(self, Tokens::Characters | Tokens::Bytes)
    }
}

/// Short parts of `text`, whose tokens in a row are those of the whole. No token goes on from a word into the space
/// after it, so that is where they end, unless a word fills all of one.
pub(super) fn passages(mut text: &str) -> impl Iterator<Item = &str> + Send {
    std::iter::from_fn(move || {
        let most = &text[..text.floor_char_boundary(PASSAGE_BYTES)];
        let words = most.trim_end_matches(|character: char| !character.is_whitespace()).trim_end();
        let passage = if most.len() == text.len() || words.is_empty() { most } else { words };
        text = &text[passage.len()..];
        (!passage.is_empty()).then_some(passage)
    })
}
