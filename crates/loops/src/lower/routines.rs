//! Calls of what the compiler cannot see into. A routine's lines lie along the last axis, so others are moved there and back.

use einloom_core::Shape;
use einloom_graph::{Op, Region};

use super::Lowering;
use crate::{ArrayId, Statement};

impl Lowering {
    pub(super) fn call(&mut self, op: Op, operands: &[ArrayId], results: &[ArrayId]) {
        self.expose(&[operands, results].concat());
        self.routine.statements.push(Statement::Opaque { op, operands: operands.to_vec(), results: results.to_vec() });
    }

    /// The results of a sort by any comparator.
    pub(super) fn call_sort(&mut self, operands: &[ArrayId], axis: usize, less: &Region) -> Vec<ArrayId> {
        let last = self.ty(operands[0]).shape.rank() - 1;
        let lines = Vec::from_iter(operands.iter().map(|&array| self.swapped(array, axis, last)));
        let results = Vec::from_iter(lines.iter().map(|&array| self.temporary(self.ty(array).clone())));
        self.call(Op::Sort { axis: last, less: less.clone() }, &lines, &results);
        results.into_iter().map(|array| self.swapped(array, axis, last)).collect()
    }

    fn swapped(&mut self, source: ArrayId, one: usize, other: usize) -> ArrayId {
        if one == other {
            return source;
        }
        let (ty, mut order) = (self.ty(source).clone(), Vec::from_iter(0..=other));
        order.swap(one, other);
        let target = self.temporary(ty.with_shape(Shape::from_iter(order.iter().map(|&axis| ty.shape[axis]))));
        self.transpose(source, &order, target);
        target
    }
}
