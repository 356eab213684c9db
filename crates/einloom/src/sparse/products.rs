//! Products and sums.

use super::formats::check_size;
use super::{NAME, SparseMatrix};
use crate::error::{CallerLine, misuse, require};
use crate::{DType, Result, Shape, Tensor, custom_vjp, result_type};

/// Products and sums. Dtypes promote as those of tensors do.
impl SparseMatrix {
    /// The product with a vector or a matrix. Any more axes of `x` count as more columns, so it gives `(rows, ...)` for `(columns, ...)`.
    ///
    /// Outside transforms it is computed at once. For `x` on the left, transpose both, and the result.
    #[doc(alias = "spmv", alias = "spmm")]
    #[track_caller]
    pub fn matmul(&self, x: &Tensor) -> Tensor {
        let (_line, shape) = (CallerLine::hold(), Shape::from(self.shape()));
        require!(NAME, x.shape().first() == shape.last(), "cannot contract {shape} with {}", x.shape());
        let dtype = common(self.dtype(), x.dtype());
        let operands @ [slots, x] = &[&self.slots, x].map(|operand| operand.cast(dtype.accumulator()));
        let (pattern, bands) = (&self.pattern, &self.pattern.bands);
        let product = |[slots, x]: &[Tensor; 2]| bands.times(slots, x);
        // The product with the transpose is quicker than the scatter that would undo the gather.
        let gradients = |[slots, x]: &[Tensor; 2], _: &Tensor, cotangent: &Tensor| {
            let transposed = SparseMatrix { slots: slots.clone(), pattern: pattern.clone() }.t();
            [bands.sampled(cotangent, x), transposed.pattern.bands.times(&transposed.slots, cotangent)]
        };
        let result = match slots.is_watched() || x.is_watched() {
            true if dtype.is_float() => custom_vjp(product, gradients)(operands),
            true => product(operands),
            // A failure comes again where the result is read.
            false => pattern.times_now(slots, x).unwrap_or_else(|_| product(operands)),
        };
        result.cast(dtype)
    }

    /// The matrix with this pattern whose entries are those of `left` times the transpose of `right`, which are `(rows, features)`
    /// and `(columns, features)`. No other entry is computed.
    #[doc(alias = "sddmm", alias = "sampled_addmm")]
    #[track_caller]
    pub fn sampled(&self, left: &Tensor, right: &Tensor) -> SparseMatrix {
        let (_line, [rows, columns]) = (CallerLine::hold(), self.shape());
        let fit = left.rank() == 2 && left.size(0) == rows && right.has_shape([columns, left.size(1)]);
        let (due, given) =
            (format_args!("({rows}, features) and ({columns}, features)"), [left, right].map(Tensor::shape));
        require!(NAME, fit, "the factors must be {due}, not {} and {}", given[0], given[1]);
        let dtype = common(left.dtype(), right.dtype());
        let slots = self.pattern.bands.sampled(&left.cast(dtype.accumulator()), &right.cast(dtype.accumulator()));
        SparseMatrix { slots: slots.cast(dtype), pattern: self.pattern.clone() }
    }

    /// The product with another sparse matrix. It finds the pattern on the host, where it lists every pair of entries that meet.
    #[doc(alias = "spgemm")]
    #[track_caller]
    pub fn matmul_sparse(&self, other: &SparseMatrix) -> Result<SparseMatrix> {
        let (left, right, shape) = (&self.pattern, &other.pattern, [self.shape()[0], other.shape()[1]]);
        let [own, theirs] = [left.shape, right.shape].map(Shape::from);
        require!(NAME, own[1] == theirs[0], "cannot contract {own} with {theirs}");
        let meeting = |entry: usize| right.entries_of(left.columns[entry] as usize);
        let count = (0..self.entries()).map(|entry| meeting(entry).len()).sum();
        check_size(shape, count)?;
        let pairs =
            left.rows().enumerate().flat_map(|(first, row)| meeting(first).map(move |second| (row, first, second)));
        let (rows, columns, firsts, seconds): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            pairs.map(|(row, first, second)| (row, right.columns[second], first as i32, second as i32)).collect();
        let (_line, dtype) = (CallerLine::hold(), common(self.dtype(), other.dtype()));
        let factors = |matrix: &SparseMatrix, entries: Vec<i32>| {
            matrix.values().cast(dtype.accumulator()).rows_at(NAME, &entries.into())
        };
        let product = SparseMatrix::summing(shape, &rows, &columns, &(factors(self, firsts) * factors(other, seconds)));
        Ok(SparseMatrix { slots: product.slots.cast(dtype), ..product })
    }

    /// The sum with a matrix of the same shape, which has an entry wherever either does.
    #[doc(alias = "add")]
    #[track_caller]
    pub fn plus(&self, other: &SparseMatrix) -> Result<SparseMatrix> {
        let [own, theirs] = [self.shape(), other.shape()].map(Shape::from);
        require!(NAME, own == theirs, "cannot add matrices of {own} and {theirs}");
        check_size(self.shape(), self.entries() + other.entries())?;
        let (left, right) = (&self.pattern, &other.pattern);
        let (rows, columns) =
            (Vec::from_iter(left.rows().chain(right.rows())), [&left.columns[..], &right.columns].concat());
        Ok(SparseMatrix::summing(
            self.shape(),
            &rows,
            &columns,
            &Tensor::concatenate([&self.values(), &other.values()], 0),
        ))
    }
}

#[track_caller]
fn common(first: DType, second: DType) -> DType {
    result_type([first, second])
        .unwrap_or_else(|| misuse(NAME, format_args!("{first} and {second} have no common dtype")))
}
