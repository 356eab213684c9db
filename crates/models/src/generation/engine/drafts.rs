//! Guesses the next few tokens of a text. One step checks them all, and keeps those that it would have written anyway, so a
//! guess changes only the speed.

use super::pages::PAGE;
use super::reader::Reader;
use crate::generation::writer::Writer;
use crate::{LanguageModel, Result};

/// How many tokens are guessed once the text ends with a repeat of at least so many, longest first.
const GUESSES_BY_REPEAT: [(usize, usize); 2] = [(8, 7), (3, 3)];
/// How many tokens a model guesses.
const MODEL_GUESSES: usize = 3;

/// Where a [`Generator`](crate::Generator) gets guesses of the tokens to come. Its tokens are the same with any of these.
#[derive(Clone, Debug, Default)]
#[doc(alias = "speculative decoding")]
#[non_exhaustive]
pub enum Drafts {
    /// It makes none, so each step gives one token.
    Off,
    /// A text that has started to repeat an earlier part is taken to go on as that did.
    #[default]
    Repeats,
    /// The same, and otherwise a quicker model with the same vocabulary writes ahead.
    Model(LanguageModel),
}

pub struct Drafter {
    follows_repeats: bool,
    pub reader: Option<Reader>,
}

impl Drafter {
    pub fn new(drafts: Drafts) -> Drafter {
        let follows_repeats = !matches!(drafts, Drafts::Off);
        Drafter {
            follows_repeats,
            reader: if let Drafts::Model(model) = drafts { Some(Reader::new(model)) } else { None },
        }
    }

    /// At most `most` tokens to follow those that the model has `seen` of a writer's.
    pub fn guess(&mut self, writer: &Writer, seen: &[u32], most: usize) -> Result<Vec<u32>> {
        let repeated = if self.follows_repeats { after_repeat(seen, most) } else { Vec::new() };
        let Some(reader) = self.reader.as_mut().filter(|_| repeated.is_empty()) else { return Ok(repeated) };
        let room = reader.model().context().min(reader.pages.capacity() * PAGE).saturating_sub(seen.len());
        // The same rules and the same draws make the two models agree as often as they can.
        let (mut writer, mut tokens) = (writer.clone(), seen.to_vec());
        for _ in 0..most.min(room).min(MODEL_GUESSES) {
            let Ok(token) = writer.write(&mut reader.logits_after(&tokens, seen.len())?) else { break };
            tokens.push(token.id());
            if token.finish().is_some() {
                break;
            }
        }
        Ok(tokens.split_off(seen.len()))
    }
}

/// What followed the latest of the longest earlier occurrences of the end of `tokens`.
fn after_repeat(tokens: &[u32], most: usize) -> Vec<u32> {
    let longest = 2 * GUESSES_BY_REPEAT[0].0;
    let matched = |end: usize| {
        tokens[..end].iter().rev().zip(tokens.iter().rev()).take(longest).take_while(|(a, b)| a == b).count()
    };
    let (length, end) = (0..tokens.len()).map(|end| (matched(end), end)).max().unwrap_or_default();
    let count = GUESSES_BY_REPEAT.iter().find(|&&(least, _)| length >= least).map_or(0, |&(_, count)| count);
    tokens[end..].iter().copied().cycle().take(count.min(most)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_repeat_is_followed_further() {
        let text = Vec::from_iter(0..30);
        let after = |repeat: usize| after_repeat(&[&text[..], &text[..repeat]].concat(), 99);
        assert_eq!([after(2), after(3), after(8)], [vec![], vec![3, 4, 5], Vec::from_iter(8..15)]);
        assert_eq!(after_repeat(&[1, 2, 1, 2, 1], 99), [2, 1, 2]);
        assert_eq!(after_repeat(&[1, 2, 1, 2, 1], 1), [2]);
    }
}
