//! Tensors that follow from their own indices: ranges, grids, diagonals and triangles.

use std::ops::{Bound, Range, RangeBounds};

use einloom_core::{ArrayType, DType, Integer, Number, Scalar, Shape};
use einloom_graph::Op;

use super::Tensor;
use crate::error::{OrMisuse, misuse, require};
use crate::ops::index_dtype;

/// Which axis each vector of a [`meshgrid`](Tensor::meshgrid) runs along.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GridOrder {
    /// Vector `i` runs along axis `i`: NumPy's `"ij"`.
    Matrix,
    /// As `Matrix`, but the first vector runs across and the second down: NumPy's `"xy"`.
    Cartesian,
}

/// Evenly spaced numbers.
impl Tensor {
    /// `0, 1, …, count - 1`.
    #[track_caller]
    pub fn arange(count: usize, dtype: DType) -> Tensor {
        counting("arange", count, dtype)
    }

    /// The numbers from the start of `range` on, `step` apart, that come before its end. The step may be negative.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// assert_eq!(Tensor::arange_by(1..8, 3).to_vec::<i32>()?, [1, 4, 7]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn arange_by<T: Number>(range: Range<T>, step: T) -> Tensor {
        stepping([range.start, range.end, step].map(T::to_scalar))
    }

    /// `count` evenly spaced numbers over `range`. The last is its end for `a..=b`, and a step short of it for `a..b`.
    /// The bounds may be complex, if the dtype is.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// assert_eq!(Tensor::linspace(0.0..=1.0, 3, DType::F32).to_vec::<f32>()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn linspace<T: Number>(range: impl RangeBounds<T>, count: usize, dtype: DType) -> Tensor {
        let (start, end, steps) = match (range.start_bound(), range.end_bound()) {
            (Bound::Included(&start), Bound::Included(&end)) => (start, end, count.saturating_sub(1).max(1)),
            (Bound::Included(&start), Bound::Excluded(&end)) => (start, end, count.max(1)),
            _ => misuse("linspace", "the range must be `start..end` or `start..=end`"),
        };
        let bounds = [start, end].map(T::to_scalar);
        require!(
            "linspace",
            dtype.is_complex() || !bounds[0].dtype().is_complex(),
            "{dtype} cannot hold complex bounds"
        );
        spaced(bounds, count, steps).cast(dtype)
    }

    /// Each vector, repeated along the axes of the others.
    #[track_caller]
    pub fn meshgrid<const COUNT: usize>(vectors: [impl AsRef<Tensor>; COUNT], order: GridOrder) -> [Tensor; COUNT] {
        let vectors = vectors.each_ref().map(AsRef::as_ref);
        for vector in vectors {
            require!("meshgrid", vector.rank() == 1, "{} is not a vector", vector.shape());
        }
        // Exchanging two axes is its own inverse, so this also says which vector runs along an axis.
        let axis = |index| if order == GridOrder::Cartesian && index < 2 && COUNT > 1 { 1 - index } else { index };
        let shape: Shape = (0..COUNT).map(|index| vectors[axis(index)].numel()).collect();
        shape.checked_numel().or_misuse("meshgrid");
        std::array::from_fn(|index| {
            vectors[index].apply(
                "meshgrid",
                Op::Broadcast { shape: shape.clone(), axes: [axis(index)][..].into() },
                &[],
            )
        })
    }

    /// Each element's index along `axis`.
    #[track_caller]
    pub(crate) fn iota(ty: ArrayType, axis: usize) -> Tensor {
        Tensor::apply_many(Op::Iota { ty, axis }, &[]).or_misuse("iota").remove(0)
    }
}

/// Diagonals and triangles. Diagonal `offset` lies so many places above the main one, or below it if negative.
impl Tensor {
    /// The identity matrix.
    #[track_caller]
    pub fn eye(size: usize, dtype: DType) -> Tensor {
        Tensor::eye_offset(size, size, 0, dtype)
    }

    /// A matrix with ones on diagonal `offset`, and zeros elsewhere.
    #[track_caller]
    pub fn eye_offset(rows: usize, columns: usize, offset: impl Integer, dtype: DType) -> Tensor {
        ArrayType::new(dtype, [rows, columns]).checked_bytes().or_misuse("eye");
        let (diagonal, column) = diagonal_and_column(rows, columns, offset.to_offset());
        column.eq(diagonal).cast(dtype)
    }

    /// The matrices in the last two axes, with zeros above diagonal `offset`.
    #[track_caller]
    pub fn tril(&self, offset: impl Integer) -> Tensor {
        self.lower_triangle("tril", offset.to_offset()).select(self, self.literal(0.0))
    }

    /// The matrices in the last two axes, with zeros below diagonal `offset`.
    #[track_caller]
    pub fn triu(&self, offset: impl Integer) -> Tensor {
        self.lower_triangle("triu", offset.to_offset().saturating_sub(1)).select(self.literal(0.0), self)
    }

    /// A matrix of bools that is true on diagonal `offset` and below it.
    pub(crate) fn at_or_below_diagonal(rows: usize, columns: usize, offset: isize) -> Tensor {
        let (diagonal, column) = diagonal_and_column(rows, columns, offset);
        column.le(diagonal)
    }

    #[track_caller]
    fn lower_triangle(&self, name: &str, offset: isize) -> Tensor {
        require!(name, self.rank() >= 2, "{} does not hold matrices", self.shape());
        Tensor::at_or_below_diagonal(self.size(-2), self.size(-1), offset)
    }
}

#[track_caller]
fn counting(name: &str, count: usize, dtype: DType) -> Tensor {
    let ty = ArrayType::new(dtype, [count]);
    ty.checked_bytes().or_misuse(name);
    Tensor::iota(ty, 0)
}

/// The first `count` points of the line that goes from `start` to `end` in so many `steps`, at double precision.
#[track_caller]
fn spaced([start, end]: [Scalar; 2], count: usize, steps: usize) -> Tensor {
    let (index, steps) = (counting("linspace", count, DType::F64), steps as f64);
    let (first, last) = (start.to_complex(), end.to_complex());
    let real = index.eq(steps).select(last.re, first.re + &index * ((last.re - first.re) / steps));
    if !start.dtype().is_complex() {
        return real;
    }
    Tensor::complex(real, spaced([first.im, last.im].map(Scalar::new), count, steps as usize))
}

#[track_caller]
fn stepping(numbers @ [start, end, step]: [Scalar; 3]) -> Tensor {
    // Sizes may differ in their dtypes, of which the greatest holds them all.
    let dtype = start.dtype().max(end.dtype()).max(step.dtype());
    let defined = (dtype.is_integer() || dtype.is_float()) && numbers.iter().all(|number| number.to_f64().is_finite());
    let steps = defined && step.to_f64() != 0.0;
    require!("arange_by", steps, "cannot step from {start} to {end} by {step}: that takes finite reals, and a step");
    // Integers may wrap on the way, and still come out right. Floats are rounded once, at the end.
    let (count, working) = if dtype.is_integer() {
        let [start, end, step] = numbers.map(Scalar::to_integer);
        let distance = ((end - start) * step.signum()).max(0) as u128;
        (distance.div_ceil(step.unsigned_abs()) as usize, dtype)
    } else {
        (((end.to_f64() - start.to_f64()) / step.to_f64()).ceil() as usize, DType::F64)
    };
    let [start, step] = [start, step].map(|number| Tensor::from_array(number.convert(working).into()));
    (start + counting("arange_by", count, working) * step).cast(dtype)
}

/// For each element of a matrix, the column at which diagonal `offset` crosses its row, and its own column.
fn diagonal_and_column(rows: usize, columns: usize, offset: isize) -> (Tensor, Tensor) {
    let ty = ArrayType::new(index_dtype(rows.saturating_add(columns)), [rows, columns]);
    let offset = Scalar::from_integer(ty.dtype, (offset as i128).clamp(-(rows as i128), columns as i128));
    (Tensor::iota(ty.clone(), 0) + Tensor::constant(offset), Tensor::iota(ty, 1))
}
