//! Determinants, ranks and norms.

use einloom_graph::Factorization;

use super::{default_tolerance, extents, factor, order, svdvals, tolerances};
use crate::{Operand, Over, Tensor};

/// The determinant. Its first derivative holds at singular matrices too.
#[track_caller]
pub fn det(a: &Tensor) -> Tensor {
    let [determinant] = factor("det", Factorization::Determinant, a);
    determinant
}

/// The determinant's sign and the logarithm of its magnitude, which holds where [`det`] overflows. A complex sign has a
/// magnitude of one, and a singular matrix gives `(0, -inf)`.
#[track_caller]
pub fn slogdet(a: &Tensor) -> (Tensor, Tensor) {
    let order = order("slogdet", a);
    let (a, dtype) = a.widened();
    let [packed, swaps, _] = factor("slogdet", Factorization::Lu, &a);
    let pivots = packed.diagonal(0);
    let signs = swaps.eq(Tensor::arange(order, swaps.dtype())).select(pivots.sign(), -pivots.sign());
    // Adding zero leaves no negative one.
    ((signs.prod(-1) + signs.literal(0.0)).cast(dtype), pivots.abs().log().sum(-1).cast(dtype.real()))
}

/// The rank, with the tolerance of [`pinv`](super::pinv). A matrix with a NaN or an infinity has none, which is an
/// error of the kind [`Misuse`](crate::ErrorKind::Misuse) where the result is computed.
#[track_caller]
pub fn matrix_rank(a: &Tensor) -> Tensor {
    matrix_rank_with(a, default_tolerance("matrix_rank", a))
}

/// How many singular values exceed `tolerance` times the largest. The tolerance broadcasts to the batch.
#[track_caller]
pub fn matrix_rank_with(a: &Tensor, tolerance: impl Operand) -> Tensor {
    let (tolerance, values) = (tolerances("matrix_rank", a, tolerance), svdvals(a));
    let rank = values.gt((largest(&values, -1) * tolerance).unsqueeze(-1)).count_nonzero(-1);
    let strays = (!a.is_finite()).count_nonzero([-2, -1]);
    // An exported program has no errors, and gives -1.
    strays.within("matrix_rank: the number of NaNs and infinities in a matrix", 0..=0).gt(0).select(-1, rank)
}

/// A measure of a matrix's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The Euclidean length of all the elements: NumPy's `"fro"`.
    Frobenius,
    /// The sum of the singular values: NumPy's `"nuc"`.
    Nuclear,
    /// The largest singular value: NumPy's `2`.
    Spectral,
    /// The smallest singular value: NumPy's `-2`.
    MinSingularValue,
    /// The largest sum of a column's magnitudes: NumPy's `1`.
    MaxColumnSum,
    /// The smallest sum of a column's magnitudes: NumPy's `-1`.
    MinColumnSum,
    /// The largest sum of a row's magnitudes: NumPy's `inf`.
    MaxRowSum,
    /// The smallest sum of a row's magnitudes: NumPy's `-inf`.
    MinRowSum,
}

/// The size of each matrix.
#[track_caller]
pub fn matrix_norm(a: &Tensor, norm: MatrixNorm) -> Tensor {
    extents("matrix_norm", a);
    match norm {
        MatrixNorm::Frobenius => a.norm([-2, -1]),
        MatrixNorm::Nuclear => svdvals(a).sum(-1),
        MatrixNorm::Spectral => largest(&svdvals(a), -1),
        MatrixNorm::MinSingularValue => svdvals(a).min(-1),
        MatrixNorm::MaxColumnSum => largest(&vector_norm(a, 1.0, -2), -1),
        MatrixNorm::MinColumnSum => vector_norm(a, 1.0, -2).min(-1),
        MatrixNorm::MaxRowSum => largest(&vector_norm(a, 1.0, -1), -1),
        MatrixNorm::MinRowSum => vector_norm(a, 1.0, -1).min(-1),
    }
}

/// `(Σ |x|^p)^(1/p)` along some axes. An infinite `p` gives the largest or the smallest magnitude, and zero counts the
/// elements that are not zero. For a `p` of one or more, the gradient at zero is zero.
#[track_caller]
pub fn vector_norm(x: &Tensor, p: f64, axes: impl Into<Over>) -> Tensor {
    let (x, dtype) = x.widened();
    let magnitudes = x.abs();
    let norm = match p {
        0.0 => x.count_nonzero(axes),
        1.0 => magnitudes.sum(axes),
        2.0 => x.norm(axes),
        f64::INFINITY => largest(&magnitudes, axes),
        f64::NEG_INFINITY => magnitudes.min(axes),
        _ => {
            let sum = magnitudes.pow(p).sum(axes);
            let is_zero = sum.eq(0.0);
            is_zero.select(0_f64.powf(1.0 / p), is_zero.select(1.0, &sum).pow(1.0 / p))
        }
    };
    norm.cast(dtype.real())
}

/// The greatest of some magnitudes, which is zero if there are none.
#[track_caller]
fn largest(magnitudes: &Tensor, axes: impl Into<Over>) -> Tensor {
    if magnitudes.numel() == 0 { magnitudes.sum(axes) } else { magnitudes.max(axes) }
}
