//! What a tensor of indices means along an axis.

use einloom_core::{DType, Kind, Scalar};

use crate::Tensor;
use crate::error::require;

/// The dtype of indices along an axis of this extent.
pub(crate) fn index_dtype(extent: usize) -> DType {
    if i32::try_from(extent).is_ok() { DType::I32 } else { DType::I64 }
}

impl Tensor {
    /// Where windows of `len` positions start along `axis`, counted from its beginning. Every user's tensor of indices
    /// passes through here. What is still outside is left for a gather to clamp and a scatter to skip.
    #[track_caller]
    pub(super) fn starts(&self, op: &str, indices: &Tensor, axis: usize, len: usize) -> Tensor {
        let extent = self.shape()[axis];
        require!(op, indices.dtype().is_integer(), "the indices must be integers, not {}", indices.ty());
        require!(op, len <= extent.max(1), "a span of {len} does not fit in axis {axis} of {}", self.shape());
        let last = extent as i64 - len as i64;
        let indices = indices.checked_indices(op, -(extent as i64)..=last);
        if indices.dtype().kind() == Kind::Unsigned {
            return indices;
        }
        let indices = indices.cast(indices.dtype().max(index_dtype(extent)));
        let wrapped = &indices + Tensor::constant(Scalar::from_integer(indices.dtype(), extent as i128));
        indices.lt(indices.literal(0.0)).select(wrapped, &indices).checked_indices(op, 0..=last)
    }
}
