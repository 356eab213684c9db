//! Ops on integer labels: folding the slices that share one, and marking them.

use einloom_core::{ArrayType, Axes, DType};
use einloom_graph::{Binary, Op, Program};

use super::{AsIndices, Indices, index_dtype};
use crate::Tensor;
use crate::error::{OrMisuse, require};

/// Folds by label. The `ids` have this tensor's leading extents, and name the segment of each slice along those axes.
/// The result has a slice for each of `count` segments. An id outside `0..count`, even a negative one, is an error,
/// unless it is to be [skipped](Tensor::skipping) or [clamped](Tensor::clamped).
impl Tensor {
    /// The sum of each segment, in the dtype of [`sum`](Tensor::sum).
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let sums = Tensor::from([1, 2, 4, 8]).segment_sum(&Tensor::from([2, 0, 2, -1]).skipping(), 3);
    /// assert_eq!(sums.to_vec::<i32>()?, [2, 0, 5]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn segment_sum(&self, ids: &impl AsIndices, count: usize) -> Tensor {
        let x = self.counted();
        x.cast(x.dtype().accumulator())
            .fold_segments("segment_sum", Binary::Add, &ids.to_indices(), count)
            .cast(x.dtype())
    }

    /// The maximum of each segment. That of an empty one is `-inf`, or the least integer.
    #[track_caller]
    pub fn segment_max(&self, ids: &impl AsIndices, count: usize) -> Tensor {
        self.fold_segments("segment_max", Binary::Max, &ids.to_indices(), count)
    }

    /// The minimum of each segment. That of an empty one is `inf`, or the greatest integer.
    #[track_caller]
    pub fn segment_min(&self, ids: &impl AsIndices, count: usize) -> Tensor {
        self.fold_segments("segment_min", Binary::Min, &ids.to_indices(), count)
    }

    #[track_caller]
    fn fold_segments(&self, name: &str, function: Binary, given: &Indices, count: usize) -> Tensor {
        let ids = &given.tensor;
        require!(name, ids.dtype().is_integer(), "the ids must be integers, not {}", ids.ty());
        let fits = self.shape().starts_with(ids.shape());
        require!(name, fits, "ids of {} do not have the leading extents of {}", ids.shape(), self.shape());
        let (ids, slice) = (&given.among(name, count), &self.shape()[ids.rank()..]);
        let empty = self.neutral(function).stretch(name, &[&[count], slice].concat().into());
        if empty.numel() == 0 {
            return empty;
        }
        let scatter = Op::Scatter { axes: Axes::from_elem(0, 1), combiner: Program::combiner(function, self.dtype()) };
        empty.apply(name, scatter, &[ids, &self.reshape([ids.shape(), &[1][..], slice].concat())])
    }
}

/// Marking labels.
impl Tensor {
    /// A new last axis of `classes`, with a one at each label and zeros elsewhere. A label outside it is an error.
    #[track_caller]
    pub fn one_hot(&self, classes: usize, dtype: DType) -> Tensor {
        self.to_indices().one_hot(classes, dtype)
    }

    /// These labels in a signed dtype that holds every class. One that wraps on the way turns negative, so is no class.
    pub(crate) fn as_labels(&self, classes: usize) -> Tensor {
        self.cast(if self.dtype().size() < 8 { index_dtype(classes) } else { DType::I64 })
    }
}

impl Indices {
    /// As [`Tensor::one_hot`]. A label that is skipped has no one.
    #[track_caller]
    pub fn one_hot(&self, classes: usize, dtype: DType) -> Tensor {
        require!("one_hot", self.tensor.dtype().is_integer(), "the labels must be integers, not {}", self.tensor.ty());
        ArrayType::new(dtype, [self.tensor.shape(), &[classes][..]].concat()).checked_bytes().or_misuse("one_hot");
        let labels = self.among("one_hot", classes).as_labels(classes);
        Tensor::arange(classes, labels.dtype()).eq(labels.unsqueeze(-1)).cast(dtype)
    }
}
