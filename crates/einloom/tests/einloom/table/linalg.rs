//! Factorisations and solves. Vectors whose phases are free are compared through products that cancel them.

use einloom::linalg::MatrixNorm::{MinSingularValue, Nuclear, Spectral};
use einloom::linalg::Triangle::{Lower, Upper};
use einloom::linalg::*;
use einloom::primitive::{Factorization, Op, try_apply};
use einloom::{Tensor, Tree};

use super::row;

fn definite(a: &Tensor) -> Tensor {
    a.matmul(&a.adjoint()) + Tensor::eye(a.size(-1), a.dtype())
}

fn reflectors(a: &Tensor) -> Vec<Tensor> {
    try_apply(Op::Factor(Factorization::Reflectors), &[a]).unwrap()
}

fn phased((values, vectors): (Tensor, Tensor)) -> (Tensor, Tensor) {
    (values, &vectors * vectors.narrow(-2, 0, 1).conj())
}

fn ordered(x: &Tensor, values: &Tensor) -> Tensor {
    x.take(&(values.real() + values.imag()).argsort(0), -1)
}

fn ordered_eig(a: &Tensor) -> (Tensor, Tensor) {
    let (values, vectors) = phased(eig(a));
    (ordered(&values, &values), ordered(&vectors, &values))
}

fn phased_svd(a: &Tensor) -> (Tensor, Tensor, Tensor) {
    let (u, s, vh) = svd(a);
    (&u * vh.narrow(-1, 0, 1).t(), s, &vh * u.narrow(-2, 0, 1).t())
}

table![
    row("cholesky", |[a]| cholesky(&definite(a))),
    row("complex cholesky", |[a]| cholesky_upper(&definite(a))),
    row("lu", |[a]| lu(a)),
    row("tall and wide lu", |[a]| (lu(a), lu(&a.t()))),
    row("singular lu", |[a]| lu(a)).without_derivatives(),
    row("qr", |[a]| qr(a)),
    row("tall and wide qr", |[a]| (qr(a), qr(&a.t()))),
    row("qr_full", |[a]| qr_full(a)).without_derivatives(),
    row("reflectors", |[a]| reflectors(a)),
    row("tall and wide reflectors", |[a]| (reflectors(a), reflectors(&a.t()))),
    row("eigh", |[a]| phased(eigh(a))),
    row("complex eigh", |[a]| phased(eigh(a))),
    row("eigvalsh", |[a]| eigvalsh(a)),
    row("eig", |[a]| ordered_eig(a)),
    row("complex eig", |[a]| ordered_eig(a)),
    row("eigvals", |[a]| ordered(&eigvals(a), &eigvals(a))),
    row("svd", |[a]| phased_svd(a)),
    row("tall and wide svd", |[a]| (phased_svd(a), phased_svd(&a.t()))),
    row("svd_full", |[a]| svd_full(a).map(|factor| factor.abs())).without_derivatives(),
    row("svdvals", |[a]| svdvals(a)),
    row("solve", |[a, b]| solve(a, b)),
    row("solve for a vector", |[a, b]| solve(a, b)),
    row("solve integers", |[a, b]| solve(a, b)),
    row("solve_triangular", |[a, b]| {
        let triangles = [Lower, Upper];
        (triangles.map(|side| solve_triangular(a, b, side)), triangles.map(|side| solve_unit_triangular(a, b, side)))
    }),
    row("cholesky_solve", |[l, b]| cholesky_solve(l, b)),
    row("lstsq", |[a, b]| (lstsq(a, b), lstsq(&a.t(), &b.narrow(0, 0, 2).narrow(1, 0, 1).squeeze(1)))),
    row("inv", |[a]| (inv(a), matrix_power(a, -3))),
    row("inv in f32", |[a]| inv(a)),
    row("pinv", |[a]| (pinv(a), pinv(&a.t()))),
    row("pinv of low rank", |[a, b]| pinv_with(&a.matmul(b), 1e-9)),
    row("pinv of the identity", |[a]| pinv(a)),
    row("det", |[a]| det(a)),
    row("complex det", |[a]| det(a)),
    row("slogdet", |[a]| slogdet(a)),
    row("complex slogdet", |[a]| slogdet(a)),
    row("singular slogdet", |[a]| slogdet(a)).at_edges(),
    row("matrix_rank", |[a, tolerance]| (matrix_rank(a), matrix_rank_with(a, tolerance))),
    row("matrix_norm", |[a]| [Nuclear, Spectral, MinSingularValue].map(|norm| matrix_norm(a, norm))),
];
