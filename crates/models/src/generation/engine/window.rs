//! What a model sees of a text that is longer than its window.

use std::borrow::Cow;

/// The share of a window that stays on the start of the text. That holds its instructions, and attention relies on it.
const START_SHARE: usize = 8;

/// The most tokens that a model sees. Past that, half of what follows the start is dropped at a time, so the rest is read
/// again only seldom, and each turn of a conversation finds the pages of the last.
#[derive(Clone, Copy)]
pub struct Window(pub usize);

impl Window {
    /// How many tokens are left out of a text of this length.
    pub fn dropped(self, length: usize) -> usize {
        length.saturating_sub(self.0).next_multiple_of((self.0 - self.0 / START_SHARE).div_ceil(2))
    }

    /// How many of the `first` tokens of a text of this length are seen.
    pub fn seen_of(self, first: usize, length: usize) -> usize {
        first.saturating_sub(self.dropped(length)).max(first.min(self.0 / START_SHARE))
    }

    pub fn view(self, tokens: &[u32]) -> Cow<'_, [u32]> {
        let start = self.0 / START_SHARE;
        match self.dropped(tokens.len()) {
            0 => tokens.into(),
            dropped => [&tokens[..start], &tokens[start + dropped..]].concat().into(),
        }
    }
}
