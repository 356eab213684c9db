//! A run's flags, with every default settled.

use std::collections::BTreeSet;
use std::num::NonZero;

use anyhow::{Result, ensure};
use einloom::data::{Augmentation, Dataset, Form, Subset};
use einloom::optim::{AdamW, Schedule};
use serde::Serialize;
use serde_json::Value;

use super::flags::{Change, Decline, Flags, Source, by_name};
use crate::model::{Architecture, Model};

/// Small data sets take many passes, so a run's default length is about this many steps.
const USUAL_STEPS: usize = 2000;
const USUAL_EPOCHS: (usize, usize) = (3, 200);
/// A text can be of any length, and a step of the GPT is slow.
const TEXT_STEPS: usize = 1000;
const VALIDATION_SHARE: f64 = 0.1;
/// With fewer examples, those to validate on would be too few to say when to stop.
const MIN_TO_STOP_UNASKED: usize = 100;

/// Everything but the data that decides a run's result. It reads back as [`Flags`].
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Recipe {
    pub model: Architecture,
    pub steps: usize,
    pub batch_size: usize,
    pub seed: u64,
    learning_rate: f64,
    pub schedule: Decline,
    warm_up: usize,
    weight_decay: f64,
    clip_norm: f64,
    augment: BTreeSet<Change>,
    pub patience: Option<usize>,
    validation_share: Option<f64>,
    #[serde(flatten)]
    pub source: Source,
}

impl Recipe {
    pub fn new(flags: &Flags, data: &Dataset<Subset>) -> Result<Recipe> {
        let (form, examples) = (data.preparation().form(), data.train().len());
        let model = flags.model.unwrap_or(Architecture::suiting(form));
        let (batch_size, weight_decay, clip_norm) = match model {
            Architecture::Cnn | Architecture::Resnet => (64, 0.0, 0.0),
            Architecture::Mlp => (if form == Form::Images { 128 } else { 32 }, 0.0, 0.0),
            Architecture::Gpt => (16, 0.1, 1.0),
        };
        // A table or a text is soon learnt by heart, so a run that is given no length finds its own.
        let patience = flags.patience.map(NonZero::get).or(match form {
            _ if flags.epochs.or(flags.steps).is_some() || examples < MIN_TO_STOP_UNASKED => None,
            Form::Features => Some(20),
            Form::Text => Some(3),
            _ => None,
        });
        let mut recipe = Recipe {
            model,
            steps: 0,
            batch_size: flags.batch_size.map_or(batch_size, NonZero::get),
            seed: flags.seed(),
            learning_rate: flags.learning_rate.unwrap_or(1e-3),
            schedule: flags.schedule.unwrap_or(Decline::Constant),
            warm_up: flags.warm_up.unwrap_or(0),
            weight_decay: flags.weight_decay.unwrap_or(weight_decay),
            clip_norm: flags.clip_norm.unwrap_or(clip_norm),
            augment: flags.augment.iter().flatten().copied().collect(),
            patience,
            validation_share: flags.validation_share.or(patience.map(|_| VALIDATION_SHARE)),
            source: flags.source.clone(),
        };
        ensure!(recipe.augment.is_empty() || form == Form::Images, "--augment is for images, which this data is not");

        let learnt = examples - recipe.validation_count(examples);
        ensure!(learnt > 0, "validating leaves none of the {examples} training examples to learn from");
        recipe.batch_size = recipe.batch_size.min(learnt);
        let per_epoch = learnt.div_ceil(recipe.batch_size);
        recipe.steps = match (flags.epochs, flags.steps) {
            (Some(epochs), _) => epochs.get().saturating_mul(per_epoch),
            (None, Some(steps)) => steps.get(),
            (None, None) if form == Form::Text => TEXT_STEPS,
            (None, None) => USUAL_STEPS.div_ceil(per_epoch).clamp(USUAL_EPOCHS.0, USUAL_EPOCHS.1) * per_epoch,
        };
        ensure!(i32::try_from(recipe.steps).is_ok(), "a run takes at most {} steps, not {}", i32::MAX, recipe.steps);
        Ok(recipe)
    }

    /// How many of the training examples are kept back to validate on.
    pub fn validation_count(&self, examples: usize) -> usize {
        self.validation_share.map_or(0, |share| ((share * examples as f64).round() as usize).max(1).min(examples))
    }

    pub fn optimizer(&self, model: &Model) -> AdamW {
        let rest = self.steps.saturating_sub(self.warm_up);
        let decline = match self.schedule {
            Decline::Constant => Schedule::constant(),
            Decline::Cosine => Schedule::cosine(rest, 0.0),
            Decline::Linear => Schedule::linear(rest, 1.0, 0.0),
            Decline::Step => Schedule::step(rest.div_ceil(3).max(1), 0.1),
        };
        let optimizer = AdamW::new(model, self.learning_rate)
            .schedule(Schedule::warm_up(self.warm_up).then(decline))
            .weight_decay(self.weight_decay)
            .decay_where(|parameter| parameter.shape().rank() > 1);
        if self.clip_norm > 0.0 { optimizer.clip_norm(self.clip_norm) } else { optimizer }
    }

    /// The changes to images whose shorter side has this length, if there are any.
    pub fn augmentation(&self, side: usize) -> Option<Augmentation> {
        let add = |augmentation: Augmentation, change: &Change| match change {
            Change::Flip => augmentation.flip(),
            Change::Crop => augmentation.crop((side / 8).max(1)),
            Change::Affine => augmentation.rotate(10.0).zoom(0.1).shift(0.1),
            Change::Elastic => augmentation.elastic(side as f64 / 16.0, (side / 4).max(1)),
        };
        (!self.augment.is_empty()).then(|| self.augment.iter().fold(Augmentation::new(), add))
    }

    /// A line for each flag, with its value.
    pub fn listing(&self) -> Result<String> {
        let flags = by_name(self)?.into_iter().filter_map(|(name, value)| Some(format!("--{name} {}", typed(&value)?)));
        Ok(Vec::from_iter(flags).join("\n"))
    }
}

/// A flag's value as it is typed, or `None` where the flag is left out.
pub fn typed(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        // Only an image's size is a list of numbers.
        Value::Array(items) => {
            let separator = if items.first()?.is_number() { "x" } else { "," };
            Some(Vec::from_iter(items.iter().filter_map(typed)).join(separator))
        }
        _ => Some(value.to_string()),
    }
}
