//! StableHLO's self-checking programs. Both sides of each check become outputs, and are compared out here.

use std::ops::Range;

use einloom_core::Array;
use einloom_graph::{Builder, Op, Program};
use smallvec::smallvec;

use crate::ImportError;
use crate::bytecode::Artifact;
use crate::compose::Emit;
use crate::error::{Fault, Result, fault};
use crate::import::{import_assertions, refusal};
use crate::syntax::{self, Module};

/// What a line holds when it separates two programs in one file.
const SEPARATOR: &str = "// -----";

/// What came of one program of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It ran, and every check held.
    Passed,
    /// It could not be read or run, or a check did not hold.
    Failed(ImportError),
    /// It needs an element type that has no dtype, or one that the device lacks, and so was not run.
    LacksDType(ImportError),
}

/// Why a program could not be run.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The message.
    pub cause: String,
    /// Whether it is only that the device cannot compute in a dtype.
    pub lacks_dtype: bool,
}

impl From<String> for Refusal {
    fn from(cause: String) -> Refusal {
        Refusal { cause, lacks_dtype: false }
    }
}

/// Runs a program on arguments, or says why it cannot.
type Runner<'r, E> = dyn FnMut(&Program, &[Array]) -> std::result::Result<Vec<Array>, E> + 'r;

/// Runs each program in a file with `run`, whose outputs are the actual and the expected side of each check in turn.
///
/// The inputs of these programs are constants, which a compiler may fold. So each is run as it is written, and again
/// with its constants as arguments.
pub fn check(file: &str, source: &[u8], run: &mut Runner<impl Into<Refusal>>) -> Vec<Outcome> {
    let outcome = |result: Result<()>| match result {
        Ok(()) => Outcome::Passed,
        Err(fault) if fault.lacks_dtype => Outcome::LacksDType(fault.locate(file, source)),
        Err(fault) => Outcome::Failed(fault.locate(file, source)),
    };
    if let Some(artifact) = Artifact::find(source) {
        return vec![outcome(artifact.read().and_then(|module| check_part(&module, run)))];
    }
    let mut check = |text: &str, part: Range<usize>| {
        let module = syntax::parse(&text[..part.end], part.start, refusal);
        module.and_then(|module| check_part(&module, run)).map_err(|fault| fault.at(part.start))
    };
    match syntax::decode(source) {
        Ok(text) => parts(text).into_iter().map(|part| outcome(check(text, part))).collect(),
        Err(fault) => vec![outcome(Err(fault))],
    }
}

fn parts(text: &str) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive(syntax::LINE_ENDS) {
        if line.contains(SEPARATOR) {
            parts.push(start..end);
            start = end + line.len();
        }
        end += line.len();
    }
    parts.push(start..end);
    parts
}

fn check_part(module: &Module, run: &mut Runner<impl Into<Refusal>>) -> Result<()> {
    let (written, assertions) = import_assertions(module)?;
    let (opaque, constants) = constants_as_arguments(&written)?;
    for (program, arguments) in [(&opaque, &constants[..]), (&written, &[])] {
        let fault = |Refusal { cause, lacks_dtype }| Fault { offset: None, cause, lacks_dtype };
        let outputs = run(program, arguments).map_err(|refusal| fault(refusal.into()))?;
        if !outputs.iter().map(Array::ty).eq(program.output_types()) {
            return Err(fault!("the results do not have the program's types"));
        }
        for (assertion, sides) in assertions.iter().zip(outputs.chunks_exact(2)) {
            assertion.tolerance.check(&sides[0], &sides[1]).map_err(|fault| fault.at(assertion.offset))?;
        }
    }
    Ok(())
}

/// The program with an input for each constant outside its regions, and those constants.
fn constants_as_arguments(program: &Program) -> Result<(Program, Vec<Array>)> {
    let (mut builder, mut constants) = (Builder::new(), Vec::new());
    let outputs = builder.replay(program, &[], |builder, op, operands| match op {
        Op::Constant(array) => {
            constants.push(array.clone());
            Ok(smallvec![builder.input(array.ty().clone())])
        }
        _ => Ok(builder.apply_many(op.clone(), operands)?),
    })?;
    Ok((builder.finish(&outputs), constants))
}
