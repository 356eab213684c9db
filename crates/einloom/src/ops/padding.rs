//! Extending a tensor past its ends.

use einloom_core::Axes;
use einloom_graph::Op;

use super::promotion::sealed::{Sealed, Value};
use super::promotion::{Operand, common_dtype};
use crate::Tensor;
use crate::error::{OrMisuse, require};

/// How [`pad_with`](Tensor::pad_with) continues `1 2 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PadMode {
    /// `1 1 | 1 2 3 | 3 3`.
    Edge,
    /// `3 2 | 1 2 3 | 2 1`.
    Reflect,
    /// `2 1 | 1 2 3 | 3 2`.
    Symmetric,
    /// `2 3 | 1 2 3 | 1 2`.
    Wrap,
}

/// Padding. The `widths` are a `(before, after)` for each of the last axes, in the axes' order.
impl Tensor {
    /// Surrounds the elements with a scalar.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let padded = Tensor::from([1, 2]).reshape([2, 1]).pad(&[(1, 0)], 9);
    /// assert_eq!(padded.to_vec::<i32>()?, [9, 1, 9, 2]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn pad(&self, widths: &[(usize, usize)], value: impl Operand) -> Tensor {
        self.surround(widths, value.value())
    }

    /// Surrounds the elements with copies of themselves. A width may exceed the extent.
    #[track_caller]
    pub fn pad_with(&self, widths: &[(usize, usize)], mode: PadMode) -> Tensor {
        let mut padded = self.clone();
        for (axis, &(before, after)) in (self.first_padded("pad_with", widths) as isize..).zip(widths) {
            if before > 0 || after > 0 {
                require!("pad_with", self.size(axis) > 0, "axis {axis} of {} has no element to copy", self.shape());
                let head = padded.flip(axis).continuation(axis, before, mode).flip(axis);
                padded = Tensor::concatenate([&head, &padded, &padded.continuation(axis, after, mode)], axis);
            }
        }
        padded
    }

    #[track_caller]
    fn surround(&self, widths: &[(usize, usize)], value: Value) -> Tensor {
        let [x, value] = common_dtype("pad", self.value(), value);
        require!("pad", value.rank() == 0, "the value must be a scalar, not {}", value.shape());
        let unpadded = std::iter::repeat_n(&(0, 0), self.first_padded("pad", widths));
        let (low, high) = unpadded.chain(widths).map(|&(before, after)| (before as isize, after as isize)).unzip();
        x.apply("pad", Op::Pad { low, high, interior: Axes::from_elem(0, x.rank()) }, &[&value])
    }

    /// The axis that the first of `widths` is for.
    #[track_caller]
    fn first_padded(&self, name: &str, widths: &[(usize, usize)]) -> usize {
        require!(name, widths.len() <= self.rank(), "{} has fewer axes than the widths {widths:?}", self.shape());
        let (first, mut shape) = (self.rank() - widths.len(), self.shape().to_vec());
        for (extent, &(before, after)) in shape[first..].iter_mut().zip(widths) {
            *extent = extent.saturating_add(before).saturating_add(after);
        }
        self.ty().with_shape(shape).checked_bytes().or_misuse(name);
        first
    }

    /// The `len` slices that come after the end of `axis`. Every mode repeats itself, so this cycles through a period.
    #[track_caller]
    fn continuation(&self, axis: isize, len: usize, mode: PadMode) -> Tensor {
        let (back, forth) = match mode {
            PadMode::Wrap => (self.clone(), None),
            PadMode::Symmetric => (self.flip(axis), Some(self.clone())),
            PadMode::Reflect if self.size(axis) > 1 => (self.flip(axis).slice(axis, 1..), Some(self.slice(axis, 1..))),
            PadMode::Reflect | PadMode::Edge => (self.slice(axis, -1..), None),
        };
        let period = match forth {
            Some(forth) if len > back.size(axis) => Tensor::concatenate([&back, &forth], axis),
            _ => back,
        };
        let mut times = vec![1; self.rank() - axis as usize];
        times[0] = len.div_ceil(period.size(axis));
        period.tile(&times).narrow(axis, 0, len)
    }
}
