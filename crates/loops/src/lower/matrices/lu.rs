//! Gaussian elimination with partial pivoting. Each lane has pivots of its own, so rows are exchanged by selects.

use einloom_core::Scalar;
use einloom_graph::{Binary, Comparison, Unary};

use super::steps::{Point, Steps, Table};
use super::{less_product, positions};
use crate::lower::Lowering;
use crate::{ArrayId, Composer, Index, NodeId};

impl Lowering {
    pub(super) fn lu(&mut self, operand: ArrayId, [packed, swapped, order]: [ArrayId; 3]) {
        let [m, n] = self.batch_and_matrix(operand).1;
        let (mut steps, mut a) = Steps::start(self, operand, packed);
        let mut swaps = steps.define([m.min(n)], |point, [step]| point.position(step.clone()));
        for (column, k) in positions(0..m.min(n)).enumerate() {
            let (k, below) = (&k, || positions(column + 1..m));
            swaps = steps.define([m.min(n)], |point, [step]| {
                let (known, pivot) = (point.at(&swaps, [step]), pivot_row(point, &a, k, below()));
                point.around(step, k, [known, pivot, known])
            });
            // If the pivot is in row `i`, then `x`, and otherwise `y`.
            let if_pivot = |point: &mut Point, i: &Index, x, y| {
                let (pivot, row) = (point.at(&swaps, [k]), point.position(i.clone()));
                if_equal(point, [pivot, row], x, y)
            };
            let exchanged = |point: &mut Point, i: &Index, j: &Index| {
                let (displaced, own) = (point.at(&a, [k, j]), point.at(&a, [i, j]));
                if_pivot(point, i, displaced, own)
            };

            let top = steps.define([n], |point, [j]| {
                below().fold(point.at(&a, [k, j]), |chosen, i| {
                    let candidate = point.at(&a, [&i, j]);
                    if_pivot(point, &i, candidate, chosen)
                })
            });
            let multipliers = steps.define([m], |point, [i]| {
                // A pivot of zero has only zeros below it, and is passed by.
                let pivot = point.at(&top, [k]);
                let [zero, one] = [Scalar::zero, Scalar::one].map(|number| number(point.dtype(pivot)));
                let (zero, one) = (point.constant(zero), point.constant(one));
                let (element, divisor) = (exchanged(point, i, k), if_equal(point, [pivot, zero], one, pivot));
                point.binary(Binary::Div, element, divisor)
            });
            a = steps.define([m, n], |point, [i, j]| {
                let (element, multiplier, above) =
                    (exchanged(point, i, j), point.at(&multipliers, [i]), point.at(&top, [j]));
                let reduced = less_product(point, [element, multiplier, above]);
                let (done, lower) = (point.at(&a, [i, j]), point.around(j, k, [element, multiplier, reduced]));
                point.around(i, k, [done, above, lower])
            });
        }
        steps.give(a, packed);
        steps.give(swaps, swapped);
        steps.finish();
        self.order_of_rows(swapped, m.min(n), order);
    }

    /// Follows each row back through the exchanges, to where it came from.
    fn order_of_rows(&mut self, swaps: ArrayId, count: usize, order: ArrayId) {
        self.map(order, |this, composer, indices| {
            let (row, batch) = indices.split_last().expect("there is an axis of rows");
            positions(0..count).rev().fold(composer.position(row.clone()), |row, step| {
                let own = composer.position(step.clone());
                let other = this.load(composer, swaps, &[batch, &[step]].concat());
                let otherwise = if_equal(composer, [row, other], own, row);
                if_equal(composer, [row, own], other, otherwise)
            })
        });
    }
}

/// Of row `k` and those below, the first whose element in column `k` is largest. No NaN is larger or smaller than anything.
fn pivot_row(point: &mut Point, a: &Table<2>, k: &Index, below: impl Iterator<Item = Index>) -> NodeId {
    let candidate = |point: &mut Point, i: &Index| {
        let element = point.at(a, [i, k]);
        (point.position(i.clone()), point.unary(Unary::Abs, element))
    };
    let best = below.fold(candidate(point, k), |(best, largest), i| {
        let (row, size) = candidate(point, &i);
        let is_larger = point.compare(Comparison::Gt, size, largest);
        (point.select(is_larger, row, best), point.select(is_larger, size, largest))
    });
    best.0
}

fn if_equal(composer: &mut Composer, [left, right]: [NodeId; 2], x: NodeId, y: NodeId) -> NodeId {
    let are_equal = composer.compare(Comparison::Eq, left, right);
    composer.select(are_equal, x, y)
}
