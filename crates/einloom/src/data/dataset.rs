//! Examples to train on and to test on, from any format.

use std::path::Path;

use super::preparation::{Recipe, Target};
use super::{Preparation, ReadOptions, Subset, formats};
use crate::{Error, ErrorKind, Result, Tensor};

/// Inputs, and their targets.
pub(super) type Examples = (Tensor, Tensor);

/// Up to this size, preparing an array once saves more than its memory costs.
const MEMORY_LIMIT: usize = 64 << 20;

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
    /// Reads a folder or a file into memory. Where it has no test part, some examples are held out.
    ///
    /// | `path` | Is read as |
    /// |---|---|
    /// | A folder | MNIST's IDX files, CIFAR-10's binary files, or images by class (with the `images` feature) |
    /// | `.csv`, `.tsv`, or any file if a label column is named | A table |
    /// | `.npz` | Arrays of inputs and labels (with the `numpy` feature) |
    /// | Any other file | Text |
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Dataset> {
        let mut options = options.clone();
        options.memory_limit = None;
        Dataset::at(path.as_ref(), &options)?.map(Subset::load)
    }

    /// A data set of inputs and labels that are in memory, which are treated as the arrays of an npz file are.
    pub fn new(train: (Tensor, Tensor), test: (Tensor, Tensor), options: &ReadOptions) -> Result<Dataset> {
        options.check()?;
        let [train, test] = [train, test].map(|(inputs, labels)| (inputs.into(), labels));
        formats::arrays::prepare(train, Some(test), options)?.finish(options, Vec::new())?.map(Subset::load)
    }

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

    fn map<New>(self, change: impl Fn(&Part) -> Result<New>) -> Result<Dataset<New>> {
        let Dataset { train, test, preparation, notes } = self;
        Ok(Dataset { train: change(&train)?, test: change(&test)?, preparation, notes })
    }
}

impl Dataset<Subset> {
    /// The examples of [`read`](Dataset::read), for data that may be larger than memory. Past the
    /// [`memory_limit`](ReadOptions::memory_limit) they stay on disk, and are prepared a batch at a time.
    ///
    /// Nothing may write the files, or cut them short, while the examples are in use.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Dataset<Subset>> {
        Dataset::at(path.as_ref(), &options.clone().memory_limit(options.memory_limit.unwrap_or(MEMORY_LIMIT)))
    }

    fn at(path: &Path, options: &ReadOptions) -> Result<Dataset<Subset>> {
        options.check()?;
        let mut notes = Vec::new();
        formats::read(path, options, &mut notes)?.finish(options, notes)
    }

    pub(super) fn assemble((train, test): (Subset, Subset), inputs: Recipe, target: Target) -> Dataset<Subset> {
        Dataset { train, test, preparation: Preparation::new(inputs, target), notes: Vec::new() }
    }

    /// The same, where earlier versions of the preparation stand for another reading of the files.
    #[cfg(feature = "images")]
    pub(super) fn since_version(self, version: u64) -> Dataset<Subset> {
        Dataset { preparation: self.preparation.since_version(version), ..self }
    }

    /// Holds it to any preparation that is given, and adds a note on classes that are tested but cannot be learnt.
    fn finish(mut self, options: &ReadOptions, mut notes: Vec<String>) -> Result<Dataset<Subset>> {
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
            formats::note(
                &mut notes,
                "classes with examples to test on but none to train on",
                names.map(formats::quoted),
            );
        }
        Ok(Dataset { notes, ..self })
    }
}
