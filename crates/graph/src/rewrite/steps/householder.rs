//! QR factorisations by Householder's reflectors, with the signs that LAPACK gives them.

use super::matrix::in_steps;
use crate::Comparison::{Eq, Ge, Gt, Le, Lt};
use crate::Direction::{Backward, Forward};
use crate::expression::Expr;
use crate::{Basis, Binary, Unary};

/// `r` with the reflectors' vectors below it, and their scales.
pub(super) fn reflectors(a: Expr<'_>) -> [Expr<'_>; 2] {
    let (m, n) = a.extents();
    in_steps((m.min(n), Forward), [], [a, a.filled([m.min(n)], 0.0)], |k, [], [a, scales]| {
        let column = a.at(1, k);
        // In units of its largest element, no square overflows. With only zeros below the diagonal, it needs no reflector.
        let below = column.lies(0, Gt, k).select(column.size(), 0.0).fold(Binary::Max, &[0]);
        let (is_plain, unit) = (below.is(Eq, 0.0), below.binary(Binary::Max, column.at(0, k).size()));
        let shares = column.lies(0, Ge, k).select(column / unit.in_each(column), 0.0);
        let (head, length) = (column.at(0, k) / unit, (shares * shares).sum(&[0]).unary(Unary::Sqrt));
        // The reciprocal of a zero shows its sign too.
        let image = (1.0 / head).is(Ge, 0.0).select(-length, length);
        let scale = ((image - head) / image).unless(is_plain, 0.0);

        let packed =
            (shares / (head - image).in_each(column)).unless(column.lies(0, Eq, k), (image * unit).in_each(column));
        let packed = packed.unless(column.lies(0, Lt, k) | is_plain.in_each(column), column);
        let new = reflected(a, packed, scale, k).unless(a.lies(1, Eq, k), packed.along(0, a));
        [new.unless(a.lies(1, Lt, k), a), scales.unless(scales.lies(0, Eq, k), scale.in_each(scales))]
    })
}

pub(super) fn qr(a: Expr<'_>, basis: Basis) -> [Expr<'_>; 2] {
    let ((m, n), [packed, scales]) = (a.extents(), reflectors(a));
    let width = if basis == Basis::Full { m } else { m.min(n) };
    let [q] = in_steps((m.min(n), Backward), [packed, scales], [a.identity([m, width])], |k, [packed, scales], [q]| {
        [reflected(q, packed.at(1, k), scales.at(0, k), k).unless(q.lies(1, Lt, k), q)]
    });
    [q, packed.slice(0, 0, width).part(Le)]
}

/// `(1 - scale v vᵀ) target`, where `v` is a one in row `k`, and what `packed` has below that.
fn reflected<'e>(target: Expr<'e>, packed: Expr<'e>, scale: Expr<'e>, k: Expr<'e>) -> Expr<'e> {
    let (vector, is_above) = (packed.unless(packed.lies(0, Eq, k), 1.0).along(0, target), target.lies(0, Lt, k));
    let projections = (vector * target).unless(is_above, 0.0).sum(&[0]);
    let amounts = (scale.in_each(projections) * projections).along(1, target);
    (target - vector * amounts).unless(is_above | scale.is(Eq, 0.0).in_each(target), target)
}
