//! Deals examples out in batches.

use std::ops::Range;

use super::order::Permutation;
use super::{Subset, rows};
use crate::distributed::{Group, Shard};
use crate::error::require;
use crate::{Error, ErrorKind, Result, Tree};

/// The batches of a tree of tensors, each of which has an example at each position of its first axis.
///
/// A loader has no state: the batch of a step depends only on the seed and on the step's number, which counts on from
/// one epoch to the next. To resume a run, ask for the steps that are left.
///
/// ```
/// # use einloom::{data::Loader, prelude::*};
/// let examples = (Tensor::zeros([10, 3], DType::F32), Tensor::arange(10, DType::I32));
/// let loader = Loader::new(&examples, 4)?.shuffle(7);
/// let mut sizes = Vec::new();
/// for batch in loader.batches(0..4) {
///     let (inputs, _labels) = batch?;
///     sizes.push(inputs.size(0));
/// }
/// assert_eq!(sizes, [4, 4, 2, 4]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Loader<T> {
    examples: Subset<T>,
    batch_size: usize,
    batches_per_epoch: usize,
    seed: Option<u64>,
}

impl<T: Tree> Subset<T> {
    /// A loader that takes these examples in order. It is an error if there are none.
    ///
    /// # Panics
    /// If the batch size is zero.
    #[track_caller]
    pub fn loader(&self, batch_size: usize) -> Result<Loader<T>> {
        Loader::over(self.clone(), batch_size)
    }
}

impl<T: Tree> Loader<T> {
    /// A loader that takes `examples` in order, and shares their memory. It is an error if there are none.
    ///
    /// # Panics
    /// If the batch size is zero, or the leaves' first extents differ.
    #[track_caller]
    pub fn new(examples: &T, batch_size: usize) -> Result<Loader<T>> {
        // Misuse is reported under this name, not as the subset's.
        rows::count("Loader::new", examples);
        Loader::over(Subset::new(examples)?, batch_size)
    }

    #[track_caller]
    fn over(examples: Subset<T>, batch_size: usize) -> Result<Loader<T>> {
        require!("Loader::new", batch_size > 0, "a batch must hold at least one example");
        if examples.is_empty() {
            return Err(Error::new(ErrorKind::Type, "there are no examples to make batches of"));
        }
        Ok(Loader { batches_per_epoch: examples.len().div_ceil(batch_size), examples, batch_size, seed: None })
    }

    /// Takes the examples in another random order in each epoch.
    pub fn shuffle(self, seed: u64) -> Loader<T> {
        Loader { seed: Some(seed), ..self }
    }

    /// Leaves out each epoch's last batch if it is short, unless it is the only one. Every batch then has one shape.
    pub fn drop_last(self) -> Loader<T> {
        Loader { batches_per_epoch: (self.examples() / self.batch_size).max(1), ..self }
    }

    /// How many examples there are.
    pub fn examples(&self) -> usize {
        self.examples.len()
    }

    /// How many steps make one pass over the examples.
    pub fn batches_per_epoch(&self) -> usize {
        self.batches_per_epoch
    }

    /// Which examples are in the batch of `step`.
    pub fn indices(&self, step: usize) -> Vec<usize> {
        let (epoch, start) = (step / self.batches_per_epoch, step % self.batches_per_epoch * self.batch_size);
        let order = self.seed.map(|seed| Permutation::new(self.examples(), seed, epoch as u64));
        let positions = (start..self.examples()).take(self.batch_size);
        positions.map(|position| order.as_ref().map_or(position, |order| order.at(position))).collect()
    }

    /// The batch of `step`.
    pub fn batch(&self, step: usize) -> Result<T> {
        self.examples.gather(&self.indices(step))
    }

    /// This rank's examples of the batch of `step`, and which they are. The batches are those of one process, whatever
    /// the size of the group.
    pub fn shard(&self, step: usize, group: &Group) -> Result<(T, Shard)> {
        let indices = self.indices(step);
        let shard = Shard::new(group, indices.len());
        Ok((self.examples.gather(&indices[shard.rows()])?, shard))
    }

    /// The batch of each of `steps`.
    pub fn batches(&self, steps: Range<usize>) -> impl Iterator<Item = Result<T>> + use<T> {
        let loader = self.clone();
        steps.map(move |step| loader.batch(step))
    }

    /// The batches of one epoch. The first is epoch 0.
    pub fn epoch(&self, epoch: usize) -> impl Iterator<Item = Result<T>> + use<T> {
        self.batches(epoch * self.batches_per_epoch..(epoch + 1) * self.batches_per_epoch)
    }
}
