//! How well a model does. Integer targets are classes or tokens, and the others are amounts.

use std::collections::BTreeMap;

use anyhow::Result;
use einloom::data::Subset;
use einloom::distributed::Group;
use einloom::prelude::*;

use super::data::Examples;
use crate::model::Model;

/// After so many batches each, the ranks share their guesses, so that the memory for those does not grow with the data.
const ROUND_BATCHES: usize = 256;

/// The mean cross-entropy or squared error, and where the targets are classes, the class that is guessed for each.
pub fn judge(outputs: &Tensor, targets: &Tensor) -> (Tensor, Option<Tensor>) {
    if targets.dtype().is_integer() {
        (cross_entropy(outputs, targets), Some(outputs.argmax(-1)))
    } else {
        (Loss::squared_error().mean(outputs, targets), None)
    }
}

/// For each true class and guessed class, how many examples have them.
pub type Confusion = BTreeMap<(usize, usize), usize>;

/// A model's results on some examples.
pub struct Score {
    pub loss: f64,
    /// The share of the guesses that are right, unless the targets are amounts.
    pub accuracy: Option<f64>,
    /// Empty where the targets are amounts or tokens.
    pub confusion: Confusion,
}

/// A function that scores a model, a batch at a time. It compiles once for all the weights that it is given.
///
/// The ranks take turns at the batches, and all get the score that one process would.
pub fn scorer(batch_size: usize, world: &Group) -> impl Fn(&Model, &Subset) -> Result<Score> {
    let test = jit(|(model, (inputs, targets)): &(Model, Examples)| judge(&model.infer(inputs), targets));
    move |model, examples| {
        let (loader, targets) = (examples.loader(batch_size)?, examples.targets()?);
        let each = if targets.dtype().is_integer() { targets.numel() / examples.len() } else { 0 };
        let (mut loss, mut right, mut confusion) = (0.0, 0, Confusion::new());
        let (batches, round) = (loader.batches_per_epoch(), ROUND_BATCHES * world.size());
        for first in (0..batches).step_by(round) {
            let start = first * batch_size;
            let count = (round * batch_size).min(examples.len() - start);
            // What other ranks work out stays zero here, until all are added up.
            let (mut totals, mut guesses) = (vec![0.0; round.min(batches - first)], vec![0; count * each]);
            for number in (world.rank()..totals.len()).step_by(world.size()) {
                let batch = loader.batch(first + number)?;
                let size = batch.1.size(0);
                let (mean, guessed) = test.call(&(model.clone(), batch))?;
                totals[number] = f64::from(mean.item::<f32>()?) * size as f64;
                if let Some(guessed) = guessed {
                    guesses[number * batch_size * each..][..size * each].copy_from_slice(&guessed.to_vec::<i32>()?);
                }
            }
            let (totals, guesses) = world.sum(&(Tensor::from(totals), Tensor::from(guesses)));
            loss = totals.to_vec::<f64>()?.into_iter().fold(loss, |sum, total| sum + total);
            let truths = if each > 0 { targets.narrow(0, start, count).to_vec::<i32>()? } else { Vec::new() };
            for (truth, guess) in truths.into_iter().zip(guesses.to_vec::<i32>()?) {
                right += usize::from(truth == guess);
                if targets.rank() == 1 {
                    *confusion.entry((truth as usize, guess as usize)).or_default() += 1;
                }
            }
        }
        let accuracy = (each > 0).then(|| right as f64 / targets.numel() as f64);
        Ok(Score { loss: loss / examples.len() as f64, accuracy, confusion })
    }
}
