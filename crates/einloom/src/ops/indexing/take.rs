//! Picking along one axis that is given by its number.

use einloom_core::Shape;
use einloom_graph::Op;

use super::selection::Selection;
use super::{AsIndices, Index, IndexEntry, index_dtype};
use crate::Tensor;
use crate::error::{OrMisuse, require};

/// Picking along an axis. A negative index counts from the end, and one that is still outside is an error, unless it is
/// [clamped](Tensor::clamped).
impl Tensor {
    /// The slices at `indices` along `axis`, whose place the indices' axes take.
    #[doc(alias = "index_select")]
    #[track_caller]
    pub fn take(&self, indices: &impl AsIndices, axis: isize) -> Tensor {
        let indices = indices.to_indices();
        require!(
            "take",
            indices.tensor.dtype().is_integer(),
            "the indices must be integers, not {}",
            indices.tensor.ty()
        );
        let before = std::iter::repeat_n(IndexEntry::from(..), self.axis("take", axis));
        Selection::new("take", self.sized("take"), &Index::from_iter(before.chain([indices.into()]))).picked()
    }

    /// The slices at `indices` along the first axis, for a caller that knows them to be valid. Any other gives some slice.
    pub(crate) fn rows_at(&self, op: &str, indices: &Tensor) -> Tensor {
        let shape = [&indices.shape()[..], &self.shape()[1..]].concat();
        if self.size(0) == 0 {
            return Tensor::zeros(shape, self.dtype());
        }
        let sizes = [&[1], &self.shape()[1..]].concat().into();
        self.apply(op, Op::Gather { axes: [0][..].into(), sizes }, &[indices]).reshape(shape)
    }

    /// For each position of `indices`, the element at that position but for its index along `axis`. The indices have
    /// this tensor's rank, and the two broadcast along the other axes.
    #[doc(alias = "gather")]
    #[track_caller]
    pub fn take_along_axis(&self, indices: &impl AsIndices, axis: isize) -> Tensor {
        const OP: &str = "take_along_axis";
        let given = indices.to_indices();
        given.require_readable(OP);
        let indices = &given.tensor;
        let axis = self.axis(OP, axis);
        let along = |at: usize, extent: usize, others: &dyn Fn(usize) -> usize| -> Shape {
            (0..self.rank()).map(|other| if other == at { extent } else { others(other) }).collect()
        };
        let others = along(axis, 1, &|other| self.shape()[other]);
        let fits = indices.rank() == self.rank() && others.can_broadcast(indices.shape());
        require!(
            OP,
            fits,
            "indices of {} do not match {} on the axes other than {axis}",
            indices.shape(),
            self.shape()
        );
        let (picked, shape) =
            (self.starts(OP, &given, axis, 1).tensor, others.broadcast(indices.shape()).or_misuse(OP));
        if shape.contains(&0) {
            return Tensor::zeros(shape, self.dtype());
        }
        require!(OP, self.shape()[axis] > 0, "axis {axis} of {} has nothing to take", self.shape());
        let position = |(at, &extent)| Tensor::arange(extent, index_dtype(extent)).reshape(along(at, extent, &|_| 1));
        let mut starts: Vec<Tensor> = self.shape().iter().enumerate().map(position).collect();
        starts[axis] = picked;
        let starts = Vec::from_iter(starts.iter().map(|start| start.broadcast_to(&shape)));
        let gather = Op::Gather { axes: (0..self.rank()).collect(), sizes: vec![1; self.rank()].into() };
        self.apply(OP, gather, &Vec::from_iter(&starts)).reshape(shape)
    }
}
