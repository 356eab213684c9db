//! The choices that decide a generation, from a model's makers and from the caller.

use super::Timestamps;
use super::beams::{self, Beams};
use super::draw::Draw;
use super::rules::Rules;
use crate::source::{Config, harmless};
use crate::{Error, Result, Source};

pub const FILE: &str = "generation_config.json";
/// The most new tokens, where nothing says otherwise.
const USUAL_LIMIT: usize = 256;
/// The `max_length` that old versions of `transformers` wrote into a `config.json` when none was chosen.
const UNCHOSEN_LENGTH: usize = 20;

/// How to choose tokens, and when to stop. At first it takes the likeliest each time, for at most 256 tokens.
///
/// The steps come in the order of `transformers`: the penalty, the temperature, top-k, and top-p. The one that
/// [`Generator::sampling`](crate::Generator::sampling) gives also has the model's bans, further cuts and beams.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    limit: Limit,
    /// Texts to stop before.
    pub(super) stops: Vec<String>,
    /// Texts to stop after, as a model's `stop_strings` are.
    pub(super) closings: Vec<String>,
    pub(super) ignore_end: bool,
    pub(super) rules: Rules,
    pub(super) draw: Draw,
    pub(super) beams: Beams,
    pub(super) seed: u64,
    /// How many of the likeliest tokens to report, if probabilities are wanted at all.
    pub(super) rivals: Option<usize>,
}

/// The most tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    New(usize),
    WithPrompt(usize),
}

impl Default for Sampling {
    fn default() -> Sampling {
        Sampling {
            limit: Limit::New(USUAL_LIMIT),
            stops: Vec::new(),
            closings: Vec::new(),
            ignore_end: false,
            rules: Rules::default(),
            draw: Draw::GREEDY,
            beams: Beams::ONE,
            seed: 0,
            rivals: None,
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
        Sampling { limit: Limit::New(max_tokens), ..self }
    }

    /// Divides the logits by this, and draws. Zero takes the likeliest token.
    pub fn temperature(mut self, temperature: f64) -> Sampling {
        self.draw.temperature = temperature;
        self
    }

    /// Draws only from the `top_k` likeliest tokens. Zero sets no limit.
    pub fn top_k(mut self, top_k: usize) -> Sampling {
        self.draw.top_k = top_k;
        self
    }

    /// Draws only from the fewest tokens whose probabilities add up to `top_p`.
    pub fn top_p(mut self, top_p: f64) -> Sampling {
        self.draw.top_p = top_p;
        self
    }

    /// Draws only from the tokens that are at least this share as likely as the likeliest.
    pub fn min_p(mut self, min_p: f64) -> Sampling {
        self.draw.min_p = min_p;
        self
    }

    /// For each token in the prompt or after it, divides a positive logit by this, and multiplies a negative one.
    pub fn repetition_penalty(mut self, repetition_penalty: f64) -> Sampling {
        self.rules.repetition_penalty = Some(repetition_penalty).filter(|&penalty| penalty != 1.0);
        self
    }

    /// Takes this from the logit of each token that has followed the prompt.
    pub fn presence_penalty(mut self, presence_penalty: f64) -> Sampling {
        self.rules.presence_penalty = presence_penalty as f32;
        self
    }

    /// Takes this from the logit of a token for each time that it has followed the prompt.
    pub fn frequency_penalty(mut self, frequency_penalty: f64) -> Sampling {
        self.rules.frequency_penalty = frequency_penalty as f32;
        self
    }

    /// Adds this to the logit of a token.
    pub fn bias(mut self, token: u32, bias: f64) -> Sampling {
        self.rules.bias.insert(token, bias as f32);
        self
    }

    /// Gives each token its [probability](crate::Token::log_probabilities), with those of so many of the likeliest. It
    /// replaces beam search.
    pub fn log_probabilities(self, likeliest: usize) -> Sampling {
        Sampling { rivals: Some(likeliest), ..self }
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
        self.draw.temperature == 0.0
    }

    /// Searches for the likeliest text among so many at a time, where nothing is drawn. With one or none, it takes the
    /// likeliest token each time.
    pub fn beams(mut self, beams: usize) -> Sampling {
        self.beams.width = beams;
        self
    }

    /// Holds a transcript to the order of its timestamps.
    pub(crate) fn timestamps(mut self, timestamps: Timestamps) -> Sampling {
        self.rules.timestamps = Some(timestamps);
        self
    }

    /// The search that chooses the tokens, if one does.
    pub(super) fn search(&self) -> Option<Beams> {
        Some(self.beams).filter(|beams| beams.width > 1 && self.is_greedy() && self.rivals.is_none())
    }

    /// How many texts are kept open at a time.
    pub(crate) fn width(&self) -> usize {
        self.search().map_or(1, |beams| beams.width)
    }

    fn read(config: &Config) -> Result<Sampling> {
        config.require("guidance_scale", 1)?;
        config.require("penalty_alpha", 0)?;
        config.require("token_healing", false)?;
        let (new, whole) = (config.optional("max_new_tokens")?, config.optional("max_length")?);
        let sampling = Sampling {
            limit: new.map(Limit::New).or(whole.map(Limit::WithPrompt)).unwrap_or(Limit::New(USUAL_LIMIT)),
            closings: config.list("stop_strings")?.unwrap_or_default(),
            rules: Rules::read(config)?,
            draw: Draw::read(config)?,
            beams: Beams::read(config)?,
            ..Sampling::new()
        };
        if sampling.beams.width > 1 && !(sampling.is_greedy() && sampling.closings.is_empty()) {
            return Err(config.unsupported("num_beams", "1 beside `do_sample` or `stop_strings`"));
        }
        Ok(sampling)
    }

    /// The most tokens that may follow a prompt of this length.
    pub(super) fn limit(&self, prompt: usize) -> Result<usize> {
        match self.limit {
            Limit::New(count) => Ok(count),
            Limit::WithPrompt(count) if count > prompt => Ok(count - prompt),
            Limit::WithPrompt(count) => Err(Error::input(format_args!(
                "the prompt has {prompt} tokens, but the model's `max_length` is {count}: say how many may follow"
            ))),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Draw { temperature, top_p, min_p, .. } = self.draw;
        let Rules { presence_penalty, frequency_penalty, bias, .. } = &self.rules;
        let penalty = self.rules.repetition_penalty.unwrap_or(1.0);
        let fault = if !(temperature >= 0.0 && temperature.is_finite()) {
            format!("the temperature must be a finite number of at least 0, not {temperature}")
        } else if !(top_p > 0.0 && top_p <= 1.0) {
            format!("top-p must be above 0 and at most 1, not {top_p}")
        } else if !(0.0..=1.0).contains(&min_p) {
            format!("min-p must be from 0 to 1, not {min_p}")
        } else if let Some(term) = bias.values().chain([presence_penalty, frequency_penalty]).find(|it| !it.is_finite())
        {
            format!("a bias, and a penalty for presence or frequency, must be finite, not {term}")
        } else if !(penalty > 0.0 && penalty.is_finite()) {
            format!("the repetition penalty must be a finite number above 0, not {penalty}")
        } else if self.beams.width > beams::MAX_WIDTH {
            format!("there may be at most {} beams, not {}", beams::MAX_WIDTH, self.beams.width)
        } else if self.stops.iter().chain(&self.closings).any(String::is_empty) {
            "a text to stop at must not be empty".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::input(fault))
    }
}

/// What a model's makers say of generating with it.
pub struct Recommended {
    pub sampling: Sampling,
    /// The tokens with which it ends a text.
    pub ends: Vec<u32>,
}

impl Recommended {
    pub fn load(source: &Source) -> Result<Recommended> {
        Ok(Recommended::load_with(source, |_| Ok(()))?.0)
    }

    /// That, and what `more` reads in the same file. As in `transformers`, the settings in `config.json` count only where
    /// there is no `generation_config.json`.
    pub fn load_with<T>(source: &Source, more: impl FnOnce(&Config) -> Result<T>) -> Result<(Recommended, T)> {
        let model = source.config()?;
        let ends = model.list("eos_token_id")?.unwrap_or_default();
        let Some(path) = source.find(FILE)? else {
            let chosen = model.optional("max_length")? != Some(UNCHOSEN_LENGTH);
            let model = if chosen { model } else { model.without("max_length") };
            return Ok((Recommended { sampling: Sampling::read(&model)?, ends }, more(&model)?));
        };
        let config = Config::read(&path)?;
        let (sampling, ends) = (Sampling::read(&config)?, config.list("eos_token_id")?.unwrap_or(ends));
        let both = (Recommended { sampling, ends }, more(&config)?);
        config.refuse_unread(harmless::GENERATOR).map(|()| both)
    }
}
