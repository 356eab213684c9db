//! The derivatives of factorisations and triangular solves.
//!
//! The phase of a complex eigenvector or singular vector is free, so its tangent is right only for functions that do not
//! depend on that phase.

use super::Rule;
use crate::Comparison::{Eq, Ge, Gt, Le, Lt};
use crate::Triangle::{Lower, Upper};
use crate::expression::{Expr, Operand, Tangent, plus};
use crate::{Basis, Factorization, Op, Triangle};

/// The tangents of `y = factorization(a)`.
pub(super) fn tangents<'e>(
    factorization: Factorization,
    a: Expr<'e>,
    da: Tangent<'e>,
    y: &[Expr<'e>],
) -> Rule<Vec<Tangent<'e>>> {
    use Factorization::*;

    let Some(da) = da.filter(|_| !a.shape().contains(&0)) else { return Ok(vec![None; y.len()]) };
    let (m, n) = a.extents();
    // The values' tangents need the vectors.
    let complete = |with_vectors| if y.len() > 1 { y.to_vec() } else { a.factor(with_vectors) };
    let tangents = match factorization {
        Cholesky => vec![cholesky(y[0], da.hermitian())],
        Lu => vec![lu(y[0].unit_lower(), y[0].part(Le), da.take_rows(y[2]))],
        Qr(Basis::Full) if m > n => return Err("the extra columns of a full `q` are not unique; take the thin one"),
        Qr(_) => qr(y[0], y[1], da).into(),
        Reflectors => reflectors(a, y[0], da).into(),
        PivotedReflectors | Hessenberg | Schur | EigBothSides => {
            return Err("this factorisation has no derivative rule");
        }
        Eigh { .. } => {
            let y = complete(Eigh { vectors: true });
            let turned = y[1].adjoint().dot(da.hermitian()).dot(y[1]);
            vec![turned.diagonal().real(), y[1].dot(turned * inverse_gaps(y[0].in_every_row(turned)))]
        }
        Eig { .. } => {
            let y = complete(Eig { vectors: true });
            eig(y[0], y[1], da.convert(y[0].dtype())).into()
        }
        Svd(Some(Basis::Full)) if m != n => {
            return Err("the extra vectors of a full SVD are not unique; take the thin one");
        }
        Svd(_) => {
            let y = complete(Svd(Some(Basis::Thin)));
            svd(y[0], y[1], y[2].adjoint(), da).into()
        }
        Determinant => vec![trace_of_product(a.factor(Adjugate)[0], da)],
        Adjugate => {
            let d_determinant = trace_of_product(y[0], da).repeat_along(&a.shape(), &[a.row_axis(), a.row_axis() + 1]);
            vec![a.solve(d_determinant.part(Eq) - da.dot(y[0]))]
        }
        PseudoInverse if m >= n => vec![pseudo_inverse(a, y[0], da)],
        PseudoInverse => vec![pseudo_inverse(a.transposed(), y[0].transposed(), da.transposed()).transposed()],
    };
    Ok((0..y.len()).map(|position| tangents.get(position).copied()).collect())
}

/// The tangent of the `x` with `a x = b`.
pub(super) fn solve_tangent<'e>(
    triangle: Triangle,
    unit_diagonal: bool,
    a: Expr<'e>,
    [da, db]: [Tangent<'e>; 2],
    x: Expr<'e>,
) -> Tangent<'e> {
    let read = match (triangle, unit_diagonal) {
        (Lower, false) => Ge,
        (Lower, true) => Gt,
        (Upper, false) => Le,
        (Upper, true) => Lt,
    };
    let residual = plus(db, da.map(|da| -da.part(read).dot(x)))?;
    Some(a.apply(Op::TriangularSolve { triangle, unit_diagonal }, &[residual]))
}

/// The cotangent of `b`, where `a x = b`.
pub(super) fn transpose_solve<'e>(triangle: Triangle, unit_diagonal: bool, a: Expr<'e>, dx: Expr<'e>) -> Expr<'e> {
    let triangle = if triangle == Lower { Upper } else { Lower };
    a.transposed().apply(Op::TriangularSolve { triangle, unit_diagonal }, &[dx])
}

fn cholesky<'e>(l: Expr<'e>, da: Expr<'e>) -> Expr<'e> {
    let whitened = l.under(Lower, da).over(l.adjoint());
    l.dot(whitened.part(Gt) + 0.5 * whitened.part(Eq))
}

/// The packed tangents of the triangles of `a = l u`, which come padded to the shape of `a`.
fn lu<'e>(l: Expr<'e>, u: Expr<'e>, da: Expr<'e>) -> Expr<'e> {
    let (m, n) = da.extents();
    let k = m.min(n);
    let corner = |x: Expr<'e>| x.split_rows(k).0.split_columns(k).0;
    let (l1, u1) = (corner(l), corner(u));
    // The corner's tangent does not depend on its last pivot, which may thus be zero.
    let is_last = u1.index(u1.row_axis()).is(Eq, (k - 1) as f64) & u1.mask(Eq);
    let reduced = l1.under(Lower, corner(da));
    let below = reduced.over(u1.unless(is_last, 1.0)).part(Gt);
    let (dl, du) = (l1.dot(below), (reduced - below.dot(u1)).part(Le));
    if m > n {
        (dl + du).above((da.split_rows(k).1 - l.split_rows(k).1.dot(du)).over(u1))
    } else if m < n {
        (dl + du).beside(l1.under(Lower, da.split_columns(k).1 - dl.dot(u.split_columns(k).1)))
    } else {
        dl + du
    }
}

fn qr<'e>(q: Expr<'e>, r: Expr<'e>, da: Expr<'e>) -> [Expr<'e>; 2] {
    let k = q.extents().1;
    let scaled = da.split_columns(k).0.over(r.split_columns(k).0);
    let turned = q.adjoint().dot(scaled);
    // This is `qᴴ dq`. It is skew, and leaves `dr` upper triangular with a real diagonal.
    let half = turned.part(Gt) + 0.5 * turned.part(Eq);
    let spin = half - half.adjoint();
    [scaled + q.dot(spin - turned), (q.adjoint().dot(da) - spin.dot(r)).part(Le)]
}

/// The reflectors are the lower triangle of an LU factorisation of `1 - q`, whose pivots are their scales.
fn reflectors<'e>(a: Expr<'e>, packed: Expr<'e>, da: Expr<'e>) -> [Expr<'e>; 2] {
    let &[q, r] = &a.factor(Factorization::Qr(Basis::Thin))[..] else { unreachable!("QR has two results") };
    let ((m, n), k, [dq, dr]) = (a.extents(), q.extents().1, qr(q, r, da));
    let grow = |x: Expr<'e>, rows: usize, columns: usize| {
        let (axis, zero) = (x.row_axis(), x.scalar(0.0));
        x.pad(axis, 0, rows as isize, zero).pad(axis + 1, 0, columns as isize, zero)
    };
    let v = packed.split_columns(k).0.unit_lower();
    let u = v.split_rows(k).0.under(Lower, (1.0.like(q).part(Eq) - q).split_rows(k).0);
    let both = lu(v, grow(u, m - k, 0), -dq);
    [grow(both.part(Gt), 0, n - k) + grow(dr, m - k, 0), both.diagonal()]
}

fn eig<'e>(values: Expr<'e>, v: Expr<'e>, da: Expr<'e>) -> [Expr<'e>; 2] {
    let turned = v.solve(da.dot(v));
    let dv = v.dot(turned * inverse_gaps(values.in_every_row(v)));
    // The vectors keep their length.
    [turned.diagonal(), dv - v * (v.conj() * dv).sum(&[v.row_axis()]).in_every_row(v)]
}

fn svd<'e>(values: Expr<'e>, u: Expr<'e>, v: Expr<'e>, da: Expr<'e>) -> [Expr<'e>; 3] {
    let turned = u.adjoint().dot(da).dot(v);
    let s = values.in_every_row(turned);
    let sums = s + s.transposed();
    let shared = (turned + turned.adjoint()) * (0.5 * inverse_gaps(s));
    let opposed = (turned - turned.adjoint()) * (0.5 / sums.unless(sums.is(Eq, 0.0) & s.mask(Eq), 1.0));
    // A long vector also leaves the span of its fellows.
    let tangent = |vectors: Expr<'e>, within: Expr<'e>, image: &dyn Fn() -> Expr<'e>| {
        let (length, count) = vectors.extents();
        let inside = vectors.dot(within);
        if length == count { inside } else { inside + image() / values.in_every_row(vectors) }
    };
    let du = tangent(u, shared + opposed, &|| da.dot(v) - u.dot(turned));
    let dv = tangent(v, shared - opposed, &|| da.adjoint().dot(u) - v.dot(turned.adjoint()));
    [turned.diagonal().real(), du, dv.adjoint()]
}

/// Golub and Pereyra's formula, which holds while the rank stays the same. No product is larger than the tall `a`.
fn pseudo_inverse<'e>(a: Expr<'e>, p: Expr<'e>, da: Expr<'e>) -> Expr<'e> {
    let from_range = p.dot(p.adjoint()).dot(da.adjoint());
    let from_kernel = da.adjoint().dot(p.adjoint()).dot(p);
    from_range + from_kernel - (p.dot(da) + from_range.dot(a)).dot(p) - p.dot(a).dot(from_kernel)
}

/// `1 / (x[j] - x[i])` off the diagonal and zero on it, from a matrix with `x` in every row.
fn inverse_gaps(x: Expr<'_>) -> Expr<'_> {
    let on_diagonal = x.mask(Eq);
    (1.0 / (x - x.transposed()).unless(on_diagonal, 1.0)).unless(on_diagonal, 0.0)
}

fn trace_of_product<'e>(x: Expr<'e>, y: Expr<'e>) -> Expr<'e> {
    (x.transposed() * y).sum(&[x.row_axis(), x.row_axis() + 1])
}
