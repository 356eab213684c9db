//! Diffusion that keeps a picture's variance, undone by DDPM (Ho et al., 2020) or DDIM (Song et al., 2021).

use std::f64::consts::FRAC_PI_2;
use std::fmt;
use std::str::FromStr;

use einloom::prelude::*;

use super::{FILE, Step, evenly, training_times};
use crate::source::Config;
use crate::{Error, Result};

/// The first two shape a thresholding that is refused, and the last named an array library.
const HARMLESS: &[&str] = &["dynamic_thresholding_ratio sample_max_value tensor_format"];
const USUAL_DDIM_STEPS: usize = 50;

/// A way to undo the noise of a [`NoiseSchedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampler {
    /// It adds new noise at each step, and wants hundreds of them.
    Ddpm,
    /// It adds none, and does with tens.
    Ddim,
}

/// How much noise a picture has at each time. The default is DDPM's: 1,000 times, and a network that predicts the noise.
#[derive(Clone, Debug)]
#[doc(alias = "DDPMScheduler", alias = "DDIMScheduler")]
pub struct NoiseSchedule {
    /// The share of the variance that is the picture's, at each time: the paper's ᾱ.
    signal: Vec<f64>,
    prediction: Prediction,
    spacing: Spacing,
    limit: Option<f64>,
    sampler: Sampler,
    /// Whether DDPM adds as much noise as the way forward does, rather than the least that is right.
    adds_much: bool,
    /// Whether DDIM ends without noise, rather than with that of time 0.
    ends_clean: bool,
}

#[derive(Clone, Copy, Debug)]
enum Prediction {
    Noise,
    Picture,
    Velocity,
}

/// Which times are visited.
#[derive(Clone, Copy, Debug)]
enum Spacing {
    FromFirst { offset: usize },
    FromLast,
    BothEnds,
}

impl NoiseSchedule {
    /// How many times there are.
    pub fn times(&self) -> usize {
        self.signal.len()
    }

    /// A batch of `pictures` with as much of the `noise` as each has at its one of the `times`, which are integers.
    pub fn add_noise(&self, pictures: &Tensor, noise: &Tensor, times: &Tensor) -> Tensor {
        let scale = |share: fn(f64) -> f64| {
            let scales = Vec::from_iter(self.signal.iter().map(|&signal| share(signal).sqrt() as f32));
            Tensor::from(scales).take(times, 0).unsqueeze([1, 2, 3])
        };
        scale(|signal| signal) * pictures + scale(|signal| 1.0 - signal) * noise
    }

    pub(super) fn read(config: &Config, sampler: Sampler) -> Result<NoiseSchedule> {
        ["thresholding", "rescale_betas_zero_snr"].iter().try_for_each(|key| config.require(key, false))?;
        let name = |key, default: &str| config.or(key, default.to_owned());
        let (offset, range) = (config.or("steps_offset", 0_u16)?.into(), config.positive("clip_sample_range")?);
        let schedule = NoiseSchedule {
            signal: signal(config)?,
            prediction: match name("prediction_type", "epsilon")?.as_str() {
                "epsilon" => Prediction::Noise,
                "sample" => Prediction::Picture,
                "v_prediction" => Prediction::Velocity,
                _ => return Err(config.unsupported("prediction_type", "epsilon, sample or v_prediction")),
            },
            spacing: match name("timestep_spacing", "leading")?.as_str() {
                "leading" => Spacing::FromFirst { offset },
                "trailing" => Spacing::FromLast,
                "linspace" => Spacing::BothEnds,
                _ => return Err(config.unsupported("timestep_spacing", "leading, trailing or linspace")),
            },
            limit: config.or("clip_sample", true)?.then_some(range.unwrap_or(1.0)),
            sampler,
            adds_much: match name("variance_type", "fixed_small")?.as_str() {
                "fixed_small" | "fixed_small_log" => false,
                "fixed_large" => true,
                _ => return Err(config.unsupported("variance_type", "fixed_small, fixed_small_log or fixed_large")),
            },
            ends_clean: config.or("set_alpha_to_one", true)?,
        };
        config.refuse_unread(HARMLESS)?;
        Ok(schedule)
    }

    /// This schedule, undone by `sampler` unless another is asked for.
    pub(crate) fn sampled_by(self, sampler: Sampler) -> NoiseSchedule {
        NoiseSchedule { sampler, ..self }
    }

    pub(super) fn steps(&self, count: Option<usize>, sampler: Option<Sampler>) -> Result<Vec<Step>> {
        let sampler = sampler.unwrap_or(self.sampler);
        let usual = if sampler == Sampler::Ddim { self.times().min(USUAL_DDIM_STEPS) } else { self.times() };
        let times = self.visited(count.unwrap_or(usual));
        if times[0] >= self.times() {
            return Err(Error::input("so many steps, with the scheduler's `steps_offset`, start past its last time"));
        }
        let step = |(index, &time): (usize, &usize)| match sampler {
            Sampler::Ddpm => self.ddpm(time, times.get(index + 1).copied()),
            // As in `diffusers`, it goes back by a fixed stride, even where the next time is another.
            Sampler::Ddim => self.ddim(time, time.checked_sub(self.times() / times.len())),
        };
        Ok(times.iter().enumerate().map(step).collect())
    }

    /// So many times, from the noisiest.
    fn visited(&self, count: usize) -> Vec<usize> {
        let (all, whole) = (self.times() as f64, |time: f64| time.round_ties_even() as usize);
        match self.spacing {
            Spacing::FromFirst { offset } => {
                (0..count).rev().map(|step| step * (self.times() / count) + offset).collect()
            }
            Spacing::FromLast => (0..count).map(|step| whole(all - step as f64 * (all / count as f64)) - 1).collect(),
            Spacing::BothEnds => evenly(0.0, all - 1.0, count).rev().map(whole).collect(),
        }
    }

    /// A draw from what the sample was at the `next` time, given what it is now and the guess at the clean picture.
    fn ddpm(&self, time: usize, next: Option<usize>) -> Step {
        let (now, then) = (self.signal[time], next.map_or(1.0, |next| self.signal[next]));
        let beta = 1.0 - now / then;
        let variance = if self.adds_much { beta } else { beta * (1.0 - then) / (1.0 - now) };
        Step {
            sample: (1.0 - beta).sqrt() * (1.0 - then) / (1.0 - now),
            clean: then.sqrt() * beta / (1.0 - now),
            noise: if time > 0 { variance.sqrt() } else { 0.0 },
            ..self.guessing(time).0
        }
    }

    /// The guesses at the picture and at the noise, mixed as at the `next` time.
    fn ddim(&self, time: usize, next: Option<usize>) -> Step {
        let then = next.map_or(if self.ends_clean { 1.0 } else { self.signal[0] }, |next| self.signal[next]);
        let (step, noise) = self.guessing(time);
        let [sample, output] = noise.map(|weight| weight * (1.0 - then).sqrt());
        Step { sample, output, clean: then.sqrt(), ..step }
    }

    /// A step that only guesses the picture, and the weights of the sample and the output in a guess at the noise.
    fn guessing(&self, time: usize) -> (Step, [f64; 2]) {
        let (picture, noise) = (self.signal[time].sqrt(), (1.0 - self.signal[time]).sqrt());
        let (guess, of_noise) = match self.prediction {
            Prediction::Noise => ([1.0 / picture, -noise / picture], [0.0, 1.0]),
            Prediction::Picture => ([0.0, 1.0], [1.0 / noise, -picture / noise]),
            Prediction::Velocity => ([picture, -noise], [noise, picture]),
        };
        (Step { time: time as f64, guess, limit: self.limit, ..Step::default() }, of_noise)
    }
}

/// The products of what each time's β leaves of the variance.
fn signal(config: &Config) -> Result<Vec<f64>> {
    let times = training_times(config)?;
    let (first, last) = (config.positive("beta_start")?.unwrap_or(1e-4), config.positive("beta_end")?.unwrap_or(0.02));
    let cosine = |time: usize| ((time as f64 / times as f64 + 0.008) / 1.008 * FRAC_PI_2).cos().powi(2);
    let schedule = config.or("beta_schedule", "linear".to_owned())?;
    let betas: Vec<f64> = match (config.optional("trained_betas")?, schedule.as_str()) {
        (Some(betas), _) => betas,
        (None, "linear") => evenly(first, last, times).collect(),
        (None, "scaled_linear") => evenly(first.sqrt(), last.sqrt(), times).map(|root| root * root).collect(),
        (None, "squaredcos_cap_v2") => {
            (0..times).map(|time| (1.0 - cosine(time + 1) / cosine(time)).min(0.999)).collect()
        }
        _ => return Err(config.unsupported("beta_schedule", "linear, scaled_linear or squaredcos_cap_v2")),
    };
    if betas.len() != times || betas.iter().any(|&beta| beta <= 0.0 || beta >= 1.0) {
        return Err(config.invalid("num_train_timesteps", "must count the betas, which must be between 0 and 1"));
    }
    let mut signal = 1.0;
    let after = |beta: f64| {
        signal *= 1.0 - beta;
        signal
    };
    Ok(betas.into_iter().map(after).collect())
}

impl Default for NoiseSchedule {
    fn default() -> NoiseSchedule {
        NoiseSchedule::read(&Config::empty(FILE.into()), Sampler::Ddpm).expect("the defaults are valid")
    }
}

impl fmt::Display for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Sampler::Ddpm => "ddpm",
            Sampler::Ddim => "ddim",
        })
    }
}

impl FromStr for Sampler {
    type Err = Error;

    fn from_str(text: &str) -> Result<Sampler> {
        let named = [Sampler::Ddpm, Sampler::Ddim].into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text));
        named.ok_or_else(|| Error::input(format_args!("`{text}` is neither ddpm nor ddim")))
    }
}
