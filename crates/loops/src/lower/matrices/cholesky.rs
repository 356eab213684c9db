//! Cholesky's factorisation, a column at a time. What is above the diagonal reaches nothing that is kept.

use einloom_core::Scalar;
use einloom_graph::{Binary, Comparison, Unary};

use super::steps::Steps;
use super::{less_product, positions};
use crate::ArrayId;
use crate::lower::Lowering;

impl Lowering {
    pub(super) fn cholesky(&mut self, operand: ArrayId, result: ArrayId) {
        let ([n, _], dtype) = (self.batch_and_matrix(operand).1, self.working_dtype(operand));
        let (mut steps, mut a) = Steps::start(self, operand, result);
        for k in &Vec::from_iter(positions(0..n)) {
            let root = steps.define([], |point, []| {
                let pivot = point.at(&a, [k, k]);
                point.unary(Unary::Sqrt, pivot)
            });
            let column = steps.define([n], |point, [i]| {
                let (root, element) = (point.at(&root, []), point.at(&a, [i, k]));
                let quotient = point.binary(Binary::Div, element, root);
                point.around(i, k, [root, root, quotient])
            });
            a = steps.define([n, n], |point, [i, j]| {
                let (element, left, above) = (point.at(&a, [i, j]), point.at(&column, [i]), point.at(&column, [j]));
                let reduced = less_product(point, [element, left, above]);
                point.around(j, k, [element, left, reduced])
            });
        }
        // Whatever is not finite in the lower triangle ends up on the diagonal.
        let has_failed = steps.define([], |point, []| {
            let faults = positions(0..n).flat_map(|k| {
                let root = point.at(&a, [&k, &k]);
                [point.fails(Comparison::Gt, root, 0.0), point.fails(Comparison::Lt, root, f64::INFINITY)]
            });
            let faults = faults.collect();
            point.fold(Binary::Or, faults)
        });
        let factor = steps.define([n, n], |point, [i, j]| {
            let [zero, nan] = [0.0, f64::NAN].map(|number| point.constant(Scalar::from_f64(dtype, number)));
            let (has_failed, element) = (point.at(&has_failed, []), point.at(&a, [i, j]));
            let lower = point.select(has_failed, nan, element);
            point.around(i, j, [zero, lower, lower])
        });
        steps.give(factor, result);
        steps.finish();
    }
}
