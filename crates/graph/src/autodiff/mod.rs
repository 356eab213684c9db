//! Derivatives of programs.
//!
//! Only forward rules are written by hand. Reverse mode is [`jvp`], then [`split`] into a primal part and a linear
//! one, then [`transpose`] of the linear one. Each takes a program and gives programs, so they compose to any order.

mod elementwise;
mod expression;
mod factors;
mod folds;
mod forward;
mod fourier;
mod indexing;
mod matrices;
mod partial;
mod products;
mod transposition;

pub use forward::jvp;
pub use partial::{Split, split};
pub use transposition::transpose;

use crate::{Builder, Op, Program, ValueId};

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

/// Reverse mode: from `(inputs..., cotangents of the wanted outputs...)` to
/// `(outputs..., cotangents of the active inputs...)`. The flags are as for [`jvp`].
pub fn vjp(program: &Program, active: &[bool], wanted: &[bool]) -> Result<Program, DerivativeError> {
    let forward = jvp(program, active, wanted)?;
    let Split { known, unknown } = split(&forward, program.inputs().len(), program.outputs().len());
    let residuals = known.outputs().len() - program.outputs().len();
    let backward = transpose(&unknown, residuals)?;

    let mut builder = Builder::new();
    let inputs: Vec<ValueId> = program.input_types().map(|ty| builder.input(ty.clone())).collect();
    let mut outputs = builder.inline(&known, &inputs).expect("the primal part takes the program's inputs");
    let mut arguments = outputs.split_off(program.outputs().len());
    arguments.extend(unknown.output_types().map(|ty| builder.input(ty.clone())));
    outputs.extend(builder.inline(&backward, &arguments).expect("the transpose takes residuals and cotangents"));
    Ok(builder.finish(&outputs))
}
