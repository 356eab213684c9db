//! Factorisations of one matrix at a time, in double precision, on top of `faer`.
//!
//! `faer` is slow to instantiate, so nothing here is generic on the outside, and nothing depends on the rest of einloom.
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

mod elimination;
mod householder;
mod matrix;
mod schur;
mod spectral;
mod triangular;

pub use matrix::Matrix;
use num_complex::Complex64;

/// Fills results from operands. Each result is laid out as a [`Matrix`]'s parts are, and indices are floats.
///
/// The caller chooses among a routine's variants by the number and the lengths of the results.
pub type Routine = fn(&[Matrix<'_>], &mut [&mut [f64]]) -> Result<(), Failure>;

/// The operand has no such factorisation, or the iteration for it did not converge.
#[derive(Clone, Copy, Debug)]
pub struct Failure;

macro_rules! routines {
    ($($(#[$doc:meta])* $module:ident::$name:ident,)*) => {$(
        $(#[$doc])*
        #[inline(never)]
        pub fn $name(operands: &[Matrix<'_>], results: &mut [&mut [f64]]) -> Result<(), Failure> {
            match operands[0].is_complex {
                true => $module::$name::<Complex64>(operands, results),
                false => $module::$name::<f64>(operands, results),
            }
        }
    )*};
}

routines! {
    /// The lower Cholesky factor, from the lower triangle. Where there is none, that triangle is NaN.
    triangular::cholesky,
    /// From `(a, b)`, the `x` with `a x = b`, reading the lower triangle of `a`.
    triangular::solve_lower,
    /// As [`solve_lower`], taking the diagonal as ones.
    triangular::solve_unit_lower,
    /// The packed triangles, the row that each step swapped in, and the final order of the rows.
    elimination::lu,
    /// The determinant.
    elimination::determinant,
    /// The transposed matrix of cofactors.
    elimination::adjugate,
    /// `q` and `r`, thin or full.
    householder::qr,
    /// `r` packed with the reflectors' vectors, and their scales.
    householder::reflectors,
    /// As [`reflectors`], taking the longest column that is left at each step, and then the order of the columns.
    householder::pivoted_reflectors,
    /// The Hessenberg form packed with the reflectors' vectors, and their scales.
    householder::hessenberg,
    /// The complex Schur form, and its basis.
    schur::schur,
    /// The ascending eigenvalues of the Hermitian matrix with this lower triangle, and perhaps the vectors.
    spectral::eigh,
    /// The complex eigenvalues, perhaps the right vectors, and perhaps the left ones.
    spectral::eig,
    /// The descending singular values, and perhaps `u` and `vᴴ`, thin or full.
    spectral::svd,
    /// From a matrix and a relative tolerance, the Moore-Penrose inverse.
    spectral::pseudo_inverse,
}
