//! The options that chats and completions share: the model, how it chooses tokens, and how they are sent.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;

use einloom_models::Sampling;
use serde::Deserialize;
use serde_json::json;

use super::LABELS;
use crate::serve::Server;
use crate::serve::catalogue::Language;
use crate::serve::failure::Result;
use crate::serve::fields::Fields;

/// The most choices for a prompt, as at OpenAI.
const MAX_CHOICES: usize = 128;
/// Every stop is looked for at every token, on the thread that all clients share.
const MAX_STOPS: usize = 16;
const MAX_STOP_BYTES: usize = 256;

pub struct Writing {
    pub name: String,
    pub model: Arc<Language>,
    pub sampling: Sampling,
    /// How many texts to write for each prompt.
    pub choices: usize,
    pub delivery: Delivery,
    seed: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Whole,
    Stream,
    StreamWithUsage,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a text or a list of texts")]
enum Stops {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be an integer of 64 bits")]
enum Seed {
    Unsigned(u64),
    Signed(i64),
}

impl Writing {
    /// A text has at most `usual_limit` tokens, unless the request says otherwise.
    pub fn read(server: &Server, fields: &mut Fields, usual_limit: usize) -> Result<Writing> {
        fields.pass_over(LABELS);
        fields.only("store", &[json!(false)])?;
        fields.only("service_tier", &[json!("auto"), json!("default")])?;
        let (name, model) = server.catalogue.writer(fields.optional("model")?)?;
        let sampling = model.prompter.sampling().max_tokens(limit(fields)?.map_or(usual_limit, usize::from));
        let sampling = with_draw(fields, sampling)?;
        let sampling = with_rules(fields, sampling)?;
        let sampling = with_stops(fields, sampling)?;
        let seed = match fields.optional("seed")? {
            Some(Seed::Unsigned(seed)) => seed,
            Some(Seed::Signed(seed)) => seed.cast_unsigned(),
            None => fastrand::u64(..),
        };
        let choices = fields.within("n", 1..=MAX_CHOICES)?.unwrap_or(1);
        Ok(Writing { name, model, sampling, choices, delivery: Delivery::read(fields)?, seed })
    }

    /// The sampling of each choice. The first has the request's own seed.
    pub fn samplings(&self) -> impl Iterator<Item = Sampling> {
        (0..self.choices as u64).map(|choice| self.sampling.clone().seed(self.seed ^ (choice << 48)))
    }
}

impl Delivery {
    fn read(fields: &mut Fields) -> Result<Delivery> {
        let usage = fields.object("stream_options", |options| {
            options.only("include_obfuscation", &[json!(false)])?;
            options.flag("include_usage")
        })?;
        match (fields.flag("stream")?, usage) {
            (true, Some(true)) => Ok(Delivery::StreamWithUsage),
            (true, _) => Ok(Delivery::Stream),
            (false, None) => Ok(Delivery::Whole),
            (false, Some(_)) => Err(fields.fault("stream_options", "it needs `stream` to be true")),
        }
    }
}

fn limit(fields: &mut Fields) -> Result<Option<NonZero<usize>>> {
    match (fields.optional("max_completion_tokens")?, fields.optional("max_tokens")?) {
        (Some(new), Some(old)) if new != old => {
            Err(fields.fault("max_tokens", "it differs from `max_completion_tokens`"))
        }
        (new, old) => Ok(new.or(old)),
    }
}

fn with_draw(fields: &mut Fields, mut sampling: Sampling) -> Result<Sampling> {
    // Clients expect draws unless they ask for none, even of a model whose makers recommend none.
    let temperature = fields.within("temperature", 0.0..=2.0)?.or(sampling.is_greedy().then_some(1.0));
    sampling = temperature.into_iter().fold(sampling, Sampling::temperature);
    // A share of nothing still leaves the likeliest token.
    let top_p = fields.within("top_p", 0.0..=1.0)?.map(|share: f64| share.max(f64::MIN_POSITIVE));
    sampling = top_p.into_iter().fold(sampling, Sampling::top_p);
    sampling = fields.optional("top_k")?.into_iter().fold(sampling, Sampling::top_k);
    Ok(fields.within("min_p", 0.0..=1.0)?.into_iter().fold(sampling, Sampling::min_p))
}

fn with_rules(fields: &mut Fields, mut sampling: Sampling) -> Result<Sampling> {
    sampling = fields.within("presence_penalty", -2.0..=2.0)?.into_iter().fold(sampling, Sampling::presence_penalty);
    sampling = fields.within("frequency_penalty", -2.0..=2.0)?.into_iter().fold(sampling, Sampling::frequency_penalty);
    sampling =
        fields.within("repetition_penalty", 0.01..=100.0)?.into_iter().fold(sampling, Sampling::repetition_penalty);
    for (token, bias) in fields.optional::<BTreeMap<String, f64>>("logit_bias")?.into_iter().flatten() {
        let (Ok(number), -100.0..=100.0) = (token.parse(), bias) else {
            let cause = format!("it takes tokens' numbers with biases from -100 to 100, not `{token}` with {bias}");
            return Err(fields.fault("logit_bias", cause));
        };
        sampling = sampling.bias(number, bias);
    }
    Ok(sampling)
}

fn with_stops(fields: &mut Fields, sampling: Sampling) -> Result<Sampling> {
    let stops = match fields.optional("stop")? {
        Some(Stops::One(stop)) => vec![stop],
        Some(Stops::Several(stops)) => stops,
        None => Vec::new(),
    };
    if stops.len() > MAX_STOPS || stops.iter().any(|stop| !(1..=MAX_STOP_BYTES).contains(&stop.len())) {
        return Err(
            fields.fault("stop", format_args!("it takes at most {MAX_STOPS} texts of 1 to {MAX_STOP_BYTES} bytes"))
        );
    }
    let sampling = stops.into_iter().fold(sampling, Sampling::stop);
    Ok(if fields.flag("ignore_eos")? { sampling.ignore_end() } else { sampling })
}
