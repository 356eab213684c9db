//! One rank's examples of a batch that a group shares.

use std::ops::Range;

use super::Group;
use crate::error::require;
use crate::{Tensor, Tree};

/// Which examples of a batch this rank has. With it, the ranks together compute what one process would on the whole.
///
/// [`Loader::shard`](crate::data::Loader::shard) gives one with each batch. It is a [`Tree`], to be passed to a jitted
/// step, where it goes to [`Mode::sharded`](crate::nn::Mode::sharded) and weights the loss.
#[derive(Clone, Debug, PartialEq, Eq, Tree)]
pub struct Shard {
    #[tree(static)]
    group: Group,
    #[tree(static)]
    examples: usize,
}

impl Shard {
    /// This rank's shard of a batch of so many `examples`, of which there must be some.
    #[track_caller]
    pub fn new(group: &Group, examples: usize) -> Shard {
        require!("Shard::new", examples > 0, "a batch must hold at least one example");
        Shard { group: group.clone(), examples }
    }

    /// How many examples the whole batch has.
    pub fn examples(&self) -> usize {
        self.examples
    }

    /// The positions in the batch of this rank's examples. The ranks' counts differ by at most one.
    ///
    /// It is never empty: where there are more ranks than examples, the spare ones repeat one, with a weight of zero.
    pub fn rows(&self) -> Range<usize> {
        let Range { start, end } = self.own();
        start..end.max(start + 1)
    }

    /// What to multiply a mean over this rank's examples by, so that the ranks' mean of those is the whole batch's.
    /// It is one where the batch divides evenly.
    pub fn weight(&self) -> f64 {
        self.own().len() as f64 * self.group.size() as f64 / self.examples as f64
    }

    fn own(&self) -> Range<usize> {
        let boundary = |rank: usize| (self.examples as u128 * rank as u128 / self.group.size() as u128) as usize;
        boundary(self.group.rank())..boundary(self.group.rank() + 1)
    }

    /// Whether other ranks have a part of the batch.
    pub(crate) fn is_shared(&self) -> bool {
        self.group.size() > 1
    }

    /// The means over the whole batch, from those over this rank's examples.
    #[track_caller]
    pub(crate) fn mean<T: Tree>(&self, means: &T) -> T {
        self.group.mean(&means.map(|mean| mean * self.weight()))
    }

    /// Where the first axis of `x` starts in the whole batch's, and that one's extent. An example may have several rows.
    #[track_caller]
    pub(crate) fn span(&self, op: &str, x: &Tensor) -> (usize, usize) {
        let rows = self.rows();
        let fits = x.shape().first().is_some_and(|extent| extent.is_multiple_of(rows.len()));
        require!(op, fits, "the first axis of {} must run over the shard's {} examples", x.shape(), rows.len());
        let each = x.size(0) / rows.len();
        (rows.start * each, self.examples * each)
    }
}
