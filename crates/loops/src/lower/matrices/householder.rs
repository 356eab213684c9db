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
        let is_plain = steps.define([], |point, []| {
            let faults =
                Vec::from_iter(column_from(point, rows.start).into_iter().map(|x| point.fails(Comparison::Eq, x, 0.0)));
            let none = point.constant(Scalar::new(false));
            let any = point.fold(Binary::Or, [vec![none], faults].concat());
            point.unary(Unary::Not, any)
        });
        let image = steps.define([], |point, []| {
            let (elements, is_plain) = (column_from(point, column), point.at(&is_plain, []));
            let (length, head) = (length(point, &elements), elements[0]);
            // The reciprocal of a zero shows its sign.
            let one = Scalar::one(point.dtype(head));
            let one = point.constant(one);
            let inverse = point.binary(Binary::Div, one, head);
            let either = point.binary(Binary::Min, head, inverse);
            let (is_negative, negated) = (point.fails(Comparison::Ge, either, 0.0), point.unary(Unary::Neg, length));
            let image = point.select(is_negative, length, negated);
            point.select(is_plain, head, image)
        });
        // What a column that needs no reflector divides is left as it is.
        let unless_plain = |point: &mut Point, x: NodeId, divisor: NodeId| {
            let (is_plain, quotient) = (point.at(&is_plain, []), point.binary(Binary::Div, x, divisor));
            point.select(is_plain, x, quotient)
        };
        scales = steps.define([m.min(n)], |point, [step]| {
            let (known, image, head) = (point.at(&scales, [step]), point.at(&image, []), point.at(&a, [k, k]));
            let change = point.binary(Binary::Sub, image, head);
            let scale = unless_plain(point, change, image);
            point.around(step, k, [known, scale, known])
        });
        let vectors = steps.define([m, n], |point, [i, j]| {
            let (element, image, head) = (point.at(&a, [i, j]), point.at(&image, []), point.at(&a, [k, k]));
            let (own, divisor) = (point.at(&a, [i, k]), point.binary(Binary::Sub, head, image));
            let below = unless_plain(point, own, divisor);
            let column = point.around(i, k, [element, image, below]);
            point.around(j, k, [element, column, element])
        });
        let reflector = Reflector { vectors: &vectors, scales: &scales, k, rows: rows.clone() };
        a = reflector.apply(steps, &vectors, [m, n], k);
    }
    (a, scales)
}

/// The Euclidean length, where no square overflows or underflows.
fn length(point: &mut Point, elements: &[NodeId]) -> NodeId {
    let sizes = elements.iter().map(|&x| point.unary(Unary::Abs, x)).collect();
    let largest = point.fold(Binary::Max, sizes);
    let squares = elements.iter().map(|&x| {
        let share = point.binary(Binary::Div, x, largest);
        point.binary(Binary::Mul, share, share)
    });
    let squares = squares.collect();
    let sum = point.fold(Binary::Add, squares);
    let root = point.unary(Unary::Sqrt, sum);
    point.binary(Binary::Mul, root, largest)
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
