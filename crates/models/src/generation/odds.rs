//! How likely the model found a token, and its likeliest rivals.

use super::draw::{Weights, likeliest};
use super::estimate::Estimate;
use crate::Result;

/// Natural logarithms of probabilities, as the model gives them: before any bias, penalty, temperature or cut.
#[derive(Clone, Debug, PartialEq)]
pub struct LogProbabilities {
    chosen: f32,
    likeliest: Vec<(u32, f32)>,
}

/// None is a NaN, since such logits are an error.
impl Eq for LogProbabilities {}

impl LogProbabilities {
    pub(crate) fn new(logits: &[f32], chosen: u32, count: usize) -> Result<LogProbabilities> {
        let (_, peak) = likeliest(logits)?;
        let total = Estimate::new(logits, peak, 1.0).total().ln();
        let highest = if count == 0 { Vec::new() } else { Weights::highest(logits, peak, count.min(logits.len())).0 };
        Ok(LogProbabilities {
            chosen: (f64::from(logits[chosen as usize] - peak) - total) as f32,
            likeliest: highest.into_iter().map(|(token, score)| (token, (score - total) as f32)).collect(),
        })
    }

    /// That of the token which was chosen.
    pub fn chosen(&self) -> f32 {
        self.chosen
    }

    /// The likeliest tokens in order, each with its own.
    pub fn likeliest(&self) -> &[(u32, f32)] {
        &self.likeliest
    }
}
