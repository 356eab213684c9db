//! Ops that pick elements by tensors of indices, and sorting, which gives such indices.

use std::sync::Arc;

use einloom_core::{ArrayType, Axes, DType, Kind, Scalar, Shape};
use einloom_graph::{Binary, Builder, Comparison, Op, Region, TypeError};

use crate::Tensor;
use crate::error::{OrMisuse, require};

/// The dtype of indices along an axis of this extent.
pub(crate) fn index_dtype(extent: usize) -> DType {
    if i32::try_from(extent).is_ok() { DType::I32 } else { DType::I64 }
}

/// Indexing. A negative index counts from the end, and one that is still outside is clamped.
impl Tensor {
    /// The slices at `indices` along `axis`, whose place the indices' axes take.
    #[track_caller]
    pub fn take(&self, indices: &Tensor, axis: isize) -> Tensor {
        let axis = self.axis("take", axis);
        let (before, after) = (&self.shape()[..axis], &self.shape()[axis + 1..]);
        let starts = self.starts("take", indices, axis);
        let shape = [before, indices.shape(), after].concat();
        if shape.contains(&0) {
            return Tensor::zeros(shape, self.dtype());
        }
        let gather = Op::Gather { axes: Axes::from_elem(axis, 1), sizes: [before, &[1], after].concat().into() };
        let windows = self.apply("take", gather, &[&starts]).reshape([indices.shape(), before, after].concat());
        let batch = indices.rank();
        let order = (batch..batch + axis).chain(0..batch).chain(batch + axis..shape.len());
        windows.apply("take", Op::Transpose(order.collect()), &[])
    }

    /// For each position of `indices`, the element at that position but for its index along `axis`. The indices have
    /// this tensor's rank, and the two broadcast along the other axes.
    #[track_caller]
    pub fn take_along_axis(&self, indices: &Tensor, axis: isize) -> Tensor {
        const OP: &str = "take_along_axis";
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
        let (picked, shape) = (self.starts(OP, indices, axis), others.broadcast(indices.shape()).or_misuse(OP));
        if shape.contains(&0) {
            return Tensor::zeros(shape, self.dtype());
        }
        let position = |(at, &extent)| Tensor::arange(extent, index_dtype(extent)).reshape(along(at, extent, &|_| 1));
        let mut starts: Vec<Tensor> = self.shape().iter().enumerate().map(position).collect();
        starts[axis] = picked;
        let starts = Vec::from_iter(starts.iter().map(|start| start.broadcast_to(&shape)));
        let gather = Op::Gather { axes: (0..self.rank()).collect(), sizes: vec![1; self.rank()].into() };
        self.apply(OP, gather, &Vec::from_iter(&starts)).reshape(shape)
    }

    /// The indices that sort each run along `axis` in ascending order. Ties keep their order, and NaNs go last.
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Tensor {
        let axis = self.axis("argsort", axis);
        let ty = self.ty().with_dtype(index_dtype(self.shape()[axis]));
        let less = ascending(self.dtype(), ty.dtype).or_misuse("argsort");
        let positions = Tensor::apply_many(Op::Iota { ty, axis }, &[]).or_misuse("argsort");
        Tensor::apply_many(Op::Sort { axis, less }, &[self, &positions[0]]).or_misuse("argsort").remove(1)
    }

    /// Each run along `axis`, in the order of [`argsort`](Tensor::argsort).
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Tensor {
        self.take_along_axis(&self.argsort(self.axis("sort", axis) as isize), axis)
    }

    /// Indices along `axis` that count from its start.
    #[track_caller]
    fn starts(&self, op: &str, indices: &Tensor, axis: usize) -> Tensor {
        let extent = self.shape()[axis];
        require!(op, indices.dtype().is_integer(), "the indices must be integers, not {}", indices.ty());
        require!(op, extent > 0 || indices.numel() == 0, "axis {axis} of {} has nothing to take", self.shape());
        if indices.dtype().kind() == Kind::Unsigned {
            return indices.clone();
        }
        let indices = indices.cast(indices.dtype().max(index_dtype(extent)));
        let wrapped = &indices + Tensor::constant(Scalar::from_integer(indices.dtype(), extent as i128));
        indices.lt(indices.literal(0.0)).select(wrapped, &indices)
    }
}

/// The order of keys with a payload: one is less than another, or is a number while the other is NaN.
fn ascending(key: DType, payload: DType) -> Result<Region, TypeError> {
    let mut builder = Builder::new();
    let [left, right, ..] = [key, key, payload, payload].map(|dtype| builder.input(ArrayType::scalar(dtype)));
    let mut less = builder.apply(Op::Compare(Comparison::Lt), &[left, right])?;
    if key.real().is_float() {
        let number = builder.apply(Op::Compare(Comparison::Eq), &[left, left])?;
        let nan = builder.apply(Op::Compare(Comparison::Ne), &[right, right])?;
        let before_nan = builder.apply(Op::Binary(Binary::And), &[number, nan])?;
        less = builder.apply(Op::Binary(Binary::Or), &[less, before_nan])?;
    }
    Ok(Arc::new(builder.finish(&[less])))
}
