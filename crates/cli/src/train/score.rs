//! How well a model does. Integer targets are classes or tokens, and the others are amounts.

use std::collections::BTreeMap;

use anyhow::Result;
use einloom::data::Loader;
use einloom::distributed::Group;
use einloom::prelude::*;

use super::data::Examples;
use crate::model::Model;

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
    /// Empty where the targets are amounts.
    pub confusion: Confusion,
}

impl Score {
    /// The share of the guesses that are right.
    pub fn accuracy(&self) -> Option<f64> {
        let right: usize = self.confusion.iter().filter(|((truth, guess), _)| truth == guess).map(|(_, n)| n).sum();
        let all: usize = self.confusion.values().sum();
        (all > 0).then(|| right as f64 / all as f64)
    }
}

/// A function that scores a model, a batch at a time. It compiles once for all the weights that it is given.
///
/// The ranks take turns at the batches, and all get the score that one process would.
pub fn scorer(batch_size: usize, world: &Group) -> impl Fn(&Model, &Examples) -> Result<Score> {
    let test = jit(|(model, (inputs, targets)): &(Model, Examples)| judge(&model.infer(inputs), targets));
    move |model, examples| {
        let (loader, targets) = (Loader::new(examples, batch_size)?, &examples.1);
        let truths = if targets.dtype().is_integer() { targets.to_vec::<i32>()? } else { Vec::new() };
        // What other ranks work out stays zero here, until all are added up.
        let (mut totals, mut guesses) = (vec![0.0; loader.batches_per_epoch()], vec![0; truths.len()]);
        for number in (world.rank()..totals.len()).step_by(world.size()) {
            let batch = loader.batch(number)?;
            let count = batch.1.size(0);
            let (loss, guessed) = test.call(&(model.clone(), batch))?;
            totals[number] = f64::from(loss.item::<f32>()?) * count as f64;
            if let Some(guessed) = guessed {
                let start = number * batch_size * (truths.len() / loader.examples());
                guesses[start..][..guessed.numel()].copy_from_slice(&guessed.to_vec::<i32>()?);
            }
        }
        let (totals, guesses) = world.sum(&(Tensor::from(totals), Tensor::from(guesses)));
        let mut confusion = Confusion::new();
        for (truth, guess) in truths.into_iter().zip(guesses.to_vec::<i32>()?) {
            *confusion.entry((truth as usize, guess as usize)).or_default() += 1;
        }
        Ok(Score { loss: totals.to_vec::<f64>()?.into_iter().sum::<f64>() / loader.examples() as f64, confusion })
    }
}
