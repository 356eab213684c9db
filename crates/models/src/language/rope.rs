//! The rates of rotary positions, and the ways of slowing them for a longer context than a model first learned.

use std::f64::consts::TAU;

use einloom::nn::Rotary;
use einloom::prelude::*;
use serde_json::Map;

use crate::Result;
use crate::source::{Config, MAX_SIZE};

const DEFAULT_BASE: f64 = 10_000.0;
/// The key for the share of a head's features that turn.
const SHARE: &str = "partial_rotary_factor";

/// Turns the first features of a head by its position.
#[derive(Clone, Debug, Tree)]
pub struct Turning {
    rotary: Rotary,
    #[tree(static)]
    features: usize,
    #[tree(static)]
    magnitude: f64,
}

impl Turning {
    pub fn interleaved(self) -> Turning {
        Turning { rotary: self.rotary.interleaved(), ..self }
    }

    pub fn forward(&self, x: &Tensor, positions: &Tensor) -> Tensor {
        let turned = self.rotary.forward(&x.narrow(-1, 0, self.features), positions);
        let turned = if self.magnitude == 1.0 { turned } else { turned * self.magnitude };
        match x.size(-1) - self.features {
            0 => turned,
            rest => Tensor::concatenate([&turned, &x.narrow(-1, self.features, rest)], -1),
        }
    }
}

pub struct Rope {
    /// For each pair of features, in radians a step.
    rates: Vec<f64>,
    /// What the features that turn are multiplied by.
    magnitude: f64,
    /// What latent attention also multiplies its scores by.
    pub latent_scale: f64,
    /// The most positions.
    pub context: usize,
}

impl Rope {
    /// For heads whose `features` all turn.
    pub fn read(model: &Config, features: usize) -> Result<Rope> {
        Rope::whole(model, &section(model)?, features)
    }

    /// For heads of which only a share may turn.
    pub fn read_partial(model: &Config, features: usize) -> Result<Rope> {
        let config = section(model)?;
        let share = config.positive(SHARE)?.or(model.positive(SHARE)?).unwrap_or(1.0);
        match (features as f64 * share) as usize {
            turned if (1..=features).contains(&turned) && turned.is_multiple_of(2) => Rope::new(model, &config, turned),
            _ => Err(config.invalid(SHARE, format_args!("must leave an even number of a head's {features} features"))),
        }
    }

    /// For the layers that see all the tokens, and for those with a window.
    pub fn read_global_and_local(model: &Config, features: usize) -> Result<[Rope; 2]> {
        let base = model.positive("rope_local_base_freq")?.unwrap_or(DEFAULT_BASE);
        let local = model.clone().with("rope_theta", base);
        let [global_section, local_section] = match model.section("rope_parameters")? {
            Some(both) => [both.section("full_attention")?, both.section("sliding_attention")?],
            None => [model.section("rope_scaling")?, None],
        };
        let read = |model, section: Option<Config>| Rope::whole(model, section.as_ref().unwrap_or(model), features);
        Ok([read(model, global_section)?, read(&local, local_section)?])
    }

    pub fn turning(&self) -> Turning {
        Turning {
            rotary: Rotary::with_rates(self.rates.clone()),
            features: 2 * self.rates.len(),
            magnitude: self.magnitude,
        }
    }

    fn whole(model: &Config, config: &Config, features: usize) -> Result<Rope> {
        [model, config].iter().try_for_each(|it| it.require(SHARE, 1.0))?;
        if !features.is_multiple_of(2) {
            return Err(model.invalid("head_dim", format!("must be even for rotary positions, not {features}")));
        }
        Rope::new(model, config, features)
    }

    /// As `config` says, which is a section of the `model`'s settings or else all of them.
    fn new(model: &Config, config: &Config, features: usize) -> Result<Rope> {
        model.require("rope_interleaved", false)?;
        let base = config.positive("rope_theta")?.or(model.positive("rope_theta")?).unwrap_or(DEFAULT_BASE);

        let context = model.size("max_position_embeddings")?;
        let rates = Vec::from_iter((0..features).step_by(2).map(|at| base.powf(-(at as f64) / features as f64)));
        let plain = Rope { rates, magnitude: 1.0, latent_scale: 1.0, context };
        let number = |key| config.positive(key)?.ok_or_else(|| config.invalid(key, "is missing"));
        let [outer, inner] = [model, config].map(|it| it.optional_size("original_max_position_embeddings"));
        let original = outer?.or(inner?).unwrap_or(context) as f64;
        let (name, older_name) = (config.optional::<String>("rope_type")?, config.optional("type")?);
        let key = if name.is_some() { "rope_type" } else { "type" };
        let rope = match name.or(older_name).as_deref() {
            None | Some("default") => Ok(plain),
            Some("linear") => Ok(plain.slowed(number("factor")?, |_, _| 1.0)),
            Some("llama3") => {
                let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
                Ok(plain.slowed(number("factor")?, |_, rate| 1.0 - ramp(original * rate / TAU, low, high)))
            }
            Some("yarn") => plain.yarn(config, base, original),
            Some("longrope" | "su") => {
                match (config.optional("short_factor")?, config.optional::<Vec<f64>>("long_factor")?) {
                    (Some(short), Some(long)) => plain.divided(config, [short, long], original),
                    _ => Err(config.unsupported(key, "beside a `short_factor` and a `long_factor`")),
                }
            }
            Some(_) => Err(config.unsupported(key, "default, linear, llama3, yarn or longrope")),
        }?;
        match rope.rates.iter().all(|rate| rate.is_finite()) {
            true => Ok(rope),
            false => Err(config.invalid(key, "gives rates that are not finite")),
        }
    }

    /// LongRoPE (Ding et al., 2024), with the divisors for short texts. Where a longer one has others, all its keys would
    /// change as it passed the `original` context, so the context ends there.
    fn divided(mut self, config: &Config, [divisors, long]: [Vec<f64>; 2], original: f64) -> Result<Rope> {
        let factor = config.positive("factor")?.unwrap_or(self.context as f64 / original);
        let usual = if factor > 1.0 { (1.0 + factor.ln() / original.ln()).sqrt() } else { 1.0 };
        let context = if divisors == long { self.context } else { self.context.min(original as usize) };
        if divisors.len() != self.rates.len() || divisors.iter().any(|&divisor| divisor <= 0.0) {
            return Err(config.invalid("short_factor", format_args!("must be {} numbers above 0", self.rates.len())));
        }
        self.rates.iter_mut().zip(divisors).for_each(|(rate, divisor)| *rate /= divisor);
        Ok(Rope { magnitude: config.positive("attention_factor")?.unwrap_or(usual), context, ..self })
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
        let factor = config.positive("factor")?.unwrap_or(self.context as f64 / original);
        let pairs = self.rates.len() as f64;
        let pair_making = |turns: f64| pairs * (original / (turns * TAU)).ln() / base.ln();
        let fast = pair_making(config.positive("beta_fast")?.unwrap_or(32.0));
        let slow = pair_making(config.positive("beta_slow")?.unwrap_or(1.0));
        let (low, high) = if config.or("truncate", true)? { (fast.floor(), slow.ceil()) } else { (fast, slow) };
        let gain = |weight: f64| 1.0 + 0.1 * weight * factor.max(1.0).ln();
        let [turned, all] = [config.or("mscale", 0.0)?, config.or("mscale_all_dim", 0.0)?];
        let usual = if turned != 0.0 && all != 0.0 { gain(turned) / gain(all) } else { gain(1.0) };
        Ok(Rope {
            latent_scale: gain(all).powi(2),
            context: self.context.max((original * factor) as usize).min(MAX_SIZE),
            magnitude: config.positive("attention_factor")?.unwrap_or(usual),
            ..self.slowed(factor, |pair, _| ramp(pair, low.max(0.0), high.min(2.0 * pairs - 1.0)))
        })
    }
}

/// Older files have the base beside a `rope_scaling`, and newer ones have all within `rope_parameters`.
fn section(model: &Config) -> Result<Config> {
    let [older, newer] = ["rope_scaling", "rope_parameters"].map(|key| model.or(key, Map::new()));
    let is_older = matches!((older?.len(), newer?.len()), (1.., _) | (_, 0));
    Ok(model.section(if is_older { "rope_scaling" } else { "rope_parameters" })?.unwrap_or_else(|| model.clone()))
}

/// The line from 0 at `low` to 1 at `high`, and flat outside.
fn ramp(x: f64, low: f64, high: f64) -> f64 {
    if low == high { f64::from(x > low) } else { ((x - low) / (high - low)).clamp(0.0, 1.0) }
}
