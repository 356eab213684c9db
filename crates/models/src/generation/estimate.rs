//! Draws from a whole vocabulary without weighing each token exactly.
//!
//! Nearly all tokens are faint, and count only through their sum, which vectors of `f32` estimate quickly. An answer is
//! given only if the estimate's error could not change it, so it is the one that exact weights give.

use std::f32::consts::{LN_2, LOG2_E};

use super::draw::{Weights, likelier};

/// The tokens whose weights are added up together.
const BLOCK: usize = 64;
/// A token is faint if the logarithm of its weight is under this. The likeliest has a weight of one.
const FAINT: f32 = -8.0;
/// Bounds the relative error of the faint tokens' sum. Most of it comes from rounding their exponents.
const FAINT_ERROR: f64 = 3e-5;
/// Bounds how much the order of an exact sum can matter.
const ROUNDING: f64 = 1e-10;

pub struct Estimate<'a> {
    scores: &'a [f32],
    peak: f32,
    temperature: f64,
    /// The weight of each block.
    blocks: Vec<f64>,
    total: f64,
    /// How far any sum of blocks may be from the exact one.
    error: f64,
}

impl<'a> Estimate<'a> {
    pub fn new(scores: &'a [f32], peak: f32, temperature: f64) -> Estimate<'a> {
        let mut estimate = Estimate { scores, peak, temperature, blocks: Vec::new(), total: 0.0, error: 0.0 };
        let exponent = |score: f32| (score - peak) * temperature.recip() as f32;
        let is_faint = |score: f32| exponent(score) < FAINT;
        for block in scores.chunks(BLOCK) {
            let mut weights = [0.0; BLOCK];
            for (weight, &score) in weights.iter_mut().zip(block) {
                *weight = if is_faint(score) { rough_exp(exponent(score)) } else { 0.0 };
            }
            let faint = f64::from(sum(weights));
            let mut weight = faint;
            if !block.iter().fold(true, |all, &score| all & is_faint(score)) {
                let heavy = block.iter().filter(|&&score| !is_faint(score));
                weight += heavy.map(|&score| estimate.weight(score)).sum::<f64>();
            }
            estimate.blocks.push(weight);
            estimate.total += weight;
            estimate.error += FAINT_ERROR * faint + ROUNDING * weight;
        }
        estimate
    }

    pub fn total(&self) -> f64 {
        self.total
    }

    /// The token at which the weights, in the vocabulary's order, reach this `share` of their total.
    pub fn token(&self, share: f64) -> Option<u32> {
        // Both the total and the sum up to a token are in doubt.
        let (mut left, doubt) = (share * self.total, 2.0 * self.error);
        let mut reaches = |weight: f64| {
            let before = left;
            left -= weight;
            (left <= 0.0).then_some(before)
        };
        let (block, mut left) = self.blocks.iter().enumerate().find_map(|(at, &it)| Some((at, reaches(it)?)))?;
        for (token, &score) in self.scores.iter().enumerate().skip(block * BLOCK).take(BLOCK) {
            let weight = self.weight(score);
            if left <= weight {
                return (doubt < left && left < weight - doubt).then_some(token as u32);
            }
            left -= weight;
        }
        None
    }

    /// The fewest tokens whose weights add up to this `share` of the total, the likeliest first.
    pub fn nucleus(&self, share: f64) -> Option<Weights> {
        // Tokens under this cannot add up to the share that is cut.
        let least = ((1.0 - share) * (self.total - self.error) / self.scores.len() as f64).min(1.0);
        let floor = (least.ln() * self.temperature) as f32;
        let heavy = (0..).zip(self.scores).filter(|&(_, &score)| score - self.peak >= floor);
        let mut left = Weights(heavy.map(|(token, &score)| (token, self.weight(score))).collect());
        left.0.sort_unstable_by(likelier);
        let [early, late] = [-self.error, self.error].map(|error| left.reach(share * (self.total + error)));
        left.0.truncate(late + 1);
        (early == late).then_some(left)
    }

    fn weight(&self, score: f32) -> f64 {
        (f64::from(score - self.peak) / self.temperature).exp()
    }
}

/// The exponential of a negative number, without branches or calls. Under -80 it is that of -80, which adds nothing.
fn rough_exp(x: f32) -> f32 {
    // Adding this rounds to an integer, and leaves that in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let x = if x > -80.0 { x } else { -80.0 };
    let rounded = x * LOG2_E + ROUNDER;
    let r = x - (rounded - ROUNDER) * LN_2;
    let series = 1.0 + r * (1.0 + r * (1.0 / 2.0 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << (f32::MANTISSA_DIGITS - 1)))
}

/// Adds by halves, since a sum in order cannot be vectorised.
fn sum(mut values: [f32; BLOCK]) -> f32 {
    for half in (0..BLOCK.ilog2()).rev().map(|power| 1 << power) {
        (0..half).for_each(|index| values[index] += values[index + half]);
    }
    values[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rough_exponential_leaves_room_for_the_rounding_of_its_argument() {
        for x in (8_000..80_000).map(|step| step as f32 / -1000.0) {
            assert!((f64::from(rough_exp(x)) / f64::from(x).exp() - 1.0).abs() < FAINT_ERROR / 3.0, "{x}");
        }
    }
}
