//! Eigenvalues and singular values by Jacobi's rotations. A step turns each row of the upper half with one of the lower
//! half, and then all but the first move on a seat, as in a tournament, so that each two meet once in a sweep.

use einloom_core::{DType, Scalar};

use super::householder::qr;
use super::matrix::in_steps;
use crate::Comparison::{Gt, Lt};
use crate::expression::Expr;
use crate::regions::{region, types};
use crate::{Basis, Binary, Direction, Op, Unary};

/// Ten are usual.
const MAX_SWEEPS: f64 = 64.0;

/// The eigenvalues and the eigenvectors of the symmetric matrix with this lower triangle.
pub(super) fn eigh(a: Expr<'_>) -> [Expr<'_>; 2] {
    let (a, unit, is_finite) = normalised(a.hermitian());
    let (diagonal, vectors, has_settled) = diagonalised(a, Sides::Both);
    let values = diagonal.diagonal();
    let order = values.order();
    [values.at(0, order) * unit.in_each(values), vectors.at(0, order).transposed()]
        .map(|x| or_nan(x, is_finite & has_settled))
}

/// The values, the left vectors, and the right ones as rows.
pub(super) fn svd(a: Expr<'_>, basis: Basis) -> [Expr<'_>; 3] {
    let (m, n) = a.extents();
    if m < n {
        let [values, left, right] = svd(a.transposed(), basis);
        return [values, right.transposed(), left.transposed()];
    }
    let (a, unit, is_finite) = normalised(a);
    let [q, r] = qr(a, basis);
    let (rows, turned, has_settled) = diagonalised(r.slice(0, 0, n), Sides::Left);
    let lengths = (rows * rows).sum(&[1]).unary(Unary::Sqrt);
    let order = (-lengths).order();
    // The rows are orthogonal, and this finds directions for those that have no length.
    let [right, signs] = qr(rows.at(0, order).transposed(), Basis::Thin);
    let right = right.unless(signs.diagonal().is(Lt, 0.0).along(1, right), -right).transposed();
    let left = q.slice(1, 0, n).dot(turned.at(0, order).transposed()).beside(q.split_columns(n).1);
    [lengths.at(0, order) * unit.in_each(lengths), left, right].map(|x| or_nan(x, is_finite & has_settled))
}

pub(super) fn pseudo_inverse<'e>(a: Expr<'e>, tolerance: Expr<'e>) -> Expr<'e> {
    let [values, left, right] = svd(a, Basis::Thin);
    let counts = values.is(Gt, (values.fold(Binary::Max, &[0]) * tolerance).in_each(values));
    right.transposed().dot(counts.select(1.0 / values, 0.0).along(0, left.transposed()) * left.transposed())
}

/// A matrix in units of a power of two near its largest element, that unit, and whether it is finite. If not, it is zeros.
fn normalised(a: Expr<'_>) -> (Expr<'_>, Expr<'_>, Expr<'_>) {
    let (largest, is_wide) = (a.size().fold(Binary::Max, &[0, 1]), a.dtype() == DType::F64);
    let (word, least) = if is_wide { (DType::U64, f64::MIN_POSITIVE) } else { (DType::U32, f32::MIN_POSITIVE.into()) };
    let [bits, exponent] = [largest, a.scalar(f64::INFINITY)].map(|x| x.apply(Op::Bitcast(word), &[]));
    let power = (bits & exponent).apply(Op::Bitcast(a.dtype()), &[]);
    let (unit, is_finite) = (power.binary(Binary::Max, least), largest.is_finite());
    (is_finite.in_each(a).select(a / unit.in_each(a), 0.0), unit, is_finite)
}

fn or_nan<'e>(x: Expr<'e>, is_good: Expr<'e>) -> Expr<'e> {
    is_good.in_each(x).select(x, f64::NAN)
}

/// Where the rotations apply.
#[derive(Clone, Copy, PartialEq)]
enum Sides {
    /// To the rows, until they are orthogonal.
    Left,
    /// To the rows and the columns of a symmetric matrix, until it is diagonal.
    Both,
}

/// A square matrix after its rotations, their product, and whether they came to an end.
fn diagonalised(a: Expr<'_>, sides: Sides) -> (Expr<'_>, Expr<'_>, Expr<'_>) {
    let (emitter, n) = (a.emitter, a.shape()[0]);
    let seats = n.next_multiple_of(2);
    let padded = [0, 1].into_iter().fold(a, |a, axis| a.pad(axis, 0, (seats - n) as isize, a.scalar(0.0)));
    let start = [padded, a.identity([seats; 2]), emitter.scalar(Scalar::new(true)), emitter.scalar(Scalar::new(0))];
    let condition = region(&types(&start), |_, carries| vec![carries[2] & carries[3].is(Lt, MAX_SWEEPS)]);
    let body = region(&types(&start), |_, carries| {
        let start = [carries[0], carries[1], carries[2].filled([seats / 2], 0.0)];
        let [a, turned, coupled] =
            in_steps((seats - 1, Direction::Forward), [], start, |_, [], [a, turned, coupled]| {
                let pairs = Pairs::of(a, sides);
                let turn = pairs.turn();
                let a = if sides == Sides::Both { rotated(rotated(a, 0, turn), 1, turn) } else { rotated(a, 0, turn) };
                [a, rotated(turned, 0, turn), coupled | pairs.between.size().is(Gt, pairs.noise)]
            });
        vec![a, turned, coupled.fold(Binary::Or, &[0]), carries[3] + 1.0]
    });
    let last = emitter.apply_many(Op::While { condition, body }, &start);
    let [a, turned] = [last[0], last[1]].map(|x| x.slice(0, 0, n).slice(1, 0, n));
    (a, turned, last[2].unary(Unary::Not))
}

/// For each two rows that meet, the symmetric 2 × 2 matrix that their rotation makes diagonal.
struct Pairs<'e> {
    first: Expr<'e>,
    between: Expr<'e>,
    last: Expr<'e>,
    /// What rounding may leave of the element between.
    noise: Expr<'e>,
}

impl<'e> Pairs<'e> {
    fn of(a: Expr<'e>, sides: Sides) -> Pairs<'e> {
        let half = a.shape()[0] / 2;
        let epsilon = if a.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        if sides == Sides::Both {
            let [first, above, below, last] =
                [[0, 0], [0, half], [half, 0], [half, half]].map(|at| a.diagonal_from(at, half));
            let scale = (first.size().unary(Unary::Sqrt) * last.size().unary(Unary::Sqrt)).binary(Binary::Max, epsilon);
            return Pairs { first, between: (above + below) * 0.5, last, noise: scale * (4.0 * epsilon) };
        }
        let [upper, lower] = [0, half].map(|start| a.slice(0, start, start + half));
        let [first, between, last] = [upper * upper, upper * lower, lower * lower].map(|products| products.sum(&[1]));
        // A row that is far below the others' rounding has no direction to speak of.
        let lengths = [first, last].map(|square| square.unary(Unary::Sqrt).binary(Binary::Max, epsilon));
        Pairs { first, between, last, noise: lengths[0] * lengths[1] * (epsilon * (8.0 * half as f64).sqrt()) }
    }

    /// The sine of each rotation, and the tangent of half its angle. Unlike a cosine, that keeps small ones orthogonal.
    fn turn(&self) -> [Expr<'e>; 2] {
        let ratio = (self.last - self.first) / (self.between + self.between);
        let root = (ratio * ratio + 1.0).unary(Unary::Sqrt);
        let tangent = 1.0 / ratio.is(Lt, 0.0).select(ratio - root, ratio + root);
        let tangent = self.between.size().is(Gt, self.noise / 16.0).select(tangent, 0.0);
        let secant = (tangent * tangent + 1.0).unary(Unary::Sqrt);
        [tangent / secant, tangent / (secant + 1.0)]
    }
}

/// A matrix with its rows, or its columns, rotated and then moved on a seat.
fn rotated<'e>(a: Expr<'e>, axis: usize, turn: [Expr<'e>; 2]) -> Expr<'e> {
    let half = a.shape()[axis] / 2;
    let [x, y] = [0, half].map(|start| a.slice(axis, start, start + half));
    let [sine, halfway] = turn.map(|each| each.along(axis, x));
    let (x, y) = (x - sine * (y + halfway * x), y + sine * (x - halfway * y));
    if half == 1 {
        return x.join(axis, &[y]);
    }
    let moved =
        [y.slice(axis, 0, 1), x.slice(axis, 1, half - 1), y.slice(axis, 1, half), x.slice(axis, half - 1, half)];
    x.slice(axis, 0, 1).join(axis, &moved)
}
