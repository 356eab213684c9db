//! Ops that rearrange elements.

use std::ops::Bound;

use einloom_core::{Axes, Integer, Positions, Shape};
use einloom_graph::Op;

use super::Over;
use crate::Tensor;
use crate::error::{CallerLine, OrMisuse, misuse, require};

/// `x` with axes of extent one after its own, up to `rank`, so that it broadcasts from the front.
pub(crate) fn trailed(x: &Tensor, rank: usize) -> Tensor {
    x.reshape([&x.shape()[..], &vec![1; rank - x.rank()]].concat())
}

/// `x` with `axis` and the next as one.
pub(crate) fn merged(x: &Tensor, axis: isize) -> Tensor {
    let (at, shape) = (x.axis("reshape", axis), x.shape());
    x.reshape([&shape[..at], &[shape[at] * shape[at + 1]], &shape[at + 2..]].concat())
}

/// Views, which share the storage of an evaluated tensor.
impl Tensor {
    /// In [`reshape`](Tensor::reshape), the one extent that is worked out from the others.
    pub const INFER: usize = usize::MAX;

    /// The same elements in row-major order, in another shape. It copies only where no strides can express that.
    #[track_caller]
    pub fn reshape(&self, shape: impl Into<Shape>) -> Tensor {
        self.reshape_to(shape.into())
    }

    /// Makes one axis of `axis` and all after it.
    #[track_caller]
    pub fn flatten(&self, axis: isize) -> Tensor {
        let (kept, merged) = self.shape().split_at(self.axis_among("flatten", axis, self.rank().max(1)));
        self.reshape([kept, &[merged.iter().product()]].concat())
    }

    /// Adds one axis of extent one or several, which are `axes` of the result.
    #[doc(alias = "expand_dims")]
    #[track_caller]
    pub fn unsqueeze(&self, axes: impl Into<Over>) -> Tensor {
        self.with_unit_axes(&axes.into())
    }

    /// Removes one axis or several, whose extents must be one.
    #[track_caller]
    pub fn squeeze(&self, axes: impl Into<Over>) -> Tensor {
        let axes = axes.into().resolve("squeeze", self);
        for &axis in &axes {
            require!(
                "squeeze",
                self.shape()[axis] == 1,
                "axis {axis} of {} does not have an extent of 1",
                self.shape()
            );
        }
        self.reshape(Shape::from_iter(
            (0..self.rank()).filter(|axis| !axes.contains(axis)).map(|axis| self.shape()[axis]),
        ))
    }

    /// Repeats the elements to fill `shape`, by NumPy's rules.
    #[doc(alias = "expand")]
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl Into<Shape>) -> Tensor {
        self.stretch("broadcast_to", &shape.into())
    }

    /// Broadcasts tensors to the one shape that holds them all. Each keeps its dtype.
    #[doc(alias = "broadcast_arrays")]
    #[track_caller]
    pub fn broadcast_all<const COUNT: usize>(tensors: [impl AsRef<Tensor>; COUNT]) -> [Tensor; COUNT] {
        let tensors = tensors.each_ref().map(AsRef::as_ref);
        let shape = tensors.iter().try_fold(Shape::scalar(), |shape, tensor| shape.broadcast(tensor.shape()));
        let shape = shape.or_misuse("broadcast_all");
        tensors.map(|tensor| tensor.broadcast_to(&shape))
    }

    /// Moves one axis or several, each of `from` to its place in `to`, and keeps the others in their order.
    #[track_caller]
    pub fn moveaxis(&self, from: impl Into<Over>, to: impl Into<Over>) -> Tensor {
        self.with_axes_moved(&from.into(), &to.into())
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this tensor.
    #[doc(alias = "permute_dims")]
    #[track_caller]
    pub fn permute(&self, axes: &[isize]) -> Tensor {
        let mut permutation = Axes::new();
        for &axis in axes {
            permutation.push(self.axis("permute", axis));
        }
        self.apply("permute", Op::Transpose(permutation), &[])
    }

    /// Exchanges two axes.
    #[doc(alias = "swapaxes")]
    #[track_caller]
    pub fn transpose(&self, first: isize, second: isize) -> Tensor {
        let mut permutation: Axes = (0..self.rank()).collect();
        permutation.swap(self.axis("transpose", first), self.axis("transpose", second));
        self.apply("transpose", Op::Transpose(permutation), &[])
    }

    /// Exchanges the last two axes.
    #[doc(alias = "matrix_transpose", alias = "mT")]
    #[track_caller]
    pub fn t(&self) -> Tensor {
        self.transpose(-2, -1)
    }

    /// Reverses the order along some axes.
    #[track_caller]
    pub fn flip(&self, axes: impl Into<Over>) -> Tensor {
        self.apply("flip", Op::Reverse(axes.into().resolve("flip", self)), &[])
    }

    /// A range of `axis`, in any type of integer. Negative bounds count from the end, and the range must lie inside.
    #[track_caller]
    pub fn slice<I: Integer>(&self, axis: isize, range: impl Positions<I>) -> Tensor {
        let [start, end] = [range.start_bound(), range.end_bound()].map(|bound| bound.cloned().map(I::to_wide));
        self.slice_between(axis, start, end)
    }

    /// The `len` positions of `axis` from `start` on.
    #[track_caller]
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Tensor {
        self.strided("narrow", self.axis("narrow", axis), start, start.saturating_add(len), 1)
    }

    /// Every `step`-th position of `axis`, from the first.
    #[track_caller]
    pub fn step_by(&self, axis: isize, step: usize) -> Tensor {
        let axis = self.axis("step_by", axis);
        self.strided("step_by", axis, 0, self.shape()[axis], step)
    }

    #[track_caller]
    fn with_unit_axes(&self, axes: &Over) -> Tensor {
        if self.is_open() {
            let (axes, _line) = (axes.clone(), CallerLine::hold());
            return self.once_sized(move |sized| sized.with_unit_axes(&axes));
        }
        let Some(listed) = axes.listed() else { misuse("unsqueeze", "`..` does not say which axes to add") };
        let mut added = axes.among("unsqueeze", self, self.rank() + listed.len());
        added.sort_unstable();
        let mut extents = Axes::from_slice(self.shape());
        added.into_iter().for_each(|axis| extents.insert(axis, 1));
        self.apply("unsqueeze", Op::Reshape(extents[..].into()), &[])
    }

    #[track_caller]
    fn with_axes_moved(&self, from: &Over, to: &Over) -> Tensor {
        let (from, to) = (from.among("moveaxis", self, self.rank()), to.among("moveaxis", self, self.rank()));
        require!("moveaxis", from.len() == to.len(), "the axes {from:?} cannot move to the places {to:?}");
        let mut permutation: Axes = (0..self.rank()).filter(|axis| !from.contains(axis)).collect();
        let mut moves: Axes<(usize, usize)> = to.into_iter().zip(from).collect();
        moves.sort_unstable();
        moves.into_iter().for_each(|(place, axis)| permutation.insert(place, axis));
        self.apply("moveaxis", Op::Transpose(permutation), &[])
    }

    #[track_caller]
    fn reshape_to(&self, mut shape: Shape) -> Tensor {
        if let Some(open) = shape.iter().position(|&extent| extent == Tensor::INFER) {
            require!("reshape", !shape[open + 1..].contains(&Tensor::INFER), "only one extent can be inferred");
            let others = Shape::from([&shape[..open], &shape[open + 1..]].concat());
            let count = others.checked_numel().or_misuse("reshape");
            let divides = count > 0 && self.numel().is_multiple_of(count);
            require!("reshape", divides, "cannot infer an extent: {} does not divide into {others}", self.shape());
            shape = [&shape[..open], &[self.numel() / count], &shape[open + 1..]].concat().into();
        }
        if *self.shape() == shape { self.clone() } else { self.apply("reshape", Op::Reshape(shape), &[]) }
    }

    #[track_caller]
    fn slice_between(&self, axis: isize, start: Bound<i128>, end: Bound<i128>) -> Tensor {
        let axis = self.axis("slice", axis);
        let extent = self.shape()[axis];
        let position = |index: i128| usize::try_from(if index < 0 { extent as i128 + index } else { index }).ok();
        let resolve = |bound, open, past_included| match bound {
            Bound::Unbounded => Some(open),
            Bound::Included(index) => position(index).map(|index| index.saturating_add(past_included)),
            Bound::Excluded(index) => position(index).map(|index| index.saturating_add(1 - past_included)),
        };
        match (resolve(start, 0, 0), resolve(end, extent, 1)) {
            (Some(start), Some(limit)) => self.strided("slice", axis, start, limit, 1),
            _ => misuse("slice", format_args!("a bound lies before the start of axis {axis} of {}", self.shape())),
        }
    }

    #[track_caller]
    fn strided(&self, name: &str, axis: usize, from: usize, to: usize, step: usize) -> Tensor {
        let (mut start, mut stride) = (Axes::from_elem(0, self.rank()), Axes::from_elem(1, self.rank()));
        let mut limit = Axes::from_slice(self.shape());
        (start[axis], limit[axis], stride[axis]) = (from, to, step);
        self.apply(name, Op::Slice { start, limit, stride }, &[])
    }
}
