//! Derivatives of programs.
//!
//! Only forward rules are written by hand. Reverse mode is [`jvp`], then a split into a primal part and a linear
//! one, then the transpose of the linear one. Each takes a program and gives programs, so they compose to any order.

mod collectives;
mod control;
mod elementwise;
mod factors;
mod folds;
mod forward;
mod fourier;
mod indexing;
mod partial;
mod products;
mod transposition;

pub use forward::jvp;
pub(crate) use indexing::replaces;

use self::forward::{Purpose, with_tangents};
use self::partial::{Split, split};
use crate::expression::Emitter;
use crate::marks::marked;
use crate::{Op, Program};

/// A derivative that cannot be taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot differentiate {op}: {reason}")]
pub struct DerivativeError {
    /// The name of the op.
    pub op: String,
    /// Why not.
    pub reason: String,
}

/// A rule's result, or why there is no rule.
type Rule<T> = Result<T, &'static str>;

impl DerivativeError {
    fn new(op: &Op, reason: &str) -> DerivativeError {
        DerivativeError { op: op.name().into(), reason: reason.into() }
    }
}

/// The two passes of reverse mode.
#[derive(Clone, Debug)]
pub struct Passes {
    /// From the inputs to `(outputs..., residuals...)`.
    pub forward: Program,
    /// From `(residuals..., cotangents of the wanted outputs...)` to the cotangents of the active inputs.
    pub backward: Program,
}

/// Reverse mode, in passes that can run apart. The flags are as for [`jvp`].
pub fn passes(program: &Program, active: &[bool], wanted: &[bool]) -> Result<Passes, DerivativeError> {
    let both = with_tangents(program, active, wanted, Purpose::Transposing)?;
    let from = |first: usize, all: usize| Vec::from_iter((0..all).map(|at| at >= first));
    let tangents = [from(active.len(), both.inputs().len()), from(wanted.len(), both.outputs().len())];
    let Split { known: mut forward, unknown } = split(&both, &tangents[0], &tangents[1], None);

    let residuals = forward.outputs().len() - wanted.len();
    let known = Vec::from_iter((0..unknown.inputs().len()).map(|input| input < residuals));
    let given = vec![true; unknown.outputs().len()];
    let backward = transposition::transpose_region(&unknown, &known, &given, transposition::transpose_onto)?;

    // Tangents that came to nothing leave residuals that nothing reads.
    let mut backward = backward.with_outputs(&vec![true; backward.outputs().len()]);
    let mut read = backward.inputs_read();
    read[residuals..].fill(true);
    backward.inputs = marked(&backward.inputs, &read);
    forward.outputs = marked(&forward.outputs, &[&vec![true; wanted.len()], &read[..residuals]].concat());
    Ok(Passes { forward, backward })
}

/// Reverse mode: from `(inputs..., cotangents of the wanted outputs...)` to
/// `(outputs..., cotangents of the active inputs...)`. The flags are as for [`jvp`].
pub fn vjp(program: &Program, active: &[bool], wanted: &[bool]) -> Result<Program, DerivativeError> {
    let Passes { forward, backward } = passes(program, active, wanted)?;
    let emitter = Emitter::default();
    let mut outputs = emitter.inline(&forward, &Vec::from_iter(program.input_types().map(|ty| emitter.input(ty))));
    let mut arguments = outputs.split_off(wanted.len());
    arguments.extend(backward.input_types().skip(arguments.len()).map(|ty| emitter.input(ty)));
    outputs.extend(emitter.inline(&backward, &arguments));
    Ok(emitter.finish(&outputs))
}
