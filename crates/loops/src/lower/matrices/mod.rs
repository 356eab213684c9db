//! Factorisations and triangular solves of small real matrices. The batch is the independent loops, so each lane has a
//! matrix of its own. Pivots, failures and precision are those of the routines that take the larger ones.

mod cholesky;
mod householder;
mod lu;
mod steps;
mod substitution;

use std::ops::Range;

use einloom_core::{ArrayType, DType};
use einloom_graph::{Binary, Factorization, Op};

use super::Lowering;
use crate::{ArrayId, Composer, Index, NodeId};

/// The most rows and columns of a matrix whose factorisation is written out. Past that, a routine's blocked products outweigh what calling it costs.
pub const SMALL_EXTENT: usize = 16;
/// A batch of this many matrices fills a register better than the rows of one do.
const WIDE_BATCH: usize = 8;

impl Lowering {
    /// Whether [`small_matrices`](Self::small_matrices) takes this op.
    pub(super) fn has_small_matrices(&self, op: &Op, operands: &[ArrayId]) -> bool {
        use Factorization::{Cholesky, Lu, Qr, Reflectors};
        matches!(op, Op::Factor(Lu | Cholesky | Qr(_) | Reflectors) | Op::TriangularSolve { .. })
            && self.ty(operands[0]).dtype.is_float()
            && self.batch_and_matrix(operands[0]).1.iter().all(|extent| (1..=SMALL_EXTENT).contains(extent))
    }

    pub(super) fn small_matrices(&mut self, op: &Op, operands: &[ArrayId], results: &[ArrayId]) {
        match *op {
            Op::Factor(Factorization::Lu) => self.lu(operands[0], [results[0], results[1], results[2]]),
            Op::Factor(Factorization::Cholesky) => self.cholesky(operands[0], results[0]),
            Op::Factor(Factorization::Qr(_)) => self.qr(operands[0], [results[0], results[1]]),
            Op::Factor(Factorization::Reflectors) => self.reflectors(operands[0], [results[0], results[1]]),
            Op::TriangularSolve { triangle, unit_diagonal } => {
                self.substitute([operands[0], operands[1]], triangle, unit_diagonal, results[0])
            }
            _ => unreachable!("{} is left to a routine at every size", op.name()),
        }
    }

    fn batch_and_matrix(&self, array: ArrayId) -> (&[usize], [usize; 2]) {
        let (batch, &matrix) = self.ty(array).shape.split_last_chunk().expect("the array ends in matrices");
        (batch, matrix)
    }

    /// The dtype in which the arithmetic on an operand is done.
    fn working_dtype(&self, operand: ArrayId) -> DType {
        if self.ty(operand).dtype == DType::F64 { DType::F64 } else { self.routine.processor.at_most(DType::F64) }
    }

    /// A temporary on the way to `result`. The axes of a wide batch, which come first in its type, lie innermost.
    fn across_batch(&mut self, ty: ArrayType, batch_rank: usize, result: ArrayId) -> ArrayId {
        let is_wide = ty.shape[..batch_rank].iter().product::<usize>() >= WIDE_BATCH;
        let (array, name) = (self.temporary(ty), self.routine.arrays[result].lineage.0.clone());
        let declaration = &mut self.routine.arrays[array];
        (declaration.pinned, declaration.lineage.0) = (true, name);
        declaration.order.rotate_left(if is_wide { batch_rank } else { 0 });
        array
    }
}

/// Some rows or columns.
fn positions(range: Range<usize>) -> impl DoubleEndedIterator<Item = Index> {
    range.map(|position| Index::from(position as i64))
}

/// `x - y * z`.
fn less_product(composer: &mut Composer, [x, y, z]: [NodeId; 3]) -> NodeId {
    let product = composer.binary(Binary::Mul, y, z);
    composer.binary(Binary::Sub, x, product)
}
