//! Chooses each next token from a model's logits.

use std::collections::BTreeSet;

use einloom::prelude::*;

use crate::source::Config;
use crate::{Error, ErrorKind, Result};

/// How to choose tokens, and when to stop. At first it takes the likeliest each time, for at most 256 tokens.
///
/// The steps come in the order of `transformers`: the penalty, the temperature, top-k, and top-p.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    pub(super) max_tokens: usize,
    pub(super) stops: Vec<String>,
    pub(super) ignore_end: bool,
    temperature: f64,
    top_k: usize,
    top_p: f64,
    repetition_penalty: f64,
    seed: u64,
}

impl Default for Sampling {
    fn default() -> Sampling {
        Sampling {
            max_tokens: 256,
            stops: Vec::new(),
            ignore_end: false,
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            repetition_penalty: 1.0,
            seed: 0,
        }
    }
}

impl Sampling {
    /// The defaults. [`Generator::sampling`](crate::Generator::sampling) gives those of a model's makers.
    pub fn new() -> Sampling {
        Sampling::default()
    }

    /// Stops after so many tokens.
    pub fn max_tokens(self, max_tokens: usize) -> Sampling {
        Sampling { max_tokens, ..self }
    }

    /// Divides the logits by this, and draws. Zero takes the likeliest token.
    pub fn temperature(self, temperature: f64) -> Sampling {
        Sampling { temperature, ..self }
    }

    /// Draws only from the `top_k` likeliest tokens. Zero sets no limit.
    pub fn top_k(self, top_k: usize) -> Sampling {
        Sampling { top_k, ..self }
    }

    /// Draws only from the fewest tokens whose probabilities add up to `top_p`.
    pub fn top_p(self, top_p: f64) -> Sampling {
        Sampling { top_p, ..self }
    }

    /// For each token in the prompt or after it, divides a positive logit by this, and multiplies a negative one.
    pub fn repetition_penalty(self, repetition_penalty: f64) -> Sampling {
        Sampling { repetition_penalty, ..self }
    }

    /// Decides the draws.
    pub fn seed(self, seed: u64) -> Sampling {
        Sampling { seed, ..self }
    }

    /// Also stops before this text, or at the special token that is written so.
    pub fn stop(mut self, text: impl Into<String>) -> Sampling {
        self.stops.push(text.into());
        self
    }

    /// Goes on past the model's own tokens for the end of a text.
    pub fn ignore_end(self) -> Sampling {
        Sampling { ignore_end: true, ..self }
    }

    /// Whether the temperature is zero, so that nothing is drawn.
    pub fn is_greedy(&self) -> bool {
        self.temperature == 0.0
    }

    /// What a `generation_config.json` recommends.
    pub(super) fn read(config: &Config) -> Result<Sampling> {
        let greedy = Sampling::new().repetition_penalty(config.positive("repetition_penalty")?.unwrap_or(1.0));
        if !config.or("do_sample", false)? {
            return Ok(greedy);
        }
        Ok(greedy
            .temperature(config.or("temperature", 1.0)?)
            .top_k(config.or("top_k", 0)?)
            .top_p(config.or("top_p", 1.0)?))
    }

    fn check(&self) -> Result<()> {
        let Sampling { temperature, top_p, repetition_penalty: penalty, .. } = *self;
        let fault = if !(temperature >= 0.0 && temperature.is_finite()) {
            format!("the temperature must be a finite number of at least 0, not {temperature}")
        } else if !(top_p > 0.0 && top_p <= 1.0) {
            format!("top-p must be above 0 and at most 1, not {top_p}")
        } else if !(penalty > 0.0 && penalty.is_finite()) {
            format!("the repetition penalty must be a finite number above 0, not {penalty}")
        } else if self.stops.iter().any(String::is_empty) {
            "a text to stop at must not be empty".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::input(fault))
    }

    /// The token at `point`, from 0 to 1, along the distribution that is left of `logits`.
    fn draw(&self, logits: &[f32], peak: f32, point: f64) -> u32 {
        let likelier = |a: &(u32, f64), b: &(u32, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        let mut tokens = Vec::from_iter((0..).zip(logits.iter().map(|&logit| f64::from(logit - peak))));
        if (1..tokens.len()).contains(&self.top_k) {
            tokens.select_nth_unstable_by(self.top_k, likelier);
            tokens.truncate(self.top_k);
            // The selection leaves them in no particular order, and a seed must give one text.
            tokens.sort_unstable_by(likelier);
        }
        tokens.iter_mut().for_each(|(_, weight)| *weight = (*weight / self.temperature).exp());
        let total = |tokens: &[(u32, f64)]| tokens.iter().map(|(_, weight)| weight).sum::<f64>();
        if self.top_p < 1.0 {
            let whole = total(&tokens);
            // Tokens under this cannot add up to the share that is cut, so only the few others need sorting.
            let least = (1.0 - self.top_p) * whole / tokens.len() as f64;
            tokens.retain(|&(_, weight)| weight >= least.min(1.0));
            tokens.sort_unstable_by(likelier);
            tokens.truncate(reach(&tokens, self.top_p * whole) + 1);
        }
        tokens[reach(&tokens, (1.0 - point) * total(&tokens))].0
    }
}

/// The position at which the sum of the weights reaches `amount`.
fn reach(tokens: &[(u32, f64)], amount: f64) -> usize {
    let mut sum = 0.0;
    let reached = tokens.iter().position(|(_, weight)| {
        sum += weight;
        sum >= amount
    });
    reached.unwrap_or(tokens.len() - 1)
}

/// The choices of one generation.
pub(super) struct Sampler {
    sampling: Sampling,
    /// The tokens so far, for the penalty.
    seen: BTreeSet<u32>,
    draws: u32,
}

impl Sampler {
    pub fn new(sampling: &Sampling, prompt: &[u32]) -> Result<Sampler> {
        sampling.check()?;
        Ok(Sampler { sampling: sampling.clone(), seen: prompt.iter().copied().collect(), draws: 0 })
    }

    pub fn choose(&mut self, logits: &mut [f32]) -> Result<u32> {
        let penalty = self.sampling.repetition_penalty as f32;
        for &token in &self.seen {
            let logit = &mut logits[token as usize];
            *logit = if *logit > 0.0 { *logit / penalty } else { *logit * penalty };
        }
        let (likeliest, peak) = likeliest(logits)?;
        let token = if self.sampling.is_greedy() {
            likeliest
        } else {
            self.draws += 1;
            let point = Key::new(self.sampling.seed).fold_in(Tensor::scalar(self.draws)).uniform([1], DType::F64);
            self.sampling.draw(logits, peak, point.item()?)
        };
        self.seen.insert(token);
        Ok(token)
    }
}

/// The first token with the greatest logit, and that logit.
fn likeliest(logits: &[f32]) -> Result<(u32, f32)> {
    // As integers, floats keep their order, NaNs lie beyond the infinities, and the search vectorises.
    let rank = |logit: &f32| (logit.to_bits() as i32) ^ (((logit.to_bits() as i32) >> 31) & i32::MAX);
    let (least, most) =
        logits.iter().map(rank).fold((i32::MAX, i32::MIN), |(least, most), it| (least.min(it), most.max(it)));
    match logits.iter().position(|logit| rank(logit) == most) {
        Some(token) if logits[token].is_finite() && least >= rank(&f32::NEG_INFINITY) => {
            Ok((token as u32, logits[token]))
        }
        _ => Err(Error::new(
            ErrorKind::Execution,
            "the model gives logits that are not finite: its weights may be damaged",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100 evenly spread draws each token takes.
    fn shares(sampling: Sampling) -> [usize; 4] {
        let logits = [0.1_f32, 0.4, 0.2, 0.3].map(f32::ln);
        let mut counts = [0; 4];
        (0..100).for_each(|point| {
            counts[sampling.draw(&logits, logits[1], (f64::from(point) + 0.5) / 100.0) as usize] += 1
        });
        counts
    }

    #[test]
    fn draws_follow_what_is_left_of_the_distribution() {
        let plain = || Sampling::new().temperature(1.0);
        assert_eq!(shares(plain()), [10, 40, 20, 30]);
        assert_eq!(shares(plain().temperature(0.5)), [3, 54, 13, 30]);
        assert_eq!(shares(plain().temperature(1e-300)), [0, 100, 0, 0]);
        assert_eq!(shares(plain().top_k(2)), [0, 57, 0, 43]);
        assert_eq!(shares(plain().top_k(9)), shares(plain()));
        assert_eq!(shares(plain().top_p(0.75)), [0, 44, 22, 34]);
        assert_eq!(shares(plain().top_p(1e-30)), [0, 100, 0, 0]);
        // Top-p sees what top-k has left, of which the first has 57%.
        assert_eq!(shares(plain().top_k(2).top_p(0.5)), [0, 100, 0, 0]);
    }

    #[test]
    fn the_penalty_lowers_logits_of_either_sign_once() {
        let mut sampler = Sampler::new(&Sampling::new().repetition_penalty(2.0), &[0, 0, 1]).unwrap();
        let mut logits = [4.0, -1.0, 3.0];
        assert_eq!((sampler.choose(&mut logits), logits), (Ok(2), [2.0, -2.0, 3.0]));
        assert_eq!(sampler.choose(&mut [4.0, -1.0, 3.0]), Ok(0));
    }

    #[test]
    fn the_likeliest_is_the_first_of_equals_and_never_hides_a_nan() {
        assert_eq!(likeliest(&[f32::NEG_INFINITY, -1.0, -1.0, -2.0]), Ok((1, -1.0)));
        for wrong in [f32::NAN, -f32::NAN, f32::INFINITY] {
            assert!(likeliest(&[1.0, wrong, 2.0]).is_err());
        }
    }
}
