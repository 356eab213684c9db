//! How far a run has come, and its metrics so far. Checkpoints hold it, so nothing in it depends on the clock.

use serde::{Deserialize, Serialize};

use super::score::Score;

/// Which examples a record is of.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    Validation,
    Test,
}

/// One line of the metrics.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub step: usize,
    /// The epoch that the step is in, from one.
    epoch: usize,
    pub split: Split,
    pub loss: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    learning_rate: Option<f64>,
}

/// What a step reports of its batch.
pub struct Measures {
    pub examples: usize,
    pub loss: f64,
    pub accuracy: Option<f64>,
    pub learning_rate: f64,
}

/// Sums over the examples since the last training record.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Tally {
    examples: f64,
    loss: f64,
    right: Option<f64>,
    /// That of the latest step.
    learning_rate: f64,
}

/// The state of a run that is not in tensors.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    /// How many steps are taken, which is also the place in the data.
    pub step: usize,
    steps_per_epoch: usize,
    pub records: Vec<Record>,
    tally: Tally,
    /// The step after which held-out examples were last scored.
    reviewed: usize,
    /// The record with the lowest validation loss.
    pub best: Option<Record>,
}

impl Progress {
    pub fn new(steps_per_epoch: usize) -> Progress {
        Progress { step: 0, steps_per_epoch, records: Vec::new(), tally: Tally::default(), reviewed: 0, best: None }
    }

    /// The epoch of the latest step, from one.
    pub fn epoch(&self) -> usize {
        self.step.div_ceil(self.steps_per_epoch)
    }

    /// Counts a step. Those whose number has at most two significant digits get a record, so records stay few.
    pub fn add_step(&mut self, measures: &Measures) {
        let (tally, examples) = (&mut self.tally, measures.examples as f64);
        tally.examples += examples;
        tally.loss += examples * measures.loss;
        tally.right = measures.accuracy.map(|accuracy| tally.right.unwrap_or(0.0) + examples * accuracy);
        tally.learning_rate = measures.learning_rate;
        self.step += 1;
        if self.step.is_multiple_of(10usize.pow(self.step.ilog10().saturating_sub(1))) {
            self.record_training();
        }
    }

    /// Records the steps that have no record yet, if there are any.
    pub fn record_training(&mut self) {
        let Tally { examples, loss, right, learning_rate } = std::mem::take(&mut self.tally);
        if examples > 0.0 {
            let record = self.record(Split::Train, loss / examples, right.map(|right| right / examples));
            self.records.push(Record { learning_rate: Some(learning_rate), ..record });
        }
    }

    /// Whether held-out examples have been scored since the latest step.
    pub fn is_reviewed(&self) -> bool {
        self.reviewed == self.step
    }

    pub fn is_between_epochs(&self) -> bool {
        self.step.is_multiple_of(self.steps_per_epoch)
    }

    /// Records a score of held-out examples, and says whether it is the best validation so far.
    pub fn add_review(&mut self, split: Split, score: &Score) -> bool {
        let record = self.record(split, score.loss, score.accuracy);
        let is_best = split == Split::Validation && self.best.as_ref().is_none_or(|best| record.loss < best.loss);
        if is_best {
            self.best = Some(record.clone());
        }
        self.records.push(record);
        self.reviewed = self.step;
        is_best
    }

    /// Whether this many epochs have been validated since the best one.
    pub fn has_stalled(&self, patience: usize) -> bool {
        self.best.as_ref().is_some_and(|best| (self.reviewed - best.step) / self.steps_per_epoch >= patience)
    }

    fn record(&self, split: Split, loss: f64, accuracy: Option<f64>) -> Record {
        Record { step: self.step, epoch: self.epoch(), split, loss, accuracy, learning_rate: None }
    }
}
