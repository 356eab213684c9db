//! How well a model does. Integer targets are classes or tokens, and the others are amounts.

use std::collections::BTreeMap;

use anyhow::Result;
use einloom::data::Loader;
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
pub fn scorer(batch_size: usize) -> impl Fn(&Model, &Examples) -> Result<Score> {
    let test = jit(|(model, (inputs, targets)): &(Model, Examples)| judge(&model.infer(inputs), targets));
    move |model, examples| {
        let (mut total, mut confusion) = (0.0, Confusion::new());
        for batch in Loader::new(examples, batch_size)?.epoch(0) {
            let (inputs, targets) = batch?;
            let (loss, guesses) = test.call(&(model.clone(), (inputs, targets.clone())))?;
            total += f64::from(loss.item::<f32>()?) * targets.size(0) as f64;
            if let Some(guesses) = guesses {
                for (truth, guess) in targets.to_vec::<i32>()?.into_iter().zip(guesses.to_vec::<i32>()?) {
                    *confusion.entry((truth as usize, guess as usize)).or_default() += 1;
                }
            }
        }
        Ok(Score { loss: total / examples.1.size(0) as f64, confusion })
    }
}
