//! Factorisations and triangular solves: runs a routine on each matrix of a batch.

use einloom_core::{Array, ArrayType};
use einloom_linalg::{self as linalg, Matrix, Routine};

use super::precision::{cast, double};
use crate::interpreter::elements::{dense, dense_mut, zeros};
use crate::interpreter::{Allocated, views};
use crate::{EvalError, Factorization, Op, Triangle};

/// `faer` keeps blocks of matrices on the stack. A thread that has less than this left lends it another stack.
const STACK_NEEDED: usize = 1 << 20;
/// The size of that stack, of which only what is used takes memory.
const STACK_LENT: usize = 8 << 20;

pub(crate) fn linear_algebra(op: &Op, operands: &[Array], types: &[ArrayType]) -> Result<Vec<Array>, EvalError> {
    Ok(stacker::maybe_grow(STACK_NEEDED, STACK_LENT, || match *op {
        Op::Factor(factorization) => each_matrix(routine(factorization), operands, types),
        Op::TriangularSolve { triangle, unit_diagonal } => triangular_solve(triangle, unit_diagonal, operands, types),
        _ => unreachable!("{} is not linear algebra", op.name()),
    })?)
}

fn routine(factorization: Factorization) -> Routine {
    match factorization {
        Factorization::Cholesky => linalg::cholesky,
        Factorization::Lu => linalg::lu,
        Factorization::Qr(_) => linalg::qr,
        Factorization::Reflectors => linalg::reflectors,
        Factorization::PivotedReflectors => linalg::pivoted_reflectors,
        Factorization::Hessenberg => linalg::hessenberg,
        Factorization::Schur => linalg::schur,
        Factorization::Eigh { .. } => linalg::eigh,
        Factorization::Eig { .. } | Factorization::EigBothSides => linalg::eig,
        Factorization::Svd(_) => linalg::svd,
        Factorization::Determinant => linalg::determinant,
        Factorization::Adjugate => linalg::adjugate,
        Factorization::PseudoInverse => linalg::pseudo_inverse,
    }
}

fn triangular_solve(
    triangle: Triangle,
    unit_diagonal: bool,
    operands: &[Array],
    types: &[ArrayType],
) -> Allocated<Vec<Array>> {
    let rows = types[0].shape.rank() - 2;
    // Read from the far corner, an upper triangle is a lower one.
    let as_lower = |x: &Array, axes: &[usize]| views::reverse(x, if triangle == Triangle::Lower { &[] } else { axes });
    let routine = if unit_diagonal { linalg::solve_unit_lower } else { linalg::solve_lower };
    let system = [as_lower(&operands[0], &[rows, rows + 1]), as_lower(&operands[1], &[rows])];
    Ok(vec![as_lower(&each_matrix(routine, &system, types)?[0], &[rows])])
}

fn each_matrix(routine: Routine, operands: &[Array], types: &[ArrayType]) -> Allocated<Vec<Array>> {
    let mut results = all(types, |ty| zeros(&ty.with_dtype(double(ty.dtype))))?;
    if types.iter().any(|ty| !ty.shape.contains(&0)) {
        let batch_rank = operands[0].shape().rank() - 2;
        let count: usize = operands[0].shape()[..batch_rank].iter().product();
        let operands = all(operands, |x| cast(x, double(x.dtype())))?;
        let (inputs, mut outputs) = (all(&operands, dense::<f64>)?, all(&mut results, dense_mut::<f64>)?);
        let share = |len: usize, position: usize| len / count * position..len / count * (position + 1);
        for position in 0..count {
            let matrices = Vec::from_iter(operands.iter().zip(&inputs).map(|(x, parts)| {
                let [rows, columns] = x.shape()[batch_rank..].try_into().unwrap_or([1, 1]);
                Matrix {
                    rows,
                    columns,
                    is_complex: x.dtype().is_complex(),
                    parts: &parts[share(parts.len(), position)],
                }
            }));
            let mut cells = Vec::from_iter(outputs.iter_mut().map(|parts| {
                let own = share(parts.len(), position);
                &mut parts[own]
            }));
            if routine(&matrices, &mut cells).is_err() {
                cells.iter_mut().for_each(|parts| parts.fill(f64::NAN));
            }
        }
    }
    all(results.iter().zip(types), |(result, ty)| cast(result, ty.dtype))
}

fn all<I: IntoIterator, T>(items: I, step: impl FnMut(I::Item) -> Allocated<T>) -> Allocated<Vec<T>> {
    items.into_iter().map(step).collect()
}
