//! Which of `linalg`'s functions computes a factorisation or a triangular solve.

use einloom_core::ArrayType;
use einloom_routines::{Routine, linalg};

use crate::{Factorization, Op, Triangle};

pub(super) fn prepare(op: &Op, operands: &[&ArrayType], results: &[&ArrayType]) -> Routine {
    let function = match *op {
        Op::Factor(factorization) => function(factorization),
        Op::TriangularSolve { triangle: Triangle::Lower, unit_diagonal: false } => linalg::solve_lower(),
        Op::TriangularSolve { triangle: Triangle::Lower, unit_diagonal: true } => linalg::solve_unit_lower(),
        Op::TriangularSolve { triangle: Triangle::Upper, unit_diagonal: false } => linalg::solve_upper(),
        Op::TriangularSolve { triangle: Triangle::Upper, unit_diagonal: true } => linalg::solve_unit_upper(),
        _ => unreachable!("{} is not linear algebra", op.name()),
    };
    Routine::matrices(function, operands, results)
}

fn function(factorization: Factorization) -> linalg::Routine {
    match factorization {
        Factorization::Cholesky => linalg::cholesky(),
        Factorization::Lu => linalg::lu(),
        Factorization::Qr(_) => linalg::qr(),
        Factorization::Reflectors => linalg::reflectors(),
        Factorization::PivotedReflectors => linalg::pivoted_reflectors(),
        Factorization::Hessenberg => linalg::hessenberg(),
        Factorization::Schur => linalg::schur(),
        Factorization::Eigh { .. } => linalg::eigh(),
        Factorization::Eig { .. } | Factorization::EigBothSides => linalg::eig(),
        Factorization::Svd(_) => linalg::svd(),
        Factorization::Determinant => linalg::determinant(),
        Factorization::Adjugate => linalg::adjugate(),
        Factorization::PseudoInverse => linalg::pseudo_inverse(),
    }
}
