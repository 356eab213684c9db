//! Which of `linalg`'s functions computes a factorisation or a triangular solve.

use einloom_core::ArrayType;
use einloom_routines::{Corner, Routine, linalg};

use crate::{Factorization, Op, Triangle};

pub(super) fn prepare(op: &Op, operands: &[&ArrayType], results: &[&ArrayType]) -> Routine {
    let (function, corner) = match *op {
        Op::Factor(factorization) => (function(factorization), Corner::Near),
        Op::TriangularSolve { triangle, unit_diagonal } => {
            let function = if unit_diagonal { linalg::solve_unit_lower } else { linalg::solve_lower };
            (function as linalg::Routine, if triangle == Triangle::Lower { Corner::Near } else { Corner::Far })
        }
        _ => unreachable!("{} is not linear algebra", op.name()),
    };
    Routine::matrices(function, corner, operands, results)
}

fn function(factorization: Factorization) -> linalg::Routine {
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
