//! Factorisations.

use einloom_graph::{Basis, Factorization};

use super::{factor, order};
use crate::Tensor;

/// The lower triangular `l` with `a = l lᴴ`, for the Hermitian part of `a`. Unless that is positive definite, the
/// triangle is NaN.
#[track_caller]
pub fn cholesky(a: &Tensor) -> Tensor {
    let [l] = factor("cholesky", Factorization::Cholesky, &hermitian_part("cholesky", a));
    l
}

/// The upper triangular `u` with `a = uᴴ u`: the adjoint of [`cholesky`].
#[track_caller]
pub fn cholesky_upper(a: &Tensor) -> Tensor {
    cholesky(a).adjoint()
}

/// `(rows, l, u)`, where row `i` of `l u` is row `rows[i]` of `a`, by partial pivoting. `l` is lower triangular with a
/// diagonal of ones, and `u` is upper triangular. `a` may be singular, and need not be square.
#[track_caller]
pub fn lu(a: &Tensor) -> (Tensor, Tensor, Tensor) {
    let [packed, swaps, rows] = factor("lu", Factorization::Lu, a);
    let steps = swaps.size(-1);
    let l = packed.narrow(-1, 0, steps).tril(-1) + Tensor::eye_offset(a.size(-2), steps, 0, packed.dtype());
    (rows, l, packed.narrow(-2, 0, steps).triu(0))
}

/// `(q, r)` with `a = q r`. `q` has as many orthonormal columns as the lesser extent of `a`, and `r` is upper triangular.
#[track_caller]
pub fn qr(a: &Tensor) -> (Tensor, Tensor) {
    factor("qr", Factorization::Qr(Basis::Thin), a).into()
}

/// As [`qr`], with a square `q`. It has no derivative if `a` has more rows than columns.
#[track_caller]
pub fn qr_full(a: &Tensor) -> (Tensor, Tensor) {
    factor("qr_full", Factorization::Qr(Basis::Full), a).into()
}

/// The eigenvalues of the Hermitian part of `a`, ascending, and orthonormal eigenvectors in the matching columns.
#[track_caller]
pub fn eigh(a: &Tensor) -> (Tensor, Tensor) {
    factor("eigh", Factorization::Eigh { vectors: true }, &hermitian_part("eigh", a)).into()
}

/// The eigenvalues of [`eigh`], for less work.
#[track_caller]
pub fn eigvalsh(a: &Tensor) -> Tensor {
    let [values] = factor("eigvalsh", Factorization::Eigh { vectors: false }, &hermitian_part("eigvalsh", a));
    values
}

/// The eigenvalues of any square matrix, in no set order, and eigenvectors of length one in the matching columns. Both
/// are always complex.
#[track_caller]
pub fn eig(a: &Tensor) -> (Tensor, Tensor) {
    factor("eig", Factorization::Eig { vectors: true }, &a.widened().0).into()
}

/// The eigenvalues of [`eig`], for less work.
#[track_caller]
pub fn eigvals(a: &Tensor) -> Tensor {
    let [values] = factor("eigvals", Factorization::Eig { vectors: false }, &a.widened().0);
    values
}

/// `(u, s, vh)` with `a = u diag(s) vh`. The singular values descend. Each has a column of `u` and a row of `vh`, as
/// with NumPy's `full_matrices=False`.
#[track_caller]
pub fn svd(a: &Tensor) -> (Tensor, Tensor, Tensor) {
    let [s, u, vh] = factor("svd", Factorization::Svd(Some(Basis::Thin)), a);
    (u, s, vh)
}

/// As [`svd`], with `u` and `vh` square. It has no derivative unless `a` is square too.
#[track_caller]
pub fn svd_full(a: &Tensor) -> (Tensor, Tensor, Tensor) {
    let [s, u, vh] = factor("svd_full", Factorization::Svd(Some(Basis::Full)), a);
    (u, s, vh)
}

/// The singular values of [`svd`], for less work.
#[track_caller]
pub fn svdvals(a: &Tensor) -> Tensor {
    let [s] = factor("svdvals", Factorization::Svd(None), a);
    s
}

/// Reading both triangles makes gradients Hermitian. The halved difference cannot overflow, as a sum could, and leaves a
/// Hermitian matrix exactly as it is.
#[track_caller]
fn hermitian_part(name: &str, a: &Tensor) -> Tensor {
    order(name, a);
    let a = a.inexact();
    &a + (a.adjoint() - &a) * a.literal(0.5)
}
