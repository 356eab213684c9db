//! Beam search: it extends the few likeliest texts side by side, and gives the tokens on which they all agree.

use serde_json::Value;

use super::draw::{Weights, likeliest, nothing_left};
use super::estimate::Estimate;
use super::rules::{Extent, Rules};
use crate::Result;
use crate::source::Config;

/// The most beams. Each takes as much time and memory as a text of its own.
pub const MAX_WIDTH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beams {
    pub width: usize,
    /// The power of its length by which a finished text's score is divided.
    length_penalty: f64,
    patience: Patience,
    /// Whether the probabilities add up to one again after the rules.
    renormalize: bool,
}

/// How long the search goes on once it has as many finished texts as beams.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Patience {
    None,
    /// While a beam would beat one of them if it ended now.
    Likely,
    /// While a beam could beat one of them at any length.
    Possible,
}

impl Beams {
    pub const ONE: Beams = Beams { width: 1, length_penalty: 1.0, patience: Patience::Likely, renormalize: false };

    pub fn read(config: &Config) -> Result<Beams> {
        config.require("num_beam_groups", 1)?;
        config.require("diversity_penalty", 0)?;
        let patience = match config.or("early_stopping", Value::Bool(false))? {
            Value::Bool(true) => Patience::None,
            Value::Bool(false) => Patience::Likely,
            other if other == "never" => Patience::Possible,
            _ => return Err(config.invalid("early_stopping", "must be true, false or \"never\"")),
        };
        let (length_penalty, renormalize) =
            (config.or("length_penalty", 1.0)?, config.or("renormalize_logits", false)?);
        Ok(Beams { width: config.optional_size("num_beams")?.unwrap_or(1), length_penalty, patience, renormalize })
    }
}

/// A prompt and what may follow it, with the logarithm of its probability.
#[derive(Clone)]
struct Text {
    tokens: Vec<u32>,
    score: f64,
    /// The place, among the texts that were open a step ago, of the one that it continues.
    parent: usize,
}

/// Gives the logits after some tokens.
type Model<'a> = &'a mut dyn FnMut(&[u32]) -> Result<Vec<f32>>;

pub struct Search {
    beams: Beams,
    /// The best first.
    open: Vec<Text>,
    /// The best first, with scores that allow for their lengths.
    finished: Vec<Text>,
}

impl Search {
    pub fn new(beams: Beams, prompt: &[u32]) -> Search {
        Search { beams, open: vec![Text { tokens: prompt.to_vec(), score: 0.0, parent: 0 }], finished: Vec::new() }
    }

    /// How many texts it keeps open.
    pub fn width(&self) -> usize {
        self.beams.width
    }

    /// For each open text, the place of its parent, and its last token.
    pub fn tips(&self) -> impl Iterator<Item = (usize, u32)> {
        self.open.iter().map(|text| (text.parent, *text.tokens.last().expect("a prompt is not empty")))
    }

    /// The best text with its prompt, once none is open.
    pub fn best(&self) -> Result<&[u32]> {
        self.finished.first().map(|text| &text.tokens[..]).ok_or_else(nothing_left)
    }

    /// The token at `position` of the best text. It searches on only until that is certain.
    pub fn token(&mut self, position: usize, model: Model<'_>, rules: &Rules, extent: &Extent) -> Result<u32> {
        loop {
            // A finished text that is not the best can no longer win.
            let rivals = self.open.iter().chain(self.finished.first());
            let tokens = Vec::from_iter(rivals.map(|text| text.tokens.get(position).copied()));
            match tokens.first() {
                Some(&Some(token)) if tokens.iter().all(|&other| other == Some(token)) => return Ok(token),
                _ if self.open.is_empty() => return Err(nothing_left()),
                _ => self.advance(model, rules, extent)?,
            }
        }
    }

    /// Lengthens the open texts by a token. The model is asked about each in turn.
    pub fn advance(&mut self, model: Model<'_>, rules: &Rules, extent: &Extent) -> Result<()> {
        let Beams { width, length_penalty, .. } = self.beams;
        let mut candidates = Vec::new();
        for (parent, text) in self.open.drain(..).enumerate() {
            let mut scores = model(&text.tokens)?;
            normalize(&mut scores)?;
            rules.apply(&mut scores, &text.tokens, extent);
            if self.beams.renormalize {
                normalize(&mut scores)?;
            }
            let best = Weights::highest(&scores, 0.0, width + extent.ends.len()).0;
            let longer = |(token, score)| Text {
                tokens: [&text.tokens[..], &[token]].concat(),
                score: text.score + score,
                parent,
            };
            candidates.extend(best.into_iter().filter(|(_, score)| score.is_finite()).map(longer));
        }
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));

        for (rank, text) in candidates.into_iter().enumerate() {
            let new = text.tokens.len() - extent.prompt;
            let ended = new == extent.limit || extent.ends.iter().any(|&end| text.tokens.ends_with(&[end]));
            if ended && rank < width {
                self.finished.push(Text { score: text.score / (new as f64).powf(length_penalty), ..text });
            } else if !ended && self.open.len() < width {
                self.open.push(text);
            }
        }
        self.finished.sort_by(|a, b| b.score.total_cmp(&a.score));
        self.finished.truncate(width);
        if self.is_over(extent) {
            self.open.clear();
        }
        Ok(())
    }

    fn is_over(&self, extent: &Extent) -> bool {
        let Beams { width, length_penalty, patience, .. } = self.beams;
        let (Some(best), Some(worst)) = (self.open.first(), self.finished.get(width - 1)) else { return false };
        let length = match patience {
            Patience::None => return true,
            Patience::Possible if length_penalty > 0.0 => extent.limit,
            _ => best.tokens.len() - extent.prompt,
        };
        best.score / (length as f64).powf(length_penalty) <= worst.score
    }
}

/// From logits to the logarithms of probabilities.
fn normalize(scores: &mut [f32]) -> Result<()> {
    let (_, peak) = likeliest(scores)?;
    let total = Estimate::new(scores, peak, 1.0).total().ln() as f32;
    scores.iter_mut().for_each(|score| *score = *score - peak - total);
    Ok(())
}
