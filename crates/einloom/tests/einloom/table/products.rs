//! Products, diagonals and norms.

use einloom::linalg::MatrixNorm::*;
use einloom::linalg::{matrix_norm, matrix_power, vector_norm};

use super::row;

const POWERS: [f64; 8] = [0.0, 1.0, 2.0, 3.0, 0.5, -1.0, f64::INFINITY, f64::NEG_INFINITY];

table![
    row("matmul", |[a, b, v]| (a.matmul(b), a.matmul(v), v.matmul(b))),
    row("complex matmul", |[a, b]| a.adjoint().matmul(b)),
    row("tensordot", |[a, b]| [0, 1, 2].map(|count| a.tensordot(b, count))),
    row("tensordot_axes", |[a, b]| a.tensordot_axes(b, &[(-1, 0), (0, 1)])),
    row("vecdot", |[a, b]| a.vecdot(b, -2)),
    row("cross", |[a, b]| a.cross(b, 0)),
    row("outer", |[a, b]| a.outer(b)),
    row("diagonal", |[a]| Vec::from_iter((-3..5).map(|offset| a.diagonal(offset)))),
    row("trace", |[a]| [-1, 0, 9].map(|offset| a.trace(offset))),
    row("matrix_power", |[a]| [0, 1, 6].map(|exponent| matrix_power(a, exponent))),
    row("vector_norm", |[z]| POWERS.map(|p| vector_norm(z, p, 1))),
    row("matrix_norm", |[a]| [Frobenius, MaxColumnSum, MinColumnSum, MaxRowSum, MinRowSum]
        .map(|norm| matrix_norm(a, norm))),
];
