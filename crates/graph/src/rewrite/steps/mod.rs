//! Factorisations and solves of real matrices, as loops whose every step works on whole rows or on the whole matrix. That
//! takes several times a routine's arithmetic, but suits a GPU. Each is written for one matrix, and then batched.

mod elimination;
mod householder;
mod matrix;
mod rotations;

use std::borrow::Cow;

use einloom_core::{ArrayType, DType};

use super::driver::expand;
use super::scan_to_while;
use crate::batching::batch;
use crate::expression::{Emitter, Expr};
use crate::regions::{region, stacked};
use crate::{Basis, Comparison, Factorization, Op, Program};

/// Replaces those that have such a loop, but for the direct methods on matrices with at most `small` rows and columns.
pub fn factorise_in_steps(program: &Program, small: usize) -> Cow<'_, Program> {
    use Factorization::{Cholesky, Determinant, Eigh, Lu, PseudoInverse, Qr, Reflectors, Svd};
    let is_direct = |op: &Op| matches!(op, Op::Factor(Cholesky | Lu | Qr(_) | Reflectors) | Op::TriangularSolve { .. });
    let concerns =
        |op: &Op| is_direct(op) || matches!(op, Op::Factor(Determinant | Eigh { .. } | Svd(_) | PseudoInverse));
    let expanded = expand(program, &concerns, &|program, instruction, operands| {
        let ty = operands[0].ty();
        let (outer, extents) = ty.shape.split_last_chunk::<2>()?;
        let is_small = is_direct(&instruction.op) && extents.iter().all(|&extent| extent <= small);
        let wanted = instruction.results.iter().map(|&result| program.ty(result));
        if operands.iter().any(|operand| operand.shape().contains(&0)) {
            return Some(wanted.map(|ty| of_nothing(operands[0].emitter, ty, outer.len())).collect());
        } else if is_small || !ty.dtype.is_float() {
            return None;
        }
        let (count, working) = (outer.iter().product(), if ty.dtype == DType::F64 { ty.dtype } else { DType::F32 });
        let types = Vec::from_iter(operands.iter().map(|x| ArrayType::new(working, &x.shape()[outer.len()..])));
        let one = region(&types, |_, operands| results(&instruction.op, operands));
        let all = operands.iter().zip(&types).map(|(x, ty)| x.convert(working).reshape(stacked(count, &ty.shape)));
        let found = operands[0].emitter.inline(&batch(&one, count, &vec![true; types.len()]).0, &Vec::from_iter(all));
        Some(found.into_iter().zip(wanted).map(|(x, ty)| x.convert(ty.dtype).reshape(ty.shape.clone())).collect())
    });
    match expanded {
        Cow::Owned(program) => Cow::Owned(scan_to_while(&program).into_owned()),
        unchanged => unchanged,
    }
}

/// A result for empty matrices: a determinant of one, rows in their order, or an identity.
fn of_nothing<'e>(emitter: &'e Emitter, ty: &ArrayType, batch_rank: usize) -> Expr<'e> {
    match ty.shape.rank() - batch_rank {
        0 => emitter.full(ty, 1.0),
        1 => emitter.indices(&ty.shape, batch_rank).convert(ty.dtype),
        _ => emitter.full(ty, 1.0).part(Comparison::Eq),
    }
}

/// Those of an op on one matrix, and perhaps more after them.
fn results<'e>(op: &Op, operands: &[Expr<'e>]) -> Vec<Expr<'e>> {
    let a = operands[0];
    match *op {
        Op::Factor(Factorization::Cholesky) => vec![elimination::cholesky(a)],
        Op::Factor(Factorization::Lu) => elimination::lu(a).into(),
        Op::Factor(Factorization::Determinant) => vec![elimination::determinant(a)],
        Op::Factor(Factorization::Reflectors) => householder::reflectors(a).into(),
        Op::Factor(Factorization::Qr(basis)) => householder::qr(a, basis).into(),
        Op::Factor(Factorization::Eigh { .. }) => rotations::eigh(a).into(),
        Op::Factor(Factorization::Svd(basis)) => rotations::svd(a, basis.unwrap_or(Basis::Thin)).into(),
        Op::Factor(Factorization::PseudoInverse) => vec![rotations::pseudo_inverse(a, operands[1])],
        Op::TriangularSolve { triangle, unit_diagonal } => {
            vec![elimination::substitute([a, operands[1]], triangle, unit_diagonal)]
        }
        _ => unreachable!("{} has no such loop", op.name()),
    }
}
