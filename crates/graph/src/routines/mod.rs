//! The opaque routines, which compiled programs call as well as the interpreter.

mod fft;
mod ranking;
mod sort;
mod triangular;

use einloom_core::{Array, ArrayType};
pub(crate) use fft::fft;
pub(crate) use ranking::Ranking;
pub(crate) use sort::{Keys, sort};
pub(crate) use triangular::triangular_solve;

use crate::{CustomRoutine, EvalError, Factorization};

pub(crate) fn factor(kind: Factorization, operands: &[Array], _: &[ArrayType]) -> Result<Vec<Array>, EvalError> {
    match kind {
        Factorization::Cholesky => Ok(vec![triangular::cholesky(&operands[0])?]),
        _ => Err(EvalError::Custom { op: kind.name().into(), cause: "this build has no routine for it".into() }),
    }
}

/// Runs a user's routine, and holds it to the types that it promised.
pub(crate) fn custom(
    routine: &CustomRoutine,
    operands: &[Array],
    types: &[ArrayType],
) -> Result<Vec<Array>, EvalError> {
    let failure = |cause| EvalError::Custom { op: routine.name().into(), cause };
    let results = routine.run(operands).map_err(failure)?;
    let given: Vec<_> = results.iter().map(|result| result.ty().clone()).collect();
    if given == types { Ok(results) } else { Err(failure(format!("promised {types:?}, but gave {given:?}").into())) }
}
