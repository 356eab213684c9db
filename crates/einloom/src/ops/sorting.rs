//! Sorting.

use std::sync::Arc;

use einloom_core::{ArrayType, DType};
use einloom_graph::{Binary, Builder, Comparison, Op, Region, TypeError};

use super::index_dtype;
use crate::Tensor;
use crate::error::OrMisuse;

/// Sorting.
impl Tensor {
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
