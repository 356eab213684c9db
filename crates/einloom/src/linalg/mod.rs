//! Linear algebra: factorisations, solves and norms.
//!
//! The last two axes hold the matrices, and any before them are a batch. Bools and integers count as `f32`. No value
//! makes a function fail: a matrix that has no answer gives NaNs or infinities, and leaves the rest of its batch alone.
//! Products, diagonals and traces are methods of [`Tensor`].
//!
//! ```
//! use einloom::linalg::{det, solve};
//! use einloom::prelude::*;
//!
//! let a = Tensor::from_slice([2, 2], &[2f32, 1., 1., 3.]);
//! # #[cfg(feature = "linalg")] {
//! assert_eq!(solve(&a, &Tensor::from([3f32, 4.])).to_vec::<f32>()?, [1., 1.]);
//! assert_eq!(grad(det)(&a).to_vec::<f32>()?, [3., -1., -1., 2.]);
//! # }
//! # Ok::<(), einloom::Error>(())
//! ```
//!
//! Without the cargo feature `linalg`, evaluating a factorisation or a solve is an error.

mod factors;
mod measures;
mod systems;

pub use einloom_graph::Triangle;
use einloom_graph::{Factorization, Op};
pub use factors::{cholesky, cholesky_upper, eig, eigh, eigvals, eigvalsh, lu, qr, qr_full, svd, svd_full, svdvals};
pub use measures::{MatrixNorm, det, matrix_norm, matrix_rank, matrix_rank_with, slogdet, vector_norm};
pub use systems::{
    cholesky_solve, inv, lstsq, matrix_power, pinv, pinv_with, solve, solve_triangular, solve_unit_triangular,
};

use crate::error::{OrMisuse, require};
use crate::{Operand, Tensor, finfo};

#[track_caller]
fn factor<const COUNT: usize>(name: &str, factorization: Factorization, a: &Tensor) -> [Tensor; COUNT] {
    let results = Tensor::apply_many(Op::Factor(factorization), &[&a.inexact()]).or_misuse(name);
    std::array::from_fn(|position| results[position].clone())
}

/// The numbers of rows and columns.
#[track_caller]
fn extents(name: &str, a: &Tensor) -> (usize, usize) {
    require!(name, a.rank() >= 2, "{} does not end in matrices", a.ty());
    (a.size(-2), a.size(-1))
}

/// The number of rows and of columns alike.
#[track_caller]
fn order(name: &str, a: &Tensor) -> usize {
    let (rows, columns) = extents(name, a);
    require!(name, rows == columns, "{} does not end in square matrices", a.ty());
    rows
}

/// The share of the largest singular value that rounding alone could account for. A 16-bit epsilon times an extent
/// would soon pass one, and discard every value.
#[track_caller]
fn default_tolerance(name: &str, a: &Tensor) -> f64 {
    let (rows, columns) = extents(name, a);
    let (dtype, eps) = (a.inexact().dtype(), |dtype| finfo(dtype).expect("the dtype is inexact").eps);
    (rows.max(columns) as f64 * eps(dtype.accumulator())).max(eps(dtype))
}

/// A tolerance for each matrix.
#[track_caller]
fn tolerances(name: &str, a: &Tensor, tolerance: impl Operand) -> Tensor {
    extents(name, a);
    let (batch, dtype) = (a.shape()[..a.rank() - 2].into(), a.inexact().dtype().real());
    Tensor::zeros([], dtype).maximum(tolerance).cast(dtype).stretch(name, &batch).detach()
}
