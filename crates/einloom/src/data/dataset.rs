//! Examples to train on and to test on, from any format.

use std::path::Path;

use super::preparation::{Recipe, Target};
use super::{Preparation, ReadOptions, formats};
use crate::{Error, ErrorKind, Result, Tensor};

/// Inputs, and their targets.
pub(super) type Examples = (Tensor, Tensor);

/// Examples to train on and others to test on, in memory and ready for a [`Loader`](super::Loader).
///
/// Each part is a pair of inputs and targets, whose types the [`Preparation`] tells.
#[derive(Clone, Debug)]
pub struct Dataset {
    train: Examples,
    test: Examples,
    preparation: Preparation,
    notes: Vec<String>,
}

impl Dataset {
    /// Reads a folder or a file. Where it has no test part, some examples are held out.
    ///
    /// | `path` | Is read as |
    /// |---|---|
    /// | A folder | MNIST's IDX files, CIFAR-10's binary files, or images by class (with the `images` feature) |
    /// | `.csv`, `.tsv`, or any file if a label column is named | A table |
    /// | `.npz` | Arrays of inputs and labels (with the `numpy` feature) |
    /// | Any other file | Text |
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Dataset> {
        options.check()?;
        let mut notes = Vec::new();
        let dataset = formats::read(path.as_ref(), options, &mut notes)?;
        dataset.finish(options, notes)
    }

    /// A data set of inputs and labels that are in memory, which are treated as the arrays of an npz file are.
    pub fn new(train: (Tensor, Tensor), test: (Tensor, Tensor), options: &ReadOptions) -> Result<Dataset> {
        options.check()?;
        formats::arrays::prepare(&train, Some(&test), options)?.finish(options, Vec::new())
    }

    /// The inputs and the targets to train on.
    pub fn train(&self) -> &(Tensor, Tensor) {
        &self.train
    }

    /// The inputs and the targets to test on.
    pub fn test(&self) -> &(Tensor, Tensor) {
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

    pub(super) fn assemble((train, test): (Examples, Examples), inputs: Recipe, target: Target) -> Dataset {
        Dataset { train, test, preparation: Preparation::new(inputs, target), notes: Vec::new() }
    }

    /// The same, where earlier versions of the preparation stand for another reading of the files.
    #[cfg(feature = "images")]
    pub(super) fn since_version(self, version: u64) -> Dataset {
        Dataset { preparation: self.preparation.since_version(version), ..self }
    }

    /// Holds it to any preparation that is given, and adds a note on classes that are tested but cannot be learnt.
    fn finish(mut self, options: &ReadOptions, mut notes: Vec<String>) -> Result<Dataset> {
        if let Some(given) = &options.preparation {
            if (given.recipe(), given.target()) != (self.preparation.recipe(), self.preparation.target()) {
                return Err(Error::new(ErrorKind::Format, "the data is of another form than the preparation is for"));
            }
            self.preparation = given.clone();
        }
        if let Some(classes) = self.preparation.classes() {
            let mut unlearnt = vec![false; classes.len()];
            for (targets, flag) in [(&self.test.1, true), (&self.train.1, false)] {
                targets.to_vec::<i32>()?.into_iter().for_each(|class| unlearnt[class as usize] = flag);
            }
            let names = classes.iter().zip(unlearnt).filter_map(|(name, unlearnt)| unlearnt.then_some(name));
            formats::note(
                &mut notes,
                "classes with examples to test on but none to train on",
                names.map(formats::quoted),
            );
        }
        Ok(Dataset { notes, ..self })
    }
}
