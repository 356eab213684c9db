//! StableHLO's self-checking programs.

use std::path::Path;

use einloom_core::Array;
use einloom_graph::Program;
use einloom_stablehlo::Refusal;

use crate::backend::Target;
use crate::{Error, ErrorKind, Result};

/// What came of one self-checking program. A message starts with `file:line:column`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It ran, and every check held.
    Passed,
    /// It could not be read or run, or a check did not hold.
    Failed(String),
    /// It was not run, since it needs an element type that has no [`DType`](crate::DType), or that the device lacks.
    Skipped(String),
}

/// Runs each program in a file, where lines that hold `// -----` separate them, and holds it to its `check.*`
/// operations and custom calls.
///
/// A program is run twice: as it is written, and with its constants as arguments, which cannot be folded away.
pub fn check(path: impl AsRef<Path>) -> Result<Vec<Outcome>> {
    let (source, target) = (super::read(path.as_ref())?, Target::current()?);
    let outcomes = einloom_stablehlo::check(&path.as_ref().to_string_lossy(), &source, &mut |program, arguments| {
        let refusal =
            |error: Error| Refusal { cause: error.to_string(), lacks_dtype: error.kind() == ErrorKind::DType };
        run(target, program, arguments).map_err(refusal)
    });
    let public = |outcome| match outcome {
        einloom_stablehlo::Outcome::Passed => Outcome::Passed,
        einloom_stablehlo::Outcome::Failed(cause) => Outcome::Failed(cause.to_string()),
        einloom_stablehlo::Outcome::LacksDType(cause) => Outcome::Skipped(cause.to_string()),
    };
    Ok(outcomes.into_iter().map(public).collect())
}

fn run(target: Target, program: &Program, arguments: &[Array]) -> Result<Vec<Array>> {
    let results = target.run(&target.compile(program, &[], &[])?, &mut arguments.to_vec())?;
    results.iter().try_for_each(|result| result.storage().fetch().map(drop)).map_err(Error::execution)?;
    Ok(results)
}
