//! Examples to train on and to test on, from any format.

use super::messages::{note, quoted};
use super::preparation::Recipe;
use super::target::Target;
use super::{Preparation, ReadOptions, Subset};
use crate::{Error, ErrorKind, Result, Tensor};

/// Examples to train on and others to test on, ready for a [`Loader`](super::Loader).
///
/// Each part has inputs and targets, whose types the [`Preparation`] tells. It is a pair of tensors if the data set was
/// [read](Dataset::read), and a [`Subset`] if it was [opened](Dataset::open).
#[derive(Clone, Debug)]
pub struct Dataset<Part = (Tensor, Tensor)> {
    train: Part,
    test: Part,
    preparation: Preparation,
    notes: Vec<String>,
}

impl Dataset {
    /// The same examples, as [`open`](Dataset::open) gives them.
    pub fn into_subsets(self) -> Result<Dataset<Subset>> {
        self.map(Subset::new)
    }
}

impl<Part> Dataset<Part> {
    /// The inputs and the targets to train on.
    pub fn train(&self) -> &Part {
        &self.train
    }

    /// The inputs and the targets to test on.
    pub fn test(&self) -> &Part {
        &self.test
    }

    /// How the inputs and the targets were made.
    pub fn preparation(&self) -> &Preparation {
        &self.preparation
    }

    /// What was left out or inferred, in sentences to show the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(super) fn map<New>(self, change: impl Fn(&Part) -> Result<New>) -> Result<Dataset<New>> {
        let Dataset { train, test, preparation, notes } = self;
        Ok(Dataset { train: change(&train)?, test: change(&test)?, preparation, notes })
    }
}

impl Dataset<Subset> {
    pub(super) fn assemble((train, test): (Subset, Subset), inputs: Recipe, target: Target) -> Dataset<Subset> {
        Dataset { train, test, preparation: Preparation::new(inputs, target), notes: Vec::new() }
    }

    /// The same, where earlier versions of the preparation stand for another reading of the files.
    #[cfg(feature = "images")]
    pub(super) fn since_version(self, version: u64) -> Dataset<Subset> {
        Dataset { preparation: self.preparation.since_version(version), ..self }
    }

    /// Holds it to any preparation that is given, and adds a note on classes that are tested but cannot be learnt.
    pub(super) fn finish(mut self, options: &ReadOptions, mut notes: Vec<String>) -> Result<Dataset<Subset>> {
        if let Some(given) = &options.preparation {
            if (given.recipe(), given.target()) != (self.preparation.recipe(), self.preparation.target()) {
                return Err(Error::new(ErrorKind::Format, "the data is of another form than the preparation is for"));
            }
            self.preparation = given.clone();
        }
        if let Some(classes) = self.preparation.classes() {
            let mut unlearnt = vec![false; classes.len()];
            for (part, flag) in [(&self.test, true), (&self.train, false)] {
                part.targets()?.to_vec::<i32>()?.into_iter().for_each(|class| unlearnt[class as usize] = flag);
            }
            let names = classes.iter().zip(unlearnt).filter_map(|(name, unlearnt)| unlearnt.then_some(name));
            note(&mut notes, "classes with examples to test on but none to train on", names.map(quoted));
        }
        Ok(Dataset { notes, ..self })
    }
}
