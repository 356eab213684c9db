//! The ranks that work together, and their collectives.

use std::collections::BTreeMap;

use einloom_graph::{Binary, Collective, Groups, Op, Pattern};

use super::buckets::in_buckets;
use crate::error::{CallerLine, OrMisuse, require};
use crate::tree::refill;
use crate::{DType, Tensor, Tree};

/// All the ranks of a job, as [`run`](super::run) gives them, or a part that [`split`](Group::split) has made.
///
/// Outside a jitted function, a collective runs as soon as it is called, and an error waits until its result is read.
/// Those that take a tree send its small leaves together.
///
/// The ranks compute one function together, so a gradient is that of the *sum of all ranks' results*, with respect to
/// this rank's argument. A result that is the same on all of them counts [`size`](Group::size) times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// This group, and those that the job's other ranks are in meanwhile.
    groups: Groups,
    rank_in_job: usize,
    rank: usize,
}

impl Group {
    /// A group of this process alone, which needs no job.
    pub fn alone() -> Group {
        Group::whole(0, 1)
    }

    pub(super) fn whole(rank: usize, ranks: usize) -> Group {
        Group { groups: Groups::whole(ranks), rank_in_job: rank, rank }
    }

    /// This rank's number in the group, from zero.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks the group has.
    pub fn size(&self) -> usize {
        self.groups.size()
    }

    /// [`rank`](Group::rank) as an `i32` scalar that is found when a program runs, so one export serves all ranks.
    #[track_caller]
    pub fn rank_tensor(&self) -> Tensor {
        Tensor::apply_many(self.op(Pattern::Position), &[]).or_misuse("rank_tensor")[0].cast(DType::I32)
    }

    /// The group of the ranks that have this rank's `key`, in their order. All parts run their collectives at once.
    ///
    /// # Panics
    /// If the parts differ in size.
    ///
    /// ```
    /// # use einloom::{distributed::simulate, prelude::*};
    /// let sums = simulate(4, |world| {
    ///     world.split(|rank| rank % 2).sum(&Tensor::scalar(world.rank())).item::<i32>()
    /// })?;
    /// assert_eq!(sums, [2, 4, 2, 4]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn split(&self, key: impl Fn(usize) -> usize) -> Group {
        let mut parts = BTreeMap::<_, Vec<usize>>::new();
        for (group, members) in self.groups.iter().enumerate() {
            members.iter().enumerate().for_each(|(rank, &id)| parts.entry((group, key(rank))).or_default().push(id));
        }
        let groups = Groups::new(&Vec::from_iter(parts.into_values()), self.groups.ranks()).or_misuse("split");
        Group { rank: groups.place_of(self.rank_in_job).1, groups, ..*self }
    }

    /// All-reduce: each leaf's sum over the ranks, with the same bits on all. 16-bit floats add up in `f32`.
    #[track_caller]
    pub fn sum<T: Tree>(&self, tree: &T) -> T {
        self.each_leaf("sum", Pattern::AllReduce(Binary::Add), tree)
    }

    /// As [`sum`](Group::sum), for the mean of floats.
    #[track_caller]
    pub fn mean<T: Tree>(&self, tree: &T) -> T {
        let (_line, leaves) = (CallerLine::hold(), tree.leaves());
        for leaf in &leaves {
            require!("mean", leaf.dtype().real().is_float(), "{} is not of floats: cast it, or use `sum`", leaf.ty());
        }
        if self.size() == 1 {
            return tree.clone();
        }
        let sums = self.sum(&Vec::from_iter(leaves.iter().map(|leaf| summable(leaf))));
        refill(tree, &mut sums.iter().zip(leaves).map(|(sum, leaf)| (sum / self.size() as f64).cast(leaf.dtype())))
    }

    /// As [`sum`](Group::sum), for the greatest, or NaN if any is.
    #[track_caller]
    pub fn max<T: Tree>(&self, tree: &T) -> T {
        self.each_leaf("max", Pattern::AllReduce(Binary::Max), tree)
    }

    /// As [`max`](Group::max), for the least.
    #[track_caller]
    pub fn min<T: Tree>(&self, tree: &T) -> T {
        self.each_leaf("min", Pattern::AllReduce(Binary::Min), tree)
    }

    /// The tree of the rank `root`.
    #[track_caller]
    pub fn broadcast<T: Tree>(&self, tree: &T, root: usize) -> T {
        require!("broadcast", root < self.size(), "a group of {} has no rank {root}", self.size());
        self.each_leaf("broadcast", Pattern::Broadcast(root), tree)
    }

    /// Sends each rank's tree to the rank that `target` gives for it, if any. One that is sent nothing gets zeros.
    ///
    /// # Panics
    /// If a target is not in the group, or is that of two ranks.
    #[track_caller]
    pub fn permute<T: Tree>(&self, tree: &T, target: impl Fn(usize) -> Option<usize>) -> T {
        let pairs = (0..self.size()).filter_map(|rank| Some((rank, target(rank)?)));
        self.each_leaf("permute", Pattern::Permute(pairs.collect()), tree)
    }

    /// This rank's part of `x`, which is cut evenly along `axis`. Nothing is sent.
    #[track_caller]
    pub fn part(&self, x: &Tensor, axis: isize) -> Tensor {
        self.cut("part", x, axis).index(self.rank)
    }

    /// The `x` of all ranks, joined along `axis`. It undoes [`part`](Group::part).
    #[track_caller]
    pub fn all_gather(&self, x: &Tensor, axis: isize) -> Tensor {
        let axis = x.axis("all_gather", axis);
        joined(&self.apply("all_gather", Pattern::AllGather, x), axis)
    }

    /// This rank's [`part`](Group::part) of the [`sum`](Group::sum), for half the traffic of the whole.
    #[track_caller]
    pub fn reduce_scatter(&self, x: &Tensor, axis: isize) -> Tensor {
        self.apply("reduce_scatter", Pattern::ReduceScatter(Binary::Add), &self.cut("reduce_scatter", x, axis))
    }

    /// This rank's [`part`](Group::part) along `cut` of every rank's `x`, joined along `join`.
    #[track_caller]
    pub fn all_to_all(&self, x: &Tensor, cut: isize, join: isize) -> Tensor {
        let join = x.axis("all_to_all", join);
        joined(&self.apply("all_to_all", Pattern::AllToAll, &self.cut("all_to_all", x, cut)), join)
    }

    #[track_caller]
    pub(crate) fn apply(&self, name: &str, pattern: Pattern, x: &Tensor) -> Tensor {
        x.apply(name, self.op(pattern), &[])
    }

    fn op(&self, pattern: Pattern) -> Op {
        Op::Collective(Collective { pattern, groups: self.groups.clone() })
    }

    #[track_caller]
    fn each_leaf<T: Tree>(&self, name: &str, pattern: Pattern, tree: &T) -> T {
        let (_line, leaves) = (CallerLine::hold(), tree.leaves());
        if self.size() == 1 && !matches!(pattern, Pattern::Permute(_)) {
            return tree.clone();
        }
        if leaves.len() == 1 {
            return tree.map(|leaf| self.apply(name, pattern.clone(), leaf));
        }
        let flat = Vec::from_iter(leaves.iter().map(|leaf| leaf.reshape([leaf.numel()])));
        let results = in_buckets(&flat, |bucket| self.apply(name, pattern.clone(), bucket));
        refill(tree, &mut results.iter().zip(leaves).map(|(result, leaf)| result.reshape(leaf.shape())))
    }

    /// The ranks' parts of `x`, along a new first axis.
    #[track_caller]
    fn cut(&self, name: &str, x: &Tensor, axis: isize) -> Tensor {
        let (axis, shape, size) = (x.axis(name, axis), x.shape(), self.size());
        require!(name, shape[axis].is_multiple_of(size), "{size} ranks cannot share axis {axis} of {shape} evenly");
        let runs = x.reshape([&shape[..axis], &[size, shape[axis] / size], &shape[axis + 1..]].concat());
        runs.moveaxis(axis as isize, 0)
    }
}

/// Undoes [`Group::cut`].
#[track_caller]
fn joined(parts: &Tensor, axis: usize) -> Tensor {
    let mut shape = parts.shape()[1..].to_vec();
    shape[axis] *= parts.size(0);
    parts.moveaxis(0, axis as isize).reshape(shape)
}

/// `x` in a dtype that has room for its sum over the ranks, where `f16` might hold only the mean.
pub(crate) fn summable(x: &Tensor) -> Tensor {
    if x.dtype() == DType::F16 { x.cast(DType::F32) } else { x.clone() }
}
