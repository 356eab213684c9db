//! To and from coordinates, compressed rows and dense matrices.

use std::fmt::Display;

use super::pattern::Pattern;
use super::{NAME, SparseMatrix};
use crate::error::require;
use crate::{DType, Error, ErrorKind, Result, Tensor};

/// The most rows, columns and entries. It leaves room in an `i32` for padding.
const LIMIT: usize = 1 << 30;

/// Making matrices. Each function reads its indices now, so they cannot be traced; the values can. There may be up to 2³⁰ rows,
/// columns and entries.
impl SparseMatrix {
    /// The matrix with each of `values` at its row and its column, in any order. Those at one place add up.
    #[track_caller]
    pub fn from_coo(shape: [usize; 2], rows: &Tensor, columns: &Tensor, values: &Tensor) -> Result<SparseMatrix> {
        check_size(shape, values.numel())?;
        require_one_each("rows", rows, values);
        require_one_each("columns", columns, values);
        Ok(SparseMatrix::summing(shape, &read("row", rows, shape[0])?, &read("column", columns, shape[1])?, values))
    }

    /// The matrix whose row `i` has the columns and values from `starts[i]` up to `starts[i + 1]`: SciPy's `indptr`, `indices` and
    /// `data`. A row's columns may be in any order, and repeat.
    #[track_caller]
    pub fn from_csr(shape: [usize; 2], starts: &Tensor, columns: &Tensor, values: &Tensor) -> Result<SparseMatrix> {
        check_size(shape, values.numel())?;
        require_one_each("columns", columns, values);
        let are_starts = starts.dtype().is_integer() && starts.has_shape([shape[0] + 1]);
        require!(
            NAME,
            are_starts,
            "{} rows take {} integers for their starts, not {}",
            shape[0],
            shape[0] + 1,
            starts.ty()
        );
        let starts = read("start", starts, values.numel() + 1)?;
        if !starts.is_sorted() || starts[0] != 0 || starts[shape[0]] as usize != values.numel() {
            return Err(fault(
                ErrorKind::Index,
                format_args!("the rows' starts must rise from 0 to {}", values.numel()),
            ));
        }
        let rows =
            Vec::from_iter(starts.windows(2).zip(0..).flat_map(|(ends, row)| (ends[0]..ends[1]).map(move |_| row)));
        Ok(SparseMatrix::summing(shape, &rows, &read("column", columns, shape[1])?, values))
    }

    /// The entries of a matrix that are not zero.
    #[track_caller]
    pub fn from_dense(matrix: &Tensor) -> Result<SparseMatrix> {
        require!(NAME, matrix.rank() == 2, "{} is not a matrix", matrix.shape());
        let places = matrix.nonzero()?;
        let values = matrix.index(crate::ix![&places[0], &places[1]]);
        SparseMatrix::from_coo([matrix.size(0), matrix.size(1)], &places[0], &places[1], &values)
    }

    #[track_caller]
    pub(super) fn summing(shape: [usize; 2], rows: &[i32], columns: &[i32], values: &Tensor) -> SparseMatrix {
        let (pattern, slots) = Pattern::new(shape, rows, columns);
        let slots = values.segment_sum(&Tensor::from(slots).skipping(), pattern.bands.slots).cast(values.dtype());
        SparseMatrix { slots, pattern: pattern.into() }
    }
}

/// Taking them apart. Indices are `i32`.
impl SparseMatrix {
    /// The rows, the columns and the values of the entries.
    pub fn to_coo(&self) -> [Tensor; 3] {
        [Vec::from_iter(self.pattern.rows()).into(), self.pattern.columns.clone().into(), self.values()]
    }

    /// The starts of the rows, and the columns and the values of the entries.
    pub fn to_csr(&self) -> [Tensor; 3] {
        [self.pattern.starts.clone().into(), self.pattern.columns.clone().into(), self.values()]
    }

    /// The matrix with zeros where it has no entry.
    #[track_caller]
    pub fn to_dense(&self) -> Tensor {
        let [rows, columns, values] = self.to_coo();
        Tensor::zeros(self.shape(), self.dtype()).at(crate::ix![rows, columns]).add(values)
    }
}

pub(super) fn check_size([rows, columns]: [usize; 2], entries: usize) -> Result<()> {
    match rows.max(columns).max(entries) {
        ..=LIMIT => Ok(()),
        _ => Err(fault(
            ErrorKind::Type,
            format_args!("{entries} entries in ({rows}, {columns}) pass the limit of {LIMIT}"),
        )),
    }
}

#[track_caller]
fn require_one_each(name: &str, indices: &Tensor, values: &Tensor) {
    require!(NAME, values.rank() == 1, "the values must be a vector, not {}", values.shape());
    let fit = indices.dtype().is_integer() && indices.has_same_shape(values);
    require!(NAME, fit, "the {name} must be integers of {}, like the values, not {}", values.shape(), indices.ty());
}

/// Indices, each of which must be below `count`.
fn read(name: &str, indices: &Tensor, count: usize) -> Result<Vec<i32>> {
    let checked = |(at, index): (usize, i64)| match usize::try_from(index) {
        Ok(valid) if valid < count => Ok(index as i32),
        _ => Err(fault(ErrorKind::Index, format_args!("the {name} at {at} is {index}, which is outside 0..{count}"))),
    };
    indices.cast(DType::I64).to_vec()?.into_iter().enumerate().map(checked).collect()
}

fn fault(kind: ErrorKind, message: impl Display) -> Error {
    Error::new(kind, format_args!("{NAME}: {message}"))
}
