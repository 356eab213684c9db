//! Products, factorisations and Fourier transforms.

use einloom::fft::{self, FftOptions, Norm};
use einloom::linalg::{self, MatrixNorm, Triangle};
use einloom::{DType, Over, Shape, Tensor};

use super::elementwise::Operand;
use super::types::alike;
use super::{indices, ops};
use crate::dtype::inexact;
use crate::parameter::{Real, Several, choices};

choices! {
    MatrixNorm {
        "fro" => MatrixNorm::Frobenius,
        "nuc" => MatrixNorm::Nuclear,
        "2" => MatrixNorm::Spectral,
        "-2" => MatrixNorm::MinSingularValue,
        "1" => MatrixNorm::MaxColumnSum,
        "-1" => MatrixNorm::MinColumnSum,
        "inf" => MatrixNorm::MaxRowSum,
        "-inf" => MatrixNorm::MinRowSum,
    }
    Norm {
        "backward" => Norm::Backward,
        "ortho" => Norm::Ortho,
        "forward" => Norm::Forward,
    }
}

ops! {
    [matmul = Tensor::matmul, outer = Tensor::outer] as f (x1: Tensor, x2: Tensor) => f(&x1, &x2);
    [vecdot = Tensor::vecdot, cross = Tensor::cross] as f (x1: Tensor, x2: Tensor, axis: isize) => f(&x1, &x2, axis);
    tensordot(x1: Tensor, x2: Tensor, axes: usize) => x1.tensordot(&x2, axes);
    tensordot_axes(x1: Tensor, x2: Tensor, axes: Vec<(isize, isize)>) => x1.tensordot_axes(&x2, &axes);
    einsum(spec: String, operands: Vec<Operand>) => einloom::einsum(&spec, &alike(&operands)?);
    diagonal(x: Tensor, offset: isize) => x.diagonal(offset);

    [
        cholesky = linalg::cholesky, cholesky_upper = linalg::cholesky_upper, qr = linalg::qr, qr_full = linalg::qr_full,
        svd = linalg::svd, svd_full = linalg::svd_full, svdvals = linalg::svdvals, eig = linalg::eig,
        eigvals = linalg::eigvals, eigh = linalg::eigh, eigvalsh = linalg::eigvalsh, inv = linalg::inv,
        det = linalg::det, slogdet = linalg::slogdet,
    ] as f (x: Tensor) => f(&inexact(&x));
    [solve = linalg::solve, cholesky_solve = linalg::cholesky_solve] as f (x1: Tensor, x2: Tensor) => {
        f(&inexact(&x1), &inexact(&x2))
    };
    lu(x: Tensor) => {
        let (rows, l, u) = linalg::lu(&inexact(&x));
        (indices(rows), l, u)
    };
    solve_triangular(x1: Tensor, x2: Tensor, upper: bool, unit_diagonal: bool) => {
        let solve = if unit_diagonal { linalg::solve_unit_triangular } else { linalg::solve_triangular };
        solve(&inexact(&x1), &inexact(&x2), if upper { Triangle::Upper } else { Triangle::Lower })
    };
    pinv(x: Tensor, rtol: Option<Real>) => {
        let x = inexact(&x);
        rtol.map_or_else(|| linalg::pinv(&x), |rtol| linalg::pinv_with(&x, rtol.0))
    };
    matrix_rank(x: Tensor, rtol: Option<Real>) => {
        let x = inexact(&x);
        indices(rtol.map_or_else(|| linalg::matrix_rank(&x), |rtol| linalg::matrix_rank_with(&x, rtol.0)))
    };
    matrix_power(x: Tensor, n: isize) => linalg::matrix_power(&if n < 0 { inexact(&x) } else { x }, n);
    matrix_norm(x: Tensor, ord: MatrixNorm) => linalg::matrix_norm(&inexact(&x), ord);

    [fft = fft::fft, ifft = fft::ifft, irfft = fft::irfft, hfft = fft::hfft]
    as f (x: Tensor, n: Option<Shape>, axis: Option<Several<isize>>, norm: Norm) => {
        f(&inexact(&x), options(n, axis, norm))
    };
    [rfft = fft::rfft, ihfft = fft::ihfft]
    as f (x: Real, n: Option<Shape>, axis: Option<Several<isize>>, norm: Norm) => {
        f(&inexact(&x.0), options(n, axis, norm))
    };
    [fftfreq = fft::fftfreq, rfftfreq = fft::rfftfreq] as f (n: usize, d: f64, dtype: DType) => f(n, d, dtype);
    [fftshift = fft::fftshift, ifftshift = fft::ifftshift] as f (x: Tensor, axes: Over) => f(&x, axes);
}

fn options(lengths: Option<Shape>, axes: Option<Several<isize>>, norm: Norm) -> FftOptions {
    let options = axes.map_or(FftOptions::new(..), |axes| FftOptions::new(&axes.0[..])).norm(norm);
    lengths.into_iter().fold(options, FftOptions::lengths)
}
