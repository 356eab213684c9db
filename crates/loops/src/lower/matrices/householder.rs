//! QR factorisations by Householder's reflectors, a column at a time, with the signs that LAPACK gives them.

use std::ops::Range;

use einloom_core::Scalar;
use einloom_graph::{Binary, Comparison, Unary};

use super::steps::{Point, Steps, Table};
use super::{less_product, positions};
use crate::lower::Lowering;
use crate::{ArrayId, Index, NodeId};

impl Lowering {
    pub(super) fn reflectors(&mut self, operand: ArrayId, [packed, scales]: [ArrayId; 2]) {
        let extents = self.batch_and_matrix(operand).1;
        let (mut steps, a) = Steps::start(self, operand, packed);
        let (a, found) = triangularise(&mut steps, a, extents);
        steps.give(a, packed);
        steps.give(found, scales);
        steps.finish();
    }

    pub(super) fn qr(&mut self, operand: ArrayId, [q, r]: [ArrayId; 2]) {
        let ([m, n], [width, _]) = (self.batch_and_matrix(operand).1, self.batch_and_matrix(r).1);
        let dtype = self.working_dtype(operand);
        let (mut steps, a) = Steps::start(self, operand, q);
        let (a, scales) = triangularise(&mut steps, a, [m, n]);
        let mut basis = steps.define([m, width], |point, [i, j]| {
            let [zero, one] = [Scalar::zero, Scalar::one].map(|number| point.constant(number(dtype)));
            point.around(i, j, [zero, one, zero])
        });
        for column in (0..m.min(n)).rev() {
            let k = &Index::from(column as i64);
            let reflector = Reflector { vectors: &a, scales: &scales, k, rows: column + 1..m };
            basis = reflector.apply(&mut steps, &basis, [m, width], &(k.clone() - 1));
        }
        let triangle = steps.define([width, n], |point, [i, j]| {
            let (element, zero) = (point.at(&a, [i, j]), point.constant(Scalar::zero(dtype)));
            point.around(i, j, [element, element, zero])
        });
        steps.give(basis, q);
        steps.give(triangle, r);
        steps.finish();
    }
}

/// `r` with the reflectors' vectors below it, and their scales.
fn triangularise(steps: &mut Steps, mut a: Table<2>, [m, n]: [usize; 2]) -> (Table<2>, Table<1>) {
    let mut scales = steps.define([m.min(n)], |point, [k]| point.at(&a, [k, k]));
    for (column, k) in positions(0..m.min(n)).enumerate() {
        let (k, rows) = (&k, column + 1..m);
        let column_from = |point: &mut Point, first| Vec::from_iter(positions(first..m).map(|i| point.at(&a, [&i, k])));
        // In units of its largest element, no square of the column overflows, and a subnormal one keeps its digits.
        // The unit is zero if the column is *plain*: it has only zeros below the diagonal, and needs no reflector.
        let unit = steps.define([], |point, []| {
            let sizes = Vec::from_iter(column_from(point, column).into_iter().map(|x| point.unary(Unary::Abs, x)));
            let zero = Scalar::zero(point.dtype(sizes[0]));
            let zero = point.constant(zero);
            let below = point.fold(Binary::Max, [&[zero], &sizes[1..]].concat());
            let (is_plain, largest) =
                (point.compare(Comparison::Eq, below, zero), point.binary(Binary::Max, sizes[0], below));
            point.select(is_plain, zero, largest)
        });
        let share = |point: &mut Point, i: &Index| {
            let (element, unit) = (point.at(&a, [i, k]), point.at(&unit, []));
            point.binary(Binary::Div, element, unit)
        };
        let image = steps.define([], |point, []| {
            let shares = Vec::from_iter(positions(column..m).map(|i| share(point, &i)));
            against_the_first(point, &shares)
        });
        let unless_plain = |point: &mut Point, usual: NodeId, plain: NodeId| {
            let unit = point.at(&unit, []);
            let is_usual = point.fails(Comparison::Eq, unit, 0.0);
            point.select(is_usual, usual, plain)
        };
        scales = steps.define([m.min(n)], |point, [step]| {
            let (known, image, head) = (point.at(&scales, [step]), point.at(&image, []), share(point, k));
            let (change, zero) = (point.binary(Binary::Sub, image, head), Scalar::zero(point.dtype(head)));
            let (scale, zero) = (point.binary(Binary::Div, change, image), point.constant(zero));
            let scale = unless_plain(point, scale, zero);
            point.around(step, k, [known, scale, known])
        });
        let vectors = steps.define([m, n], |point, [i, j]| {
            let (element, image, unit) = (point.at(&a, [i, j]), point.at(&image, []), point.at(&unit, []));
            let (own, head) = (share(point, i), share(point, k));
            let (diagonal, divisor) = (point.binary(Binary::Mul, image, unit), point.binary(Binary::Sub, head, image));
            let below = point.binary(Binary::Div, own, divisor);
            let reflected = point.around(i, k, [element, diagonal, below]);
            let column = unless_plain(point, reflected, element);
            point.around(j, k, [element, column, element])
        });
        let reflector = Reflector { vectors: &vectors, scales: &scales, k, rows: rows.clone() };
        a = reflector.apply(steps, &vectors, [m, n], k);
    }
    (a, scales)
}

/// The Euclidean length of some elements, with the sign that the first has not.
fn against_the_first(point: &mut Point, elements: &[NodeId]) -> NodeId {
    let squares = elements.iter().map(|&x| point.binary(Binary::Mul, x, x)).collect();
    let sum = point.fold(Binary::Add, squares);
    let (length, one) = (point.unary(Unary::Sqrt, sum), Scalar::one(point.dtype(sum)));
    // The reciprocal of a zero shows its sign too.
    let one = point.constant(one);
    let inverse = point.binary(Binary::Div, one, elements[0]);
    let (is_negative, negated) = (point.fails(Comparison::Ge, inverse, 0.0), point.unary(Unary::Neg, length));
    point.select(is_negative, length, negated)
}

/// `1 - scale v vᵀ`, where `v` is a one in row `k`, and column `k` of some vectors in the `rows` below.
struct Reflector<'a> {
    vectors: &'a Table<2>,
    scales: &'a Table<1>,
    k: &'a Index,
    rows: Range<usize>,
}

impl Reflector<'_> {
    /// `target` with this applied to its columns after the one at `last_kept`.
    fn apply(&self, steps: &mut Steps, target: &Table<2>, [m, n]: [usize; 2], last_kept: &Index) -> Table<2> {
        let Reflector { vectors, scales, k, .. } = *self;
        let amounts = steps.define([n], |point, [j]| {
            let projection = positions(self.rows.clone()).fold(point.at(target, [k, j]), |sum, i| {
                let (part, element) = (point.at(vectors, [&i, k]), point.at(target, [&i, j]));
                let product = point.binary(Binary::Mul, part, element);
                point.binary(Binary::Add, sum, product)
            });
            let scale = point.at(scales, [k]);
            point.binary(Binary::Mul, scale, projection)
        });
        steps.define([m, n], |point, [i, j]| {
            let (old, part, amount) = (point.at(target, [i, j]), point.at(vectors, [i, k]), point.at(&amounts, [j]));
            let (top, below) = (point.binary(Binary::Sub, old, amount), less_product(point, [old, part, amount]));
            let new = point.around(i, k, [old, top, below]);
            point.around(j, last_kept, [old, old, new])
        })
    }
}
