//! What `generate` and `chat` share: the flags for sampling, and one generation that is streamed and timed.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use einloom::nn::WeightFormat;
use einloom_models::{Drafts, Generation, Generator, LanguageModel, Limits, Sampling, Source};
use serde_json::{Value, json};

use crate::numbers::{beams, factor, fraction, magnitude};

/// The flags that decide how a generator works.
#[derive(clap::Args)]
pub struct Manner {
    /// A quicker model with the same vocabulary, to guess tokens ahead. The text stays the same
    #[arg(long, value_name = "ID_OR_FOLDER")]
    draft: Option<PathBuf>,
    /// How to store the draft model's matrices
    #[arg(long, value_name = "FORMAT", default_value = "int8", requires = "draft")]
    draft_weights: WeightFormat,
    /// Guess no tokens ahead, not even where the text repeats itself
    #[arg(long, conflicts_with = "draft")]
    no_drafts: bool,
    /// Let the text grow to any length, and show the model N tokens of it: its start, and the latest
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    window: Option<u32>,
}

impl Manner {
    /// Loads a generator that works in this manner, and within these `limits`.
    pub fn generator(&self, source: &Source, limits: Limits) -> Result<Generator> {
        let drafts = match &self.draft {
            Some(draft) => Drafts::Model(LanguageModel::load(&Source::open(draft)?.packed(self.draft_weights))?),
            None if self.no_drafts => Drafts::Off,
            None => Drafts::Repeats,
        };
        let limits = self.window.iter().fold(limits, |limits, &tokens| limits.window(tokens as usize));
        Ok(Generator::load(source)?.limits(limits).drafts(drafts)?)
    }

    /// Whether it asks for what only a language model can do.
    pub fn is_special(&self) -> bool {
        self.draft.is_some() || self.window.is_some()
    }

    /// The most tokens that a generator reads of one text.
    pub fn context(&self, generator: &Generator) -> usize {
        self.window.map_or(generator.model().context(), |_| usize::MAX)
    }
}

/// The flags that choose tokens. What is left out is as the model's generation_config.json says.
#[derive(clap::Args)]
pub struct Choices {
    /// The most tokens to add [default: the model's own, or 256]
    #[arg(long, value_name = "N", help_heading = "Sampling")]
    max_tokens: Option<usize>,
    /// Higher gives more varied text, and 0 the likeliest token each time [default: the model's own, or 0]
    #[arg(long, value_name = "T", value_parser = magnitude, help_heading = "Sampling")]
    temperature: Option<f64>,
    /// Draw only from the K likeliest tokens; 0 sets no limit
    #[arg(long, value_name = "K", help_heading = "Sampling")]
    top_k: Option<usize>,
    /// Draw only from the fewest tokens whose probabilities add up to P
    #[arg(long, value_name = "P", value_parser = fraction, help_heading = "Sampling")]
    top_p: Option<f64>,
    /// Where nothing is drawn, search among so many texts at a time [default: the model's own, or 1]
    #[arg(long, value_name = "N", value_parser = beams(), help_heading = "Sampling")]
    beams: Option<usize>,
    /// Above 1, makes tokens that have occurred less likely
    #[arg(long, value_name = "R", value_parser = factor, help_heading = "Sampling")]
    repetition_penalty: Option<f64>,
    /// Decides the draws
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Sampling")]
    seed: u64,
    /// Stop before this text or special token. It may be given several times
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), help_heading = "Sampling")]
    stop: Vec<String>,
    /// Go on past the model's token for the end of a text
    #[arg(long, help_heading = "Sampling")]
    ignore_eos: bool,
}

impl Choices {
    /// A model's `own` sampling, with these choices. Each `turn` of a conversation has draws of its own.
    pub fn sampling(&self, own: Sampling, turn: u64) -> Result<Sampling> {
        let mut sampling = own.seed(self.seed ^ (turn << 32));
        sampling = self.beams.into_iter().fold(sampling, Sampling::beams);
        sampling = self.max_tokens.into_iter().fold(sampling, Sampling::max_tokens);
        sampling = self.temperature.into_iter().fold(sampling, Sampling::temperature);
        sampling = self.top_k.into_iter().fold(sampling, Sampling::top_k);
        sampling = self.top_p.into_iter().fold(sampling, Sampling::top_p);
        sampling = self.repetition_penalty.into_iter().fold(sampling, Sampling::repetition_penalty);
        sampling = self.stop.iter().fold(sampling, Sampling::stop);
        if (self.top_k.is_some() || self.top_p.is_some()) && self.temperature.is_none() && sampling.is_greedy() {
            writeln!(io::stderr(), "note: --top-k and --top-p change nothing without a --temperature above 0")?;
        }
        if self.beams.is_some_and(|beams| beams > 1) && !sampling.is_greedy() {
            writeln!(io::stderr(), "note: --beams changes nothing unless the --temperature is 0")?;
        }
        Ok(if self.ignore_eos { sampling.ignore_end() } else { sampling })
    }
}

/// What one generation gave, and how fast. The rates leave compiling out, and are zero where there was nothing to time.
pub struct Written {
    pub text: String,
    pub tokens: Vec<u32>,
    pub first_token: Option<Instant>,
    pub compile_time: Duration,
    pub prompt_rate: f64,
    pub rate: f64,
}

impl Written {
    /// Runs a generation of a model with this `context`, and shows the text on `out` as it comes.
    pub fn stream(mut generation: Generation<'_>, context: usize, out: &mut dyn Write) -> Result<Written> {
        let (mut text, mut tokens, mut first_token) = (String::new(), Vec::new(), None);
        let (mut prompt_time, mut time) = (Duration::ZERO, Duration::ZERO);
        loop {
            let (start, compiling) = (Instant::now(), generation.compile_time());
            let Some(token) = generation.next().transpose()? else { break };
            let spent = start.elapsed().saturating_sub(generation.compile_time() - compiling);
            *(if tokens.is_empty() { &mut prompt_time } else { &mut time }) += spent;
            first_token.get_or_insert_with(Instant::now);
            tokens.push(token.id());
            text.push_str(token.text());
            out.write_all(token.text().as_bytes())?;
            out.flush()?;
        }
        writeln!(out)?;
        let (compile_time, prompt) = (generation.compile_time(), generation.prompt());
        if prompt.len() + tokens.len() > context {
            writeln!(io::stderr(), "note: the model's context of {context} tokens is full")?;
        }
        let rate = |count: usize, time: Duration| if time.is_zero() { 0.0 } else { count as f64 / time.as_secs_f64() };
        let (prompt_rate, rate) = (rate(prompt.len(), prompt_time), rate(tokens.len().saturating_sub(1), time));
        Ok(Written { text, tokens, first_token, compile_time, prompt_rate, rate })
    }

    pub fn to_json(&self) -> Value {
        json!({ "text": self.text, "tokens": self.tokens, "tokens_per_s": self.rate })
    }
}
