//! Tensors of indices, and what becomes of one that is out of range.

use std::ops::{Deref, RangeInclusive};

use einloom_core::{DType, Kind, Scalar};

use crate::Tensor;
use crate::error::require;

/// The dtype of indices along an axis of this extent.
pub(crate) fn index_dtype(extent: usize) -> DType {
    if i32::try_from(extent).is_ok() { DType::I32 } else { DType::I64 }
}

/// A tensor of integers, with what becomes of one that is out of range: see [`Tensor::clamped`] and
/// [`Tensor::skipping`].
#[derive(Clone, Debug)]
pub struct Indices {
    pub(crate) tensor: Tensor,
    pub(crate) outside: Outside,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outside {
    Fail,
    Clamp,
    Skip,
}

/// What serves as indices: [`Indices`], or a plain tensor, in which one that is out of range is an error of the kind
/// [`Index`](crate::ErrorKind::Index).
pub trait AsIndices {
    /// The tensor, with what becomes of an index that is out of range.
    fn to_indices(&self) -> Indices;
}

impl AsIndices for Tensor {
    fn to_indices(&self) -> Indices {
        Indices { tensor: self.clone(), outside: Outside::Fail }
    }
}

impl AsIndices for Indices {
    fn to_indices(&self) -> Indices {
        self.clone()
    }
}

impl<T: Deref<Target: AsIndices>> AsIndices for T {
    fn to_indices(&self) -> Indices {
        T::Target::to_indices(self)
    }
}

/// Indices that may be out of range.
impl Tensor {
    /// These indices, of which one that is out of range stands for the nearest that is not.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let (x, indices) = (Tensor::from([4, 5, 6]), Tensor::from([1, 7]));
    /// assert_eq!(x.take(&indices.clamped(), 0).to_vec::<i32>()?, [5, 6]);
    /// assert!(x.take(&indices, 0).evaluate().is_err());
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn clamped(&self) -> Indices {
        Indices { tensor: self.clone(), outside: Outside::Clamp }
    }

    /// These indices, of which one that is out of range is left out of an update, a fold by segments or a `one_hot`.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let (x, indices) = (Tensor::from([4, 5, 6]), Tensor::from([1, 7]));
    /// assert_eq!(x.at(indices.skipping()).set(0).to_vec::<i32>()?, [4, 0, 6]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn skipping(&self) -> Indices {
        Indices { tensor: self.clone(), outside: Outside::Skip }
    }

    /// Where windows of `len` positions start along `axis`, counted from its beginning. What may be outside is left for
    /// a gather to clamp and a scatter to skip.
    #[track_caller]
    pub(super) fn starts(&self, op: &str, indices: &Indices, axis: usize, len: usize) -> Indices {
        let (extent, &Indices { ref tensor, outside }) = (self.shape()[axis], indices);
        require!(op, tensor.dtype().is_integer(), "the indices must be integers, not {}", tensor.ty());
        require!(op, len <= extent.max(1), "a span of {len} does not fit in axis {axis} of {}", self.shape());
        let (is_checked, last) = (outside == Outside::Fail, extent as i64 - len as i64);
        let mut starts = if is_checked { tensor.bounded(op, -(extent as i64)..=last) } else { tensor.clone() };
        if starts.dtype().kind() == Kind::Signed {
            starts = starts.cast(starts.dtype().max(index_dtype(extent)));
            let wrapped = &starts + Tensor::constant(Scalar::from_integer(starts.dtype(), extent as i128));
            starts = starts.lt(starts.literal(0.0)).select(wrapped, &starts);
            if is_checked && len > 1 {
                // A span that starts too few positions before the end runs over it.
                starts = starts.bounded(op, 0..=last);
            }
        }
        Indices { tensor: starts, outside }
    }
}

impl Indices {
    /// The indices as numbers of `count` things, from zero. Only those that are to be skipped may be outside.
    #[track_caller]
    pub(crate) fn among(&self, op: &str, count: usize) -> Tensor {
        let may_be_outside = count > 0 || self.tensor.numel() == 0 || self.outside == Outside::Skip;
        require!(op, may_be_outside, "there is nothing for {} to index", self.tensor.ty());
        let valid = 0..=count as i64 - 1;
        match self.outside {
            Outside::Fail => self.tensor.bounded(op, valid),
            Outside::Clamp => clamp(&self.tensor, valid),
            Outside::Skip => self.tensor.clone(),
        }
    }

    /// Panics if these are to be skipped, since `op` must give a value for each.
    #[track_caller]
    pub(crate) fn require_readable(&self, op: &str) {
        require!(op, self.outside != Outside::Skip, "only a write can skip an index: use `clamped`, and then `select`");
    }
}

/// The integers moved into `range`, whose end their dtype need not reach.
pub(super) fn clamp(indices: &Tensor, range: RangeInclusive<i64>) -> Tensor {
    let highest = Scalar::highest(indices.dtype()).to_integer();
    let bound = |bound: i64| Tensor::constant(Scalar::from_integer(indices.dtype(), highest.min(bound.into())));
    indices.maximum(bound(*range.start())).minimum(bound(*range.end()))
}
