//! Cholesky's factorisation, Gaussian elimination and substitution, a row or a column at a time.

use super::matrix::in_steps;
use crate::Comparison::{Eq, Ge, Gt, Lt, Ne};
use crate::Direction::{Backward, Forward};
use crate::expression::Expr;
use crate::{Binary, Triangle, Unary};

pub(super) fn cholesky(a: Expr<'_>) -> Expr<'_> {
    let (n, _) = a.extents();
    let [upper] = in_steps((n, Forward), [a], [a.filled([n, n], 0.0)], |k, [a], [upper]| {
        let column = a.at(1, k) - (upper * upper.at(1, k).along(0, upper)).sum(&[0]);
        let root = column.at(0, k).unary(Unary::Sqrt).in_each(column);
        let row = (column / root).unless(column.lies(0, Eq, k), root).unless(column.lies(0, Lt, k), 0.0);
        [upper.with(k, row)]
    });
    // Whatever is not finite in the lower triangle ends up on the diagonal.
    let roots = upper.diagonal();
    let has_succeeded = (roots.is(Gt, 0.0) & roots.is_finite()).fold(Binary::And, &[0]);
    has_succeeded.in_each(a).select(upper.transposed(), f64::NAN).part(Ge)
}

pub(super) fn lu(a: Expr<'_>) -> [Expr<'_>; 3] {
    let (m, n) = a.extents();
    let [swaps, rows] = [m.min(n), m].map(|count| a.emitter.indices(&[count].into(), 0));
    in_steps((m.min(n), Forward), [], [a, swaps, rows], |k, [], [a, swaps, rows]| {
        let column = a.at(1, k);
        let pivot = pivot_row(column, k);
        let (top, exchanged) = (a.at(0, pivot), a.unless(a.lies(0, Eq, pivot), a.at(0, k).along(1, a)));
        // A pivot of zero has only zeros below it, and is passed by.
        let divisor = top.at(0, k).unless(top.at(0, k).is(Eq, 0.0), 1.0);
        let below = column.unless(column.lies(0, Eq, pivot), column.at(0, k).in_each(column));
        let (multipliers, top) = ((below / divisor.in_each(below)).along(0, a), top.along(1, a));
        let reduced = (exchanged - multipliers * top).unless(a.lies(1, Eq, k), multipliers);
        let lower = reduced.unless(a.lies(1, Lt, k), exchanged);
        let moved = rows.unless(rows.lies(0, Eq, pivot), rows.at(0, k).in_each(rows));
        [
            lower.unless(a.lies(0, Eq, k), top).unless(a.lies(0, Lt, k), a),
            swaps.unless(swaps.lies(0, Eq, k), pivot.in_each(swaps)),
            moved.unless(rows.lies(0, Eq, k), rows.at(0, pivot).in_each(rows)),
        ]
    })
}

/// Of row `k` and those below, the first whose element is largest. No NaN is larger or smaller than anything.
fn pivot_row<'e>(column: Expr<'e>, k: Expr<'e>) -> Expr<'e> {
    let is_larger = column.lies(0, Gt, k) & column.size().is(Gt, column.at(0, k).size().in_each(column));
    let sizes = (is_larger | column.lies(0, Eq, k)).select(column.size().unless(column.is(Ne, column), 0.0), -1.0);
    let is_largest = sizes.is(Eq, sizes.fold(Binary::Max, &[0]).in_each(sizes));
    is_largest.select(column.index(0), column.shape()[0] as f64).fold(Binary::Min, &[0])
}

pub(super) fn determinant(a: Expr<'_>) -> Expr<'_> {
    let [packed, swaps, _] = lu(a);
    let pivots = packed.diagonal();
    let factors = pivots.unless(swaps.is(Ne, swaps.index(0)), -pivots);
    // A part of the product may be out of range where the whole is not, so it is only for those that cannot be.
    let logarithms = factors.size().unary(Unary::Log);
    let signs = factors.filled(factors.shape(), 1.0).unless(factors.is(Lt, 0.0), -1.0);
    let by_logarithms = signs.fold(Binary::Mul, &[0]) * logarithms.sum(&[0]).unary(Unary::Exp);
    let range = if a.dtype().size() == 8 { f64::MIN_POSITIVE.ln() } else { f32::MIN_POSITIVE.ln().into() };
    logarithms.size().sum(&[0]).is(Lt, -range).select(factors.fold(Binary::Mul, &[0]), by_logarithms)
}

pub(super) fn substitute([a, b]: [Expr<'_>; 2], triangle: Triangle, unit_diagonal: bool) -> Expr<'_> {
    let (direction, before) = if triangle == Triangle::Lower { (Forward, Lt) } else { (Backward, Gt) };
    let [x] = in_steps((a.shape()[0], direction), [a, b], [b.filled(b.shape(), 0.0)], |k, [a, b], [x]| {
        let row = a.at(0, k);
        let rest = b.at(0, k) - (row.lies(0, before, k).select(row, 0.0).along(0, x) * x).sum(&[0]);
        [x.with(k, if unit_diagonal { rest } else { rest / row.at(0, k).in_each(rest) })]
    });
    x
}
