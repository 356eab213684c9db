//! The ways in: from a path or from arrays to a data set, and from a path to new inputs.

use std::path::Path;

use super::{Dataset, Inputs, Preparation, ReadOptions, Subset, formats};
use crate::{Result, Tensor};

/// Up to this size, preparing an array once saves more than its memory costs.
const MEMORY_LIMIT: usize = 64 << 20;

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
}

impl Preparation {
    /// Reads new inputs, which need no labels.
    ///
    /// | Trained on | `path` may be |
    /// |---|---|
    /// | A table | A table with the columns that were used, in any order |
    /// | Image files, or images of bytes | An image, a folder of images, or an IDX, CIFAR-10, npy or npz file |
    /// | Other arrays | An IDX, npy or npz file |
    /// | Text | A text, whose tokens are one example of any length |
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Inputs> {
        formats::read_inputs(path.as_ref(), self.recipe())
    }
}
