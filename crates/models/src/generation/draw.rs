//! Takes one token by its score: the likeliest, or one drawn from those that the cuts leave.

use std::cmp::Ordering;

use super::estimate::Estimate;
use crate::source::Config;
use crate::{Error, ErrorKind, Result};

/// The top-k of a model that asks for sampling and names none.
const USUAL_TOP_K: usize = 50;
/// Scores are searched so many at a time, in loops that vectorise. Few blocks need a closer look.
const BLOCK: usize = 128;

/// The temperature and the cuts, in the order in which they apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    pub temperature: f64,
    pub top_k: usize,
    pub top_p: f64,
    /// The least probability, as a share of the greatest.
    pub min_p: f64,
    /// As top-p, for the tokens whose surprise is nearest to the entropy.
    typical_p: f64,
    /// The least probability.
    epsilon_cutoff: f64,
    /// As that, but lower where the entropy is high.
    eta_cutoff: f64,
}

impl Draw {
    pub const GREEDY: Draw = Draw {
        temperature: 0.0,
        top_k: 0,
        top_p: 1.0,
        min_p: 0.0,
        typical_p: 1.0,
        epsilon_cutoff: 0.0,
        eta_cutoff: 0.0,
    };

    pub fn read(config: &Config) -> Result<Draw> {
        let share = |key, default| match config.or(key, default)? {
            share @ 0.0..=1.0 => Ok(share),
            share => Err(config.invalid(key, format_args!("must be from 0 to 1, not {share}"))),
        };
        let draw = Draw {
            temperature: config.or("temperature", 1.0)?,
            top_k: config.optional::<isize>("top_k")?.map_or(USUAL_TOP_K, |count| count.max(0) as usize),
            top_p: config.or("top_p", 1.0)?,
            min_p: share("min_p", 0.0)?,
            typical_p: share("typical_p", 1.0)?,
            epsilon_cutoff: share("epsilon_cutoff", 0.0)?,
            eta_cutoff: share("eta_cutoff", 0.0)?,
        };
        Ok(if config.or("do_sample", false)? { draw } else { Draw::GREEDY })
    }

    /// The token at `point`, from 0 to 1, along the distribution that is left of `scores`, whose greatest is `peak`.
    pub fn token(&self, scores: &[f32], peak: f32, point: f64) -> u32 {
        let shortcut = match self {
            _ if self.cuts_to_top_k(scores) => None,
            Draw { top_p: ..1.0, .. } => {
                Estimate::new(scores, peak, self.temperature).nucleus(self.top_p).map(|left| self.finish(left, point))
            }
            _ if *self == (Draw { temperature: self.temperature, top_k: self.top_k, ..Draw::GREEDY }) => {
                Estimate::new(scores, peak, self.temperature).token(1.0 - point)
            }
            _ => None,
        };
        shortcut.unwrap_or_else(|| self.finish(self.nucleus(scores, peak), point))
    }

    fn cuts_to_top_k(&self, scores: &[f32]) -> bool {
        (1..scores.len()).contains(&self.top_k)
    }

    /// What top-k and top-p leave.
    fn nucleus(&self, scores: &[f32], peak: f32) -> Weights {
        let mut left = if self.cuts_to_top_k(scores) {
            Weights::highest(scores, peak, self.top_k)
        } else {
            Weights(Vec::from_iter((0..).zip(scores.iter().map(|&score| f64::from(score - peak)))))
        };
        left.0.iter_mut().for_each(|(_, weight)| *weight = (*weight / self.temperature).exp());
        if self.top_p < 1.0 {
            let whole = left.total();
            // Tokens under this cannot add up to the share that is cut, so only the few others need sorting.
            left.drop_under((1.0 - self.top_p) * whole / left.0.len() as f64);
            left.keep_first(self.top_p * whole, likelier);
        }
        left
    }

    /// Makes the further cuts, and draws.
    fn finish(&self, mut left: Weights, point: f64) -> u32 {
        if self.min_p > 0.0 {
            // The likeliest token has a weight of one.
            left.drop_under(self.min_p);
        }
        if self.typical_p < 1.0 {
            let (whole, entropy) = (left.total(), left.entropy());
            let distance = |&(_, weight): &(u32, f64)| ((weight / whole).ln() + entropy).abs();
            left.keep_first(self.typical_p * whole, |a, b| distance(a).total_cmp(&distance(b)).then(a.0.cmp(&b.0)));
        }
        if self.epsilon_cutoff > 0.0 {
            left.drop_under(self.epsilon_cutoff * left.total());
        }
        if self.eta_cutoff > 0.0 {
            left.drop_under(self.eta_cutoff.min(self.eta_cutoff.sqrt() * (-left.entropy()).exp()) * left.total());
        }
        left.0[left.reach((1.0 - point) * left.total())].0
    }
}

/// Tokens, each with a number that grows with its probability.
pub struct Weights(pub Vec<(u32, f64)>);

impl Weights {
    /// The `count` likeliest tokens in order, each with its score less `peak`.
    pub fn highest(scores: &[f32], peak: f32, count: usize) -> Weights {
        let (mut best, mut floor) = (Weights(Vec::new()), None);
        for (start, block) in (0..).step_by(BLOCK).zip(scores.chunks(BLOCK)) {
            let is_contender = |score: f32| floor.is_none_or(|floor| score - peak > floor);
            if block.iter().fold(false, |any, &score| any | is_contender(score)) {
                let contenders = (start..).zip(block).filter(|&(_, &score)| is_contender(score));
                best.0.extend(contenders.map(|(token, &score)| (token, f64::from(score - peak))));
            }
            if best.0.len() > 2 * count {
                best.keep_likeliest(count);
                floor = best.0.last().map(|&(_, score)| score as f32);
            }
        }
        best.keep_likeliest(count);
        best
    }

    /// Keeps at most `count`, the likeliest first.
    pub fn keep_likeliest(&mut self, count: usize) {
        if count < self.0.len() {
            self.0.select_nth_unstable_by(count, likelier);
            self.0.truncate(count);
        }
        // The selection leaves them in no particular order, and a seed must give one text.
        self.0.sort_unstable_by(likelier);
    }

    /// Keeps the fewest, in this order, whose weights add up to `amount`.
    fn keep_first(&mut self, amount: f64, order: impl Fn(&(u32, f64), &(u32, f64)) -> Ordering) {
        self.0.sort_unstable_by(order);
        self.0.truncate(self.reach(amount) + 1);
    }

    /// The likeliest always stays.
    fn drop_under(&mut self, least: f64) {
        let least = self.weights().fold(0.0, f64::max).min(least);
        self.0.retain(|&(_, weight)| weight >= least);
    }

    /// The position at which the sum of the weights reaches `amount`.
    pub fn reach(&self, amount: f64) -> usize {
        let mut sum = 0.0;
        let reached = self.weights().position(|weight| {
            sum += weight;
            sum >= amount
        });
        reached.unwrap_or(self.0.len() - 1)
    }

    fn entropy(&self) -> f64 {
        let whole = self.total();
        self.weights().map(|weight| weight / whole).filter(|&share| share > 0.0).map(|share| -share * share.ln()).sum()
    }

    fn total(&self) -> f64 {
        self.weights().sum()
    }

    fn weights(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|&(_, weight)| weight)
    }
}

pub fn likelier(a: &(u32, f64), b: &(u32, f64)) -> Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

/// The first token with the greatest score, and that score.
pub fn likeliest(scores: &[f32]) -> Result<(u32, f32)> {
    // As integers, floats keep their order, NaNs lie beyond the infinities, and the search vectorises.
    let rank = |score: &f32| (score.to_bits() as i32) ^ (((score.to_bits() as i32) >> 31) & i32::MAX);
    let (mut least, mut most, mut start) = (i32::MAX, i32::MIN, 0);
    for (index, block) in scores.chunks(BLOCK).enumerate() {
        let (low, high) = block.iter().map(rank).fold((least, most), |(low, high), it| (low.min(it), high.max(it)));
        (least, most, start) = (low, high, if high > most { index * BLOCK } else { start });
    }
    match (start..scores.len()).find(|&token| rank(&scores[token]) == most) {
        Some(token) if scores[token].is_finite() && least >= rank(&f32::NEG_INFINITY) => {
            Ok((token as u32, scores[token]))
        }
        Some(token) if scores[token] == f32::NEG_INFINITY => Err(nothing_left()),
        _ => Err(Error::new(
            ErrorKind::Execution,
            "the model gives logits that are not finite: its weights may be damaged",
        )),
    }
}

pub fn nothing_left() -> Error {
    Error::input("the model's settings for generation ban every token that could come next")
}

#[cfg(test)]
mod tests {
    use super::super::point::point;
    use super::*;

    const PLAIN: Draw = Draw { temperature: 1.0, ..Draw::GREEDY };

    /// How many of 100 evenly spread draws each token takes.
    fn shares(draw: Draw) -> [usize; 4] {
        let logits = [0.1_f32, 0.4, 0.2, 0.3].map(f32::ln);
        let mut counts = [0; 4];
        (0..100)
            .for_each(|point| counts[draw.token(&logits, logits[1], (f64::from(point) + 0.5) / 100.0) as usize] += 1);
        counts
    }

    #[test]
    fn draws_follow_what_is_left_of_the_distribution() {
        assert_eq!(shares(PLAIN), [10, 40, 20, 30]);
        assert_eq!(shares(Draw { temperature: 0.5, ..PLAIN }), [3, 54, 13, 30]);
        assert_eq!(shares(Draw { temperature: 1e-300, ..PLAIN }), [0, 100, 0, 0]);
        assert_eq!(shares(Draw { top_k: 2, ..PLAIN }), [0, 57, 0, 43]);
        assert_eq!(shares(Draw { top_k: 9, ..PLAIN }), shares(PLAIN));
        assert_eq!(shares(Draw { top_p: 0.75, ..PLAIN }), [0, 44, 22, 34]);
        assert_eq!(shares(Draw { top_p: 1e-30, ..PLAIN }), [0, 100, 0, 0]);
        // Top-p sees what top-k has left, of which the first has 57%.
        assert_eq!(shares(Draw { top_k: 2, top_p: 0.5, ..PLAIN }), [0, 100, 0, 0]);
    }

    #[test]
    fn each_cut_that_only_a_model_asks_for_leaves_its_own_tokens() {
        assert_eq!(shares(Draw { min_p: 0.6, ..PLAIN }), [0, 57, 0, 43]);
        assert_eq!(shares(Draw { epsilon_cutoff: 0.25, ..PLAIN }), [0, 57, 0, 43]);
        assert_eq!(shares(Draw { epsilon_cutoff: 0.9, ..PLAIN }), [0, 100, 0, 0]);
        // The entropy is 1.28, which is the surprise of a probability of 0.278.
        assert_eq!(shares(Draw { typical_p: 0.45, ..PLAIN }), [0, 0, 40, 60]);
        assert_eq!(shares(Draw { eta_cutoff: 0.9, ..PLAIN }), [0, 57, 0, 43]);
    }

    /// Scores like a model's: a few far above the rest, some equal, and some banned.
    fn vocabulary(seed: u64) -> Vec<f32> {
        let score = |token| (-16.0 * (1.0 - point(seed, token)).ln()).round() as f32 / 8.0;
        (0..3000).map(|token| if token % 97 == 0 { f32::NEG_INFINITY } else { score(token) }).collect()
    }

    #[test]
    fn estimates_change_no_token_and_seldom_leave_it_open() {
        let mut open = 0;
        for seed in 0..300 {
            let (scores, at) = (vocabulary(seed), point(seed, u32::MAX));
            let (temperature, top_p) = ([0.7, 1.0, 2.0, 1e-300, 1e300][seed as usize % 5], [1.0, 0.9, 0.999]);
            let (_, peak) = likeliest(&scores).unwrap();
            for draw in top_p.map(|top_p| Draw { temperature, top_p, ..PLAIN }) {
                assert_eq!(draw.token(&scores, peak, at), draw.finish(draw.nucleus(&scores, peak), at), "{draw:?}");
            }
            let estimate = Estimate::new(&scores, peak, temperature);
            open += usize::from(estimate.token(at).is_none() || estimate.nucleus(0.9).is_none());
        }
        assert!(open < 10, "{open} draws were left open");
    }

    #[test]
    fn the_highest_are_those_that_sorting_finds() {
        let scores = vocabulary(0);
        for count in [1, 50, 2990] {
            let mut sorted = Weights((0..).zip(scores.iter().map(|&score| f64::from(score - 1.0))).collect());
            sorted.keep_likeliest(count);
            assert_eq!(Weights::highest(&scores, 1.0, count).0, sorted.0);
            assert_eq!(likeliest(&scores).unwrap().0, sorted.0[0].0);
        }
    }

    #[test]
    fn the_likeliest_is_the_first_of_equals_and_never_hides_a_nan() {
        assert_eq!(likeliest(&[f32::NEG_INFINITY, -1.0, -1.0, -2.0]), Ok((1, -1.0)));
        assert_eq!(likeliest(&[f32::NEG_INFINITY; 2]), Err(nothing_left()));
        for wrong in [f32::NAN, -f32::NAN, f32::INFINITY] {
            assert!(likeliest(&[1.0, wrong, 2.0]).is_err());
        }
    }
}
