//! An optimiser for a model that every rank of a group has a copy of.

use std::fmt;
use std::sync::Arc;

use einloom_graph::{Binary, Pattern};

use super::optimizer::{leading, trained_leaves};
use super::{Optimizer, Parameter, Rule};
use crate::distributed::Group;
use crate::distributed::buckets::in_buckets;
use crate::distributed::group::summable;
use crate::error::{CallerLine, require};
use crate::{Tensor, Tree};

/// An [`Optimizer`] that steps by the mean of all ranks' gradients. Copies of a model that start with the same bits
/// keep them.
///
/// The gradients travel in buckets, each of which leaves as soon as the backward pass has filled it.
///
/// ```
/// use einloom::distributed::{DataParallel, simulate};
/// use einloom::{optim::Sgd, prelude::*};
///
/// let weights = simulate(2, |world| {
///     let mut weight = Tensor::scalar(10.0f32);
///     let mut optimizer = DataParallel::new(Sgd::new(&weight, 1.0), world);
///     optimizer.update(&mut weight, &Tensor::scalar([2.0f32, 4.0][world.rank()]));
///     weight.item::<f32>()
/// })?;
/// assert_eq!(weights, [7.0, 7.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Tree)]
pub struct DataParallel<R: Rule> {
    /// Where the state is sharded, this is an optimiser for this rank's parts of the parameters.
    #[tree(state)]
    optimizer: Optimizer<R>,
    #[tree(static)]
    group: Group,
    /// Where the state is sharded, the whole parameters.
    #[tree(static)]
    sharded: Option<Arc<Vec<Parameter>>>,
}

impl<R: Rule> DataParallel<R> {
    /// Shares `optimizer`, which must be the same on all ranks of `group`. Each keeps all of its state.
    pub fn new(optimizer: Optimizer<R>, group: &Group) -> Self {
        DataParallel { optimizer, group: group.clone(), sharded: None }
    }

    /// As [`new`](Self::new), but each rank keeps an equal part of the state, and updates that part of each weight.
    /// The steps are the same, and so is the traffic.
    ///
    /// # Panics
    /// Unless the rule is [elementwise](Rule::ELEMENTWISE).
    #[track_caller]
    pub fn sharded(optimizer: Optimizer<R>, group: &Group) -> Self {
        require!("DataParallel::sharded", R::ELEMENTWISE, "the rule needs whole parameters: use `DataParallel::new`");
        if group.size() == 1 {
            return DataParallel::new(optimizer, group);
        }
        let whole = optimizer.parameters().to_vec();
        let parts = whole.iter().map(|parameter| parameter.with_shape([part_len(parameter.shape().numel(), group)]));
        let optimizer = optimizer.recut(parts.collect(), Some(group), |leaves| own_parts(leaves, group));
        DataParallel { optimizer, group: group.clone(), sharded: Some(whole.into()) }
    }

    /// The optimiser with all of its state, as one process would have it. This is what to save: it can be loaded and
    /// shared again by any number of ranks. Every rank must call this.
    #[track_caller]
    pub fn gathered(&self) -> Optimizer<R> {
        let Some(whole) = &self.sharded else { return self.optimizer.clone() };
        let _line = CallerLine::hold();
        self.optimizer.recut(whole.to_vec(), None, |parts| gather(parts, &self.group))
    }

    /// As [`Optimizer::update`], with the mean of all ranks' `gradients`.
    #[track_caller]
    pub fn update<M: Tree>(&mut self, model: &mut M, gradients: &M) {
        let (_line, group) = (CallerLine::hold(), &self.group);
        let whole = self.sharded.as_ref().map_or(self.optimizer.parameters(), |whole| whole);
        let (weights, gradients) = trained_leaves(whole, model, gradients);
        if self.sharded.is_none() {
            let means = group.mean(&Vec::from_iter(gradients.into_iter().cloned()));
            return self.optimizer.update_leaves(weights, means.iter().collect());
        }
        let rows = Vec::from_iter(gradients.into_iter().map(|gradient| cut(&summable(gradient), group)));
        let sums = in_buckets(&rows, |bucket| group.apply("update", Pattern::ReduceScatter(Binary::Add), bucket));
        let means = sums.map(|sum| sum.widened().0 / group.size() as f64);
        let mut parts = own_parts(&Vec::from_iter(weights.iter().map(|weight| Tensor::clone(weight))), group);
        self.optimizer.update_leaves(parts.iter_mut().collect(), means.iter().collect());
        for (weight, all) in weights.into_iter().zip(gather(&parts, group)) {
            *weight = leading(&all, weight.shape());
        }
    }

    /// As [`Optimizer::set_rate`].
    #[track_caller]
    pub fn set_rate(&mut self, rate: f64) {
        self.optimizer.set_rate(rate);
    }

    /// As [`Optimizer::rate`].
    pub fn rate(&self) -> Tensor {
        self.optimizer.rate()
    }

    /// As [`Optimizer::steps`].
    pub fn steps(&self) -> &Tensor {
        self.optimizer.steps()
    }
}

impl<R: Rule> fmt::Debug for DataParallel<R>
where
    Optimizer<R>: fmt::Debug,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataParallel").field("optimizer", &self.optimizer).field("group", &self.group).finish()
    }
}

fn part_len(elements: usize, group: &Group) -> usize {
    elements.div_ceil(group.size())
}

/// The elements of `x` and then zeros, in a row for each rank.
fn cut(x: &Tensor, group: &Group) -> Tensor {
    let (elements, len) = (x.numel(), part_len(x.numel(), group));
    x.reshape([elements]).pad(&[(0, group.size() * len - elements)], 0).reshape([group.size(), len])
}

/// Indexing by a tensor makes copies, where a view would keep the whole alive.
fn own_parts(wholes: &[Tensor], group: &Group) -> Vec<Tensor> {
    let rank = Tensor::scalar(group.rank() as i32);
    wholes.iter().map(|whole| cut(whole, group).index(&rank)).collect()
}

/// Undoes [`own_parts`], as far as [`cut`].
fn gather(parts: &[Tensor], group: &Group) -> Vec<Tensor> {
    in_buckets(parts, |bucket| group.apply("all_gather", Pattern::AllGather, bucket))
}
