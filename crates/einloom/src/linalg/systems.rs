//! Linear systems and inverses.

use einloom_core::{DType, Shape};
use einloom_graph::{Factorization, Op, Triangle};

use super::{default_tolerance, extents, factor, order, tolerances};
use crate::error::{CallerLine, misuse, require};
use crate::{Integer, Operand, Tensor, result_type};

/// The `x` with `a x = b`. `b` is a vector if its rank is one, and otherwise holds matrices; the batches broadcast.
#[track_caller]
pub fn solve(a: &Tensor, b: &Tensor) -> Tensor {
    order("solve", a);
    System::new("solve", a, b).solved(|a, b| {
        let [packed, _, rows] = factor("solve", Factorization::Lu, a);
        let rows = rows.broadcast_to(&b.shape()[..b.rank() - 1]).unsqueeze(-1);
        let forward = substitute(&packed, &b.take_along_axis(&rows.clamped(), -2), Triangle::Lower, true);
        substitute(&packed, &forward, Triangle::Upper, false)
    })
}

/// As [`solve`], for one triangle of `a`. The other is not read.
#[track_caller]
pub fn solve_triangular(a: &Tensor, b: &Tensor, triangle: Triangle) -> Tensor {
    order("solve_triangular", a);
    System::new("solve_triangular", a, b).solved(|a, b| substitute(a, b, triangle, false))
}

/// As [`solve_triangular`], with ones in place of the diagonal.
#[track_caller]
pub fn solve_unit_triangular(a: &Tensor, b: &Tensor, triangle: Triangle) -> Tensor {
    order("solve_unit_triangular", a);
    System::new("solve_unit_triangular", a, b).solved(|a, b| substitute(a, b, triangle, true))
}

/// As [`solve`], given the lower triangle that [`cholesky`](super::cholesky) made of the matrix.
#[track_caller]
pub fn cholesky_solve(l: &Tensor, b: &Tensor) -> Tensor {
    order("cholesky_solve", l);
    System::new("cholesky_solve", l, b)
        .solved(|l, b| substitute(&l.adjoint(), &substitute(l, b, Triangle::Lower, false), Triangle::Upper, false))
}

/// The shortest `x` that brings `a x` closest to `b`, for `a` of any shape and rank. `b` is as for [`solve`], and the
/// rank is judged as by [`pinv`].
#[track_caller]
pub fn lstsq(a: &Tensor, b: &Tensor) -> Tensor {
    System::new("lstsq", a, b).solved(|a, b| pinv(a).matmul(b))
}

/// The inverse. [`solve`] is quicker and more accurate than multiplying by it.
#[track_caller]
pub fn inv(a: &Tensor) -> Tensor {
    solve(a, &Tensor::eye(order("inv", a), a.dtype()))
}

/// The Moore-Penrose inverse, with a tolerance of the greater extent times the dtype's epsilon. For 16-bit floats, it
/// is that of `f32`, but at least their own epsilon.
#[track_caller]
pub fn pinv(a: &Tensor) -> Tensor {
    pinv_with(a, default_tolerance("pinv", a))
}

/// The Moore-Penrose inverse, in which singular values up to `tolerance` times the largest count as zero. The tolerance
/// broadcasts to the batch.
#[track_caller]
pub fn pinv_with(a: &Tensor, tolerance: impl Operand) -> Tensor {
    a.inexact().apply("pinv", Op::Factor(Factorization::PseudoInverse), &[&tolerances("pinv", a, tolerance)])
}

/// The product of `exponent` copies of `a`, or for a negative exponent, of its inverse.
#[track_caller]
pub fn matrix_power(a: &Tensor, exponent: impl Integer) -> Tensor {
    let (_line, exponent) = (CallerLine::hold(), exponent.to_wide());
    let identity = Tensor::eye(order("matrix_power", a), a.dtype()).broadcast_to(a.shape());
    let Some(digits) = exponent.unsigned_abs().checked_ilog2() else { return identity };
    let base = if exponent < 0 { inv(a) } else { a.clone() };
    (0..digits).rev().fold(base.clone(), |power, digit| {
        let square = power.matmul(&power);
        if exponent.unsigned_abs() >> digit & 1 == 1 { square.matmul(&base) } else { square }
    })
}

/// Matrices and right-hand sides of one dtype. Only the latter are broadcast, so that no matrix is factorised twice.
struct System {
    a: Tensor,
    b: Tensor,
    is_vector: bool,
}

impl System {
    #[track_caller]
    fn new(name: &str, a: &Tensor, b: &Tensor) -> System {
        let (rows, is_vector) = (extents(name, a).0, b.rank() == 1);
        let cannot = format_args!("cannot solve {} for {}", a.shape(), b.shape());
        let columns = if is_vector { b.unsqueeze(-1) } else { b.clone() };
        require!(name, b.rank() > 0 && columns.size(-2) == rows, "{cannot}: both must have {rows} rows");
        let (batch, matrix) = columns.shape().split_at(columns.rank() - 2);
        let Ok(batch) = Shape::from(batch).broadcast(&a.shape()[..a.rank() - 2].into()) else {
            misuse(name, format_args!("{cannot}: their batch axes do not broadcast"));
        };
        let dtype = result_type([a.dtype(), b.dtype()]).filter(|dtype| dtype.real().is_float()).unwrap_or(DType::F32);
        System { a: a.cast(dtype), b: columns.cast(dtype).stretch(name, &[&batch, matrix].concat().into()), is_vector }
    }

    #[track_caller]
    fn solved(self, method: impl FnOnce(&Tensor, &Tensor) -> Tensor) -> Tensor {
        let _line = CallerLine::hold();
        let x = method(&self.a, &self.b);
        if self.is_vector { x.squeeze(-1) } else { x }
    }
}

fn substitute(a: &Tensor, b: &Tensor, triangle: Triangle, unit_diagonal: bool) -> Tensor {
    let a = a.broadcast_to([&b.shape()[..b.rank() - 1], &[a.size(-1)]].concat());
    a.apply("solve", Op::TriangularSolve { triangle, unit_diagonal }, &[b])
}
