//! Calls of what the compiler cannot see into. A routine's lines lie along the last axis, so others are moved there and back.

use einloom_core::{ArrayType, DType};
use einloom_graph::{Op, routines};

use super::Lowering;
use crate::{ArrayId, Statement};

impl Lowering {
    pub(super) fn call(&mut self, op: Op, operands: &[ArrayId], results: &[ArrayId]) {
        self.expose(&[operands, results].concat());
        self.routine.statements.push(Statement::Opaque { op, operands: operands.to_vec(), results: results.to_vec() });
    }

    /// The results of a sort or a Fourier transform.
    pub(super) fn call_on_lines(&mut self, op: &Op, operands: &[ArrayId]) -> Vec<ArrayId> {
        let rank = self.ty(operands[0]).shape.rank();
        routines::passes(op, rank).into_iter().fold(operands.to_vec(), |arrays, (axis, pass)| {
            let lines = Vec::from_iter(arrays.into_iter().map(|array| self.rotated(array, axis, 1)));
            let types = pass.result_types(&Vec::from_iter(lines.iter().map(|&array| self.ty(array))));
            let results = Vec::from_iter(types.expect("a pass is well typed").into_iter().map(|ty| self.temporary(ty)));
            self.call(pass, &lines, &results);
            results.into_iter().map(|array| self.rotated(array, axis, rank - 1 - axis)).collect()
        })
    }

    /// `source`, with `count` axes from `first` on moved to the end. No assignment takes complex numbers, so the
    /// elements move as words.
    fn rotated(&mut self, source: ArrayId, first: usize, count: usize) -> ArrayId {
        let ArrayType { dtype, shape } = self.ty(source).clone();
        if count == 0 || first + count == shape.rank() {
            return source;
        }
        let word = match dtype.size() {
            1 => DType::U8,
            2 => DType::U16,
            4 => DType::U32,
            _ => DType::U64,
        };
        let [outer, moved, passed] =
            [0..first, first..first + count, first + count..shape.rank()].map(|axes| shape[axes].iter().product());
        let [before, after] = [[moved, passed], [passed, moved]].map(|[rows, columns]| {
            self.temporary(ArrayType::new(word, [outer, rows, columns, dtype.size() / word.size()]))
        });
        let mut extents = shape.to_vec();
        extents[first..].rotate_left(count);
        let target = self.temporary(ArrayType::new(dtype, extents));

        self.copy_to(source, before);
        self.transpose(before, &[0, 2, 1, 3], after);
        self.copy_to(after, target);
        target
    }
}
