//! The rates of rotary positions, and the ways of slowing them for a longer context than a model first learned.

use std::f64::consts::TAU;

use serde_json::Map;

use crate::Result;
use crate::source::{Config, MAX_SIZE};

pub struct Rope {
    /// For each pair of features, in radians a step.
    pub rates: Vec<f64>,
    /// What queries and keys are each multiplied by.
    pub magnitude: f64,
    /// The most positions.
    pub context: usize,
}

impl Rope {
    pub fn read(model: &Config, features: usize) -> Result<Rope> {
        if !features.is_multiple_of(2) {
            return Err(model.invalid("head_dim", format!("must be even for rotary positions, not {features}")));
        }
        // Older files have the base beside a `rope_scaling`, and newer ones have all within `rope_parameters`.
        let [older, newer] = ["rope_scaling", "rope_parameters"].map(|key| model.or(key, Map::new()));
        let is_older = matches!((older?.len(), newer?.len()), (1.., _) | (_, 0));
        let section = model.section(if is_older { "rope_scaling" } else { "rope_parameters" })?;
        let config = section.as_ref().unwrap_or(model);
        model.require("rope_interleaved", false)?;
        [model, config].iter().try_for_each(|it| it.require("partial_rotary_factor", 1.0))?;
        let base = config.positive("rope_theta")?.or(model.positive("rope_theta")?).unwrap_or(10_000.0);

        let context = model.size("max_position_embeddings")?;
        let rates = Vec::from_iter((0..features).step_by(2).map(|at| base.powf(-(at as f64) / features as f64)));
        let plain = Rope { rates, magnitude: 1.0, context };
        let number = |key| config.positive(key)?.ok_or_else(|| config.invalid(key, "is missing"));
        let [outer, inner] = [model, config].map(|it| it.optional_size("original_max_position_embeddings"));
        let original = outer?.or(inner?).unwrap_or(context) as f64;
        let (name, older_name) = (config.optional::<String>("rope_type")?, config.optional("type")?);
        let key = if name.is_some() { "rope_type" } else { "type" };
        match name.or(older_name).as_deref() {
            None | Some("default") => Ok(plain),
            Some("linear") => Ok(plain.slowed(number("factor")?, |_, _| 1.0)),
            Some("llama3") => {
                let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
                Ok(plain.slowed(number("factor")?, |_, rate| 1.0 - ramp(original * rate / TAU, low, high)))
            }
            Some("yarn") => plain.yarn(config, base, original),
            Some("longrope") => match (config.optional("short_factor")?, config.optional::<Vec<f64>>("long_factor")?) {
                (Some(short), Some(long)) if short == long => plain.divided(config, short),
                _ => Err(config.unsupported(key, "beside a `short_factor` and a `long_factor` that are the same")),
            },
            Some(_) => Err(config.unsupported(key, "default, linear, llama3, yarn or longrope")),
        }
    }

    /// LongRoPE (Ding et al., 2024), where each pair has one divisor whatever the length of the text.
    fn divided(mut self, config: &Config, divisors: Vec<f64>) -> Result<Rope> {
        if divisors.len() != self.rates.len() || divisors.iter().any(|&divisor| divisor <= 0.0) {
            return Err(config.invalid("short_factor", format_args!("must be {} numbers above 0", self.rates.len())));
        }
        self.rates.iter_mut().zip(divisors).for_each(|(rate, divisor)| *rate /= divisor);
        Ok(Rope { magnitude: config.get("attention_factor")?, ..self })
    }

    /// Moves each rate towards itself over `factor`, by the `share` for its pair's number and that rate.
    fn slowed(mut self, factor: f64, share: impl Fn(f64, f64) -> f64) -> Rope {
        for (pair, rate) in self.rates.iter_mut().enumerate() {
            *rate += share(pair as f64, *rate) * (*rate / factor - *rate);
        }
        self
    }

    /// YaRN (Peng et al., 2023): it slows only the pairs that made few turns in the original context.
    fn yarn(self, config: &Config, base: f64, original: f64) -> Result<Rope> {
        ["mscale", "mscale_all_dim"].iter().try_for_each(|key| config.require(key, ()))?;
        let factor = config.positive("factor")?.unwrap_or(self.context as f64 / original);
        let pairs = self.rates.len() as f64;
        let pair_making = |turns: f64| pairs * (original / (turns * TAU)).ln() / base.ln();
        let fast = pair_making(config.positive("beta_fast")?.unwrap_or(32.0));
        let slow = pair_making(config.positive("beta_slow")?.unwrap_or(1.0));
        let (low, high) = if config.or("truncate", true)? { (fast.floor(), slow.ceil()) } else { (fast, slow) };
        Ok(Rope {
            context: self.context.max((original * factor) as usize).min(MAX_SIZE),
            magnitude: config.positive("attention_factor")?.unwrap_or(1.0 + 0.1 * factor.max(1.0).ln()),
            ..self.slowed(factor, |pair, _| ramp(pair, low.max(0.0), high.min(2.0 * pairs - 1.0)))
        })
    }
}

/// The line from 0 at `low` to 1 at `high`, and flat outside.
fn ramp(x: f64, low: f64, high: f64) -> f64 {
    if low == high { f64::from(x > low) } else { ((x - low) / (high - low)).clamp(0.0, 1.0) }
}
