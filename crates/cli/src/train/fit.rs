//! The training loop, and the test after it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use einloom::prelude::*;
use indicatif::{ProgressBar, ProgressStyle};

use super::dataset::{Batch, Examples};
use super::model::Model;

const LEARNING_RATE: f64 = 1e-3;

/// Large enough to keep the cores busy, and small enough that the activations take little memory.
const TEST_BATCH: usize = 250;

/// Which batches to train on.
pub struct Schedule {
    pub steps: usize,
    pub batch_size: usize,
    /// Shuffles each epoch.
    pub order: Key,
}

/// The loss and the wall time of each step.
#[derive(Default)]
pub struct History {
    pub losses: Vec<f32>,
    times: Vec<Duration>,
}

impl History {
    pub fn median_step_ms(&self) -> f64 {
        let mut times = self.times.clone();
        times.sort_unstable();
        1e3 * (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() / 2.0
    }
}

/// Trains `model` with Adam.
pub fn fit(model: Model, examples: &Examples, schedule: &Schedule) -> Result<(Model, History)> {
    let step = jit_mut(|(model, adam): &mut (Model, Adam), (images, labels): &Batch| {
        let (loss, gradients) = value_and_grad(|model: &Model| cross_entropy(&model.forward(images), labels))(model);
        adam.update(model, &gradients);
        loss
    });
    let shuffle = jit(|key: &Key| key.permutation(examples.len()));

    let style = ProgressStyle::with_template("{bar:32} step {pos}/{len}, {msg}, {eta} left")?;
    let progress = ProgressBar::new(schedule.steps as u64).with_style(style);
    let adam = Adam::new(&model, LEARNING_RATE);
    let (mut state, mut history, mut epoch) = ((model, adam), History::default(), 0);
    while history.losses.len() < schedule.steps {
        epoch += 1;
        let order = shuffle.call(&schedule.order.fold_in(epoch))?.to_vec::<i32>()?;
        let order: Vec<usize> = order.into_iter().map(|index| index as usize).collect();
        for indices in order.chunks(schedule.batch_size).take(schedule.steps - history.losses.len()) {
            let batch = examples.batch(indices)?;
            let start = Instant::now();
            let loss: f32 = step.call(&mut state, &batch)?.item()?;
            history.times.push(start.elapsed());
            history.losses.push(loss);
            ensure!(loss.is_finite(), "the loss became {loss} at step {}", history.losses.len());
            progress.set_message(format!("epoch {epoch}, loss {loss:.4}"));
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    Ok((state.0, history))
}

/// How well a model does on some examples.
pub struct Score {
    /// The share that it labels rightly.
    pub accuracy: f64,
    /// The mean cross-entropy.
    pub loss: f64,
}

/// Tests `model` on every example, a batch at a time.
pub fn score(model: &Model, examples: &Examples) -> Result<Score> {
    let test = jit(|(images, labels): &Batch| {
        let logits = model.forward(images);
        (logits.argmax(-1).eq(labels).sum(..), cross_entropy(&logits, labels))
    });
    let (mut correct, mut total_loss) = (0.0, 0.0);
    for indices in Vec::from_iter(0..examples.len()).chunks(TEST_BATCH) {
        let (hits, loss) = test.call(&examples.batch(indices)?)?;
        correct += f64::from(hits.item::<i32>()?);
        total_loss += f64::from(loss.item::<f32>()?) * indices.len() as f64;
    }
    Ok(Score { accuracy: correct / examples.len() as f64, loss: total_loss / examples.len() as f64 })
}
