//! Membership, and the ops whose results' shapes depend on their operands' values.

use einloom_core::{ArrayType, DType, Element, Shape};

use super::promotion::sealed::Sealed;
use super::promotion::{Operand, common_dtype};
use super::{Side, index_dtype};
use crate::error::require;
use crate::{Error, ErrorKind, Result, Tensor};

/// The distinct elements of a tensor, from [`Tensor::unique`]. A part that is not asked for is not computed.
#[derive(Clone, Debug)]
pub struct Unique {
    /// The operand's.
    shape: Shape,
    /// Its elements, in ascending order. They are sorted by themselves, which takes a third of the time of `order`.
    sorted: Tensor,
    /// The positions of the flattened operand, in ascending order of their elements.
    order: Tensor,
    /// In that order, where an element differs from the one before.
    is_first: Tensor,
    /// The indices at which `is_first` holds.
    starts: Tensor,
}

impl Unique {
    /// The distinct elements, in ascending order.
    pub fn values(&self) -> Tensor {
        self.sorted.take(&self.starts.clamped(), 0)
    }

    /// Where each value first occurs in the flattened operand.
    pub fn indices(&self) -> Tensor {
        self.order.take(&self.starts.clamped(), 0)
    }

    /// For each element of the operand, in its shape, the index of its value.
    pub fn inverse(&self) -> Tensor {
        let ranks = self.is_first.cast(self.order.dtype()).cumsum(0) - 1;
        ranks.segment_sum(&self.order.skipping(), ranks.numel()).reshape(&self.shape)
    }

    /// How often each value occurs.
    pub fn counts(&self) -> Tensor {
        self.starts.pad(&[(0, 1)], self.order.numel() as u64).diff(1, 0)
    }
}

/// Ops that evaluate an operand to learn their result's shape. They fail on a tensor that is being traced, other than
/// for a derivative, and say what to use instead.
impl Tensor {
    /// The positions of the elements that are not zero, in row-major order: a vector of indices for each axis.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let positions = Tensor::from([0, 7, 5, 0]).reshape([2, 2]).nonzero()?;
    /// assert_eq!((positions[0].to_vec::<i32>()?, positions[1].to_vec::<i32>()?), (vec![0, 1], vec![1, 0]));
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Tensor>> {
        require!("nonzero", self.rank() > 0, "a scalar has no axis to give indices along");
        let positions = self.is_nonzero().true_positions("nonzero", "keep every element, and mask with `select`")?;
        // The usual masks need no division.
        let along = |(&extent, stride): (&usize, usize)| match extent {
            1 => indices(positions.iter().map(|_| 0), extent),
            _ if extent == self.numel() => indices(positions.iter().copied(), extent),
            _ => indices(positions.iter().map(|position| position / stride % extent), extent),
        };
        Ok(self.shape().iter().zip(self.shape().strides()).map(along).collect())
    }

    /// The distinct elements, with their positions and counts. Each NaN is distinct, and `-0.0` equals `0.0`.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let unique = Tensor::from([7, 2, 7]).unique()?;
    /// assert_eq!((unique.values().to_vec::<i32>()?, unique.counts().to_vec::<i32>()?), (vec![2, 7], vec![1, 2]));
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn unique(&self) -> Result<Unique> {
        let (flat, len) = (self.flatten(0), self.numel());
        let (order, sorted) = (flat.argsort(0), flat.sort(0));
        let is_first = sorted.ne(sorted.roll(1, 0)) | Tensor::arange(len, order.dtype()).eq(0);
        let starts = is_first.true_positions("unique", "use `sort`, and compare neighbours")?;
        Ok(Unique { shape: self.shape().clone(), sorted, order, is_first, starts: indices(starts.into_iter(), len) })
    }

    /// Each slice along `axis`, as many times in a row as its entry in the vector `counts` says.
    #[track_caller]
    pub fn repeat_each(&self, counts: &Tensor, axis: isize) -> Result<Tensor> {
        const OP: &str = "repeat_each";
        let extent = self.shape()[self.axis(OP, axis)];
        let fits = counts.dtype().is_integer() && counts.rank() <= 1 && [1, extent].contains(&counts.numel());
        require!(OP, fits, "axis {axis} of {} needs an integer for each slice, not {}", self.shape(), counts.ty());
        let counts = counts.cast(DType::I64).broadcast_to([extent]);
        let total = counts.read_for_shape::<i64>(OP, "use `repeat`, or `take` with indices of a fixed length")?;
        let total = total.into_iter().try_fold(0_usize, |total, count| total.checked_add(count.try_into().ok()?));
        let Some(total) = total.filter(|&total| ArrayType::new(DType::I64, [total]).checked_bytes().is_ok()) else {
            return Err(Error::new(ErrorKind::Type, format_args!("{OP}: a count is negative, or they are too large")));
        };
        Ok(self.take(&counts.cumsum(0).searchsorted(Tensor::arange(total, DType::I64), Side::Right).clamped(), axis))
    }

    fn true_positions(&self, op: &str, instead: &str) -> Result<Vec<usize>> {
        let flags = self.read_for_shape::<bool>(op, instead)?;
        // Every position is written, and kept only if it is true, since a branch on the flags cannot be foreseen.
        let (mut positions, mut count) = (vec![0; flags.iter().filter(|&&flag| flag).count() + 1], 0);
        for (position, flag) in flags.into_iter().enumerate() {
            positions[count] = position;
            count += usize::from(flag);
        }
        positions.truncate(count);
        Ok(positions)
    }

    pub(super) fn read_for_shape<T: Element>(&self, op: &str, instead: &str) -> Result<Vec<T>> {
        self.untraced().to_vec().map_err(|error| match error.kind() {
            ErrorKind::Trace => Error::new(
                ErrorKind::Trace,
                format_args!(
                    "{op}: the result's shape depends on values, which a tensor traced by `jit`, `vmap` or a loop \
                     does not have: call it outside the closure, or else {instead}"
                ),
            ),
            _ => error,
        })
    }
}

/// Membership.
impl Tensor {
    /// Where an element equals one of `members`, which may have any shape.
    #[track_caller]
    pub fn isin(&self, members: impl Operand) -> Tensor {
        let [x, members] = common_dtype("isin", self.value(), members.value());
        if members.numel() == 0 {
            return Tensor::zeros(x.shape(), DType::Bool);
        }
        if x.dtype().is_complex() {
            // The binary search needs one integer key for each number, so these are compared with every member.
            return x.unsqueeze(-1).eq(members.flatten(0)).any(-1);
        }
        let sorted = members.flatten(0).sort(0);
        let last = sorted.numel() as u64 - 1;
        sorted.take(&sorted.bisect("isin", &x, Side::Left).minimum(last).clamped(), 0).eq(x)
    }
}

/// A vector of indices along an axis of this extent.
pub(super) fn indices(positions: impl Iterator<Item = usize>, extent: usize) -> Tensor {
    match index_dtype(extent) {
        DType::I32 => Tensor::from(Vec::from_iter(positions.map(|position| position as i32))),
        _ => Tensor::from(Vec::from_iter(positions.map(|position| position as i64))),
    }
}
