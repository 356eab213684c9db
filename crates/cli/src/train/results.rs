//! What a run has to say, for people and for scripts.

use std::f64::consts::LN_2;
use std::time::Duration;

use anyhow::Result;
use einloom::prelude::*;
use indicatif::HumanDuration;
use serde_json::{Map, Value};

use super::progress::{Progress, Split};
use super::score::{Confusion, Score};
use super::state::State;
use super::{Job, bigram};
use crate::model::sampling::Sampler;

/// A sample goes on from this many tokens of the held-out text.
const PROMPT_TOKENS: usize = 16;

/// The same facts as lines of text and as JSON.
#[derive(Default)]
pub struct Results {
    /// Each has a label and a text.
    pub lines: Vec<(&'static str, String)>,
    pub json: Map<String, Value>,
    pub confusion: Confusion,
    pub sample: Option<String>,
    /// Whether the run goes on, so that newer ones will follow.
    pub are_interim: bool,
}

impl Results {
    pub fn new(job: &Job, state: &State, test: Score, median_step_ms: Option<f64>) -> Result<Results> {
        let mut results = Results::default();
        results.set("test_accuracy", test.accuracy);
        results.set("test_loss", test.loss);
        match test.accuracy {
            Some(accuracy) => {
                let text = format!("{:.2}% of {}, held out", 100.0 * accuracy, job.data.describe(&job.data.test));
                results.lines.push(("Test accuracy", text));
            }
            None => results.add_errors(job, test.loss)?,
        }
        results.lines.push(("Test loss", format!("{:.4}", test.loss)));
        results.add_language(job, state, test.loss)?;
        results.add_length(job, state, median_step_ms);
        results.set("ranks", job.world.size());
        results.set("threads", einloom::settings::threads()?);
        Ok(Results { confusion: test.confusion, ..results })
    }

    /// Those of a run that did not get to its test, for this reason.
    pub fn unfinished(reason: String) -> Results {
        Results { lines: vec![("Unfinished", reason)], ..Results::default() }
    }

    /// Those of a run that goes on, probably for the time that is `left`.
    pub fn interim(job: &Job, progress: &Progress, left: Option<Duration>) -> Results {
        let left = left.map_or(String::new(), |left| format!(", with about {} left", HumanDuration(left)));
        let place = format!("Step {} of {}, in epoch {}{left}", progress.step, job.recipe.steps, progress.epoch());
        let mut lines = vec![("Running", place)];
        for (split, label) in [(Split::Train, "Training"), (Split::Validation, "Validation"), (Split::Test, "Test")] {
            if let Some(record) = progress.records.iter().rfind(|record| record.split == split) {
                let accuracy =
                    record.accuracy.map_or(String::new(), |share| format!(", accuracy {:.2}%", 100.0 * share));
                lines.push((label, format!("Loss {:.4}{accuracy}, at step {}", record.loss, record.step)));
            }
        }
        Results { lines, are_interim: true, ..Results::default() }
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.json.insert(key.into(), value.into());
    }

    /// Of a regression, whose `loss` is the mean squared error of standardised amounts.
    fn add_errors(&mut self, Job { data, .. }: &Job, loss: f64) -> Result<()> {
        let ends = data.preparation.unscale(&Tensor::from([[0.0f32], [1.0]])).to_vec::<f64>()?;
        let rmse = loss.sqrt() * (ends[1] - ends[0]);
        let explained = 1.0 - loss / data.test.targets()?.cast(DType::F64).variance(..).item::<f64>()?;
        self.set("test_rmse", rmse);
        self.set("test_r2", explained);
        self.lines.push(("Test RMSE", format!("{} on {}, held out", significant(rmse), data.describe(&data.test))));
        if explained.is_finite() {
            self.lines.push(("Test R²", format!("{explained:.4}")));
        }
        Ok(())
    }

    /// Of a model of text, the baseline, the loss for each character, and a sample.
    fn add_language(&mut self, Job { data, recipe, .. }: &Job, state: &State, loss: f64) -> Result<()> {
        let Some(vocabulary) = data.preparation.vocabulary() else { return Ok(()) };
        let baseline = bigram::loss([&data.train].into_iter().chain(&data.validation), &data.test, vocabulary.size())?;
        self.set("bigram_loss", baseline);
        self.lines.push(("Bigram loss", format!("{baseline:.4}, on the same text")));

        let (mut count, mut characters) = (0, 0);
        for piece in data.test.pieces() {
            let targets = piece?.1;
            count += targets.numel();
            characters += vocabulary.count_characters(targets.as_slice()?);
        }
        let bits = loss / LN_2 * count as f64 / characters.max(1) as f64;
        self.set("test_bits_per_character", bits);
        self.set("vocabulary_size", vocabulary.size());
        self.lines.push(("Per character", format!("{bits:.4} bits, with a vocabulary of {}", vocabulary.size())));

        let mut tokens = data.test.gather(&[0])?.0.to_vec::<i32>()?;
        let context = tokens.len();
        tokens.truncate(PROMPT_TOKENS);
        let sampler = Sampler { count: Sampler::COUNT, temperature: Sampler::TEMPERATURE, seed: recipe.seed };
        tokens.extend(sampler.continuation(state.result(), context, &tokens)?);
        self.sample = Some(vocabulary.decode(&tokens));
        self.set("sample", self.sample.clone());
        Ok(())
    }

    fn add_length(&mut self, Job { recipe, .. }: &Job, State { progress, best, .. }: &State, median: Option<f64>) {
        let stopped_early = progress.step < recipe.steps;
        self.set("steps", progress.step);
        self.set("batch_size", recipe.batch_size);
        self.set("median_step_ms", median);
        self.set("stopped_early", stopped_early);
        let planned = if stopped_early { format!(" of {} (stopped early)", recipe.steps) } else { String::new() };
        let median = median.map_or(String::new(), |median| format!(", with a median of {median:.2} ms"));
        self.lines.push(("Steps", format!("{}{planned}{median}", progress.step)));
        if let (Some(record), Some(_)) = (&progress.best, best) {
            self.set("best_step", record.step);
            self.set("validation_loss", record.loss);
            let text = format!("Those of step {}, with the lowest validation loss, {:.4}", record.step, record.loss);
            self.lines.push(("Weights", text));
        }
    }
}

/// An amount of any size, with at least four significant digits.
fn significant(amount: f64) -> String {
    let decimals = (3.0 - amount.log10().floor()).clamp(0.0, 12.0) as usize;
    format!("{amount:.decimals$}")
}
