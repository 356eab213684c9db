//! The opaque routines, which compiled programs call as well as the interpreter.

mod fft;
#[cfg(feature = "linalg")]
mod matrices;
#[cfg(feature = "linalg")]
mod precision;
mod ranking;
mod sort;

use einloom_core::{Array, ArrayType};
pub(crate) use fft::fft;
#[cfg(feature = "linalg")]
pub(crate) use matrices::linear_algebra;
pub(crate) use ranking::Ranking;
pub(crate) use sort::{Keys, sort};

use crate::{CustomRoutine, EvalError};

#[cfg(not(feature = "linalg"))]
pub(crate) fn linear_algebra(op: &crate::Op, _: &[Array], _: &[ArrayType]) -> Result<Vec<Array>, EvalError> {
    Err(EvalError::Custom { op: op.name().into(), cause: "einloom was built without its `linalg` feature".into() })
}

/// Runs a user's routine, and holds it to the types that it promised.
pub(crate) fn custom(
    routine: &CustomRoutine,
    operands: &[Array],
    types: &[ArrayType],
) -> Result<Vec<Array>, EvalError> {
    let failure = |cause| EvalError::Custom { op: routine.name().into(), cause };
    let results = routine.run(operands).map_err(|cause| cause.downcast().map_or_else(failure, |own| *own))?;
    let given: Vec<_> = results.iter().map(|result| result.ty().clone()).collect();
    if given == types { Ok(results) } else { Err(failure(format!("promised {types:?}, but gave {given:?}").into())) }
}
