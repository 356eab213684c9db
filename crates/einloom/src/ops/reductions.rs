//! Folds along axes.

use std::ops::RangeFull;

use einloom_core::{Axes, DType, Kind, Scalar, Shape};
use einloom_graph::{Binary, Dot, Op, Program};

use super::indexing::index_dtype;
use crate::Precision;
use crate::Tensor;
use crate::backend::precision;
use crate::error::{misuse, require};

/// The axes that a reduction folds, or another op works on: one (`-1`), several (`[0, 2]`) or all (`..`). See also [`keep`].
#[derive(Clone, Debug)]
pub struct Over {
    /// `None` is every axis.
    axes: Option<Axes<isize>>,
    kept: bool,
}

/// These axes, left in the result with an extent of one, so that it broadcasts against the operand.
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::ones([2, 3], DType::F32);
/// assert!(x.sum(-1).has_shape([2]) && x.sum(keep(-1)).has_shape([2, 1]));
/// ```
pub fn keep(axes: impl Into<Over>) -> Over {
    Over { kept: true, ..axes.into() }
}

impl From<RangeFull> for Over {
    fn from(_: RangeFull) -> Over {
        Over { axes: None, kept: false }
    }
}

impl From<&[isize]> for Over {
    fn from(axes: &[isize]) -> Over {
        Over { axes: Some(axes.into()), kept: false }
    }
}

impl<const LEN: usize> From<[isize; LEN]> for Over {
    fn from(axes: [isize; LEN]) -> Over {
        Over::from(&axes[..])
    }
}

impl From<isize> for Over {
    fn from(axis: isize) -> Over {
        Over::from([axis])
    }
}

impl Over {
    /// The positions of these axes in `x`, in ascending order.
    #[track_caller]
    pub(crate) fn resolve(&self, op: &str, x: &Tensor) -> Axes {
        let mut positions = self.among(op, x, x.rank());
        positions.sort_unstable();
        positions
    }

    /// The positions of these axes in a result of `x` that has this `rank`, in the order given.
    #[track_caller]
    pub(super) fn among(&self, op: &str, x: &Tensor, rank: usize) -> Axes {
        let Some(axes) = &self.axes else { return (0..rank).collect() };
        let mut positions = Axes::new();
        for &axis in axes {
            let position = x.axis_among(op, axis, rank);
            require!(op, !positions.contains(&position), "axis {position} of {} is named twice", x.shape());
            positions.push(position);
        }
        positions
    }

    /// The axes as they were given, unless they are all of them.
    pub(super) fn listed(&self) -> Option<&[isize]> {
        self.axes.as_deref()
    }

    /// The number of elements of `x` that fold into each of the result.
    #[track_caller]
    pub(super) fn count(&self, op: &str, x: &Tensor) -> usize {
        self.resolve(op, x).iter().map(|&axis| x.shape()[axis]).product()
    }
}

/// Reductions. Sums and products of bools and narrow integers have 32 bits; 16-bit floats accumulate in `f32`.
impl Tensor {
    /// The sum.
    #[track_caller]
    pub fn sum(&self, axes: impl Into<Over>) -> Tensor {
        self.counted().reduce("sum", Binary::Add, &axes.into())
    }

    /// The product.
    #[track_caller]
    pub fn prod(&self, axes: impl Into<Over>) -> Tensor {
        self.counted().reduce("prod", Binary::Mul, &axes.into())
    }

    /// The greatest element, or NaN if there is one. Ties share the gradient. The axes may not be empty.
    #[track_caller]
    pub fn max(&self, axes: impl Into<Over>) -> Tensor {
        self.extreme("max", Binary::Max, &axes.into())
    }

    /// The least element, as [`max`](Tensor::max) gives the greatest.
    #[track_caller]
    pub fn min(&self, axes: impl Into<Over>) -> Tensor {
        self.extreme("min", Binary::Min, &axes.into())
    }

    /// Whether every element is nonzero.
    #[track_caller]
    pub fn all(&self, axes: impl Into<Over>) -> Tensor {
        self.is_nonzero().reduce("all", Binary::And, &axes.into())
    }

    /// Whether some element is nonzero.
    #[track_caller]
    pub fn any(&self, axes: impl Into<Over>) -> Tensor {
        self.is_nonzero().reduce("any", Binary::Or, &axes.into())
    }

    /// How many elements are not zero.
    #[track_caller]
    pub fn count_nonzero(&self, axes: impl Into<Over>) -> Tensor {
        let axes = axes.into();
        let dtype = index_dtype(axes.count("count_nonzero", self));
        self.is_nonzero().cast(dtype).reduce("count_nonzero", Binary::Add, &axes)
    }

    /// The index of the first greatest element or NaN, as `i32`. Several axes count as one, in row-major order.
    #[track_caller]
    pub fn argmax(&self, axes: impl Into<Over>) -> Tensor {
        self.position_of("argmax", Binary::Max, &axes.into())
    }

    /// The index of the first least element or NaN, as [`argmax`](Tensor::argmax) gives the greatest.
    #[track_caller]
    pub fn argmin(&self, axes: impl Into<Over>) -> Tensor {
        self.position_of("argmin", Binary::Min, &axes.into())
    }

    #[track_caller]
    pub(super) fn reduce(&self, name: &str, function: Binary, over: &Over) -> Tensor {
        let (axes, combiner) = (over.resolve(name, self), Program::combiner(function, self.dtype()));
        let kept: Shape =
            (0..self.rank()).map(|axis| if axes.contains(&axis) { 1 } else { self.shape()[axis] }).collect();
        let folded = match function {
            Binary::Add if self.dtype().is_float() && precision() == Precision::Ordered => {
                self.ordered_sum(name, &axes)
            }
            _ => self.apply(name, Op::Reduce { axes, combiner }, &[&self.neutral(function)]),
        };
        if over.kept { folded.reshape(kept) } else { folded }
    }

    /// A sum as a product with ones, since only products have a precision.
    #[track_caller]
    fn ordered_sum(&self, name: &str, axes: &[usize]) -> Tensor {
        let terms = Shape::from_iter(axes.iter().map(|&axis| self.shape()[axis]));
        let ones = Tensor::constant(Scalar::from_f64(self.dtype(), 1.0)).broadcast_to(terms);
        let dot = Dot { contracted: axes.iter().copied().zip(0..).collect(), precision: precision(), ..Dot::default() };
        self.apply(name, Op::Dot(dot), &[&ones])
    }

    pub(super) fn neutral(&self, function: Binary) -> Tensor {
        Tensor::constant(function.neutral(self.dtype()).expect("only functions with a neutral element fold"))
    }

    #[track_caller]
    fn extreme(&self, name: &str, function: Binary, over: &Over) -> Tensor {
        if let Some(axis) = over.resolve(name, self).into_iter().find(|&axis| self.shape()[axis] == 0) {
            misuse(name, format_args!("axis {axis} of {} is empty, so there is no element to choose", self.shape()));
        }
        self.reduce(name, function, over)
    }

    #[track_caller]
    fn position_of(&self, name: &str, function: Binary, over: &Over) -> Tensor {
        let wins = self.eq(self.extreme(name, function, &keep(over.clone()))) | self.is_nan();
        let (axes, count) = (over.resolve(name, self), over.count(name, self));
        let along: Shape =
            (0..self.rank()).map(|axis| if axes.contains(&axis) { self.shape()[axis] } else { 1 }).collect();
        let positions = Tensor::arange(count, index_dtype(count)).reshape(along);
        wins.select(&positions, Tensor::constant(Scalar::highest(positions.dtype()))).reduce(name, Binary::Min, over)
    }

    /// This tensor in a dtype that a sum will not soon overflow.
    pub(super) fn counted(&self) -> Tensor {
        match self.dtype().kind() {
            Kind::Bool | Kind::Signed if self.dtype().size() < 4 => self.cast(DType::I32),
            Kind::Unsigned if self.dtype().size() < 4 => self.cast(DType::U32),
            _ => self.clone(),
        }
    }
}
