//! What can go wrong in compiling or running a program.

use einloom_core::AllocationError;
use einloom_graph::{EvalError, TypeError};
use einloom_loops::{Alias, TooMuchWork};

/// A failure to compile or to run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuntimeError {
    /// The arguments are not of the program's types.
    #[error(transparent)]
    Arguments(#[from] TypeError),
    /// Memory for results or intermediates could not be had.
    #[error(transparent)]
    Allocation(#[from] AllocationError),
    /// An opaque routine, or the reference interpreter, failed.
    #[error(transparent)]
    Evaluation(#[from] EvalError),
    /// The program could never finish.
    #[error(transparent)]
    TooMuchWork(#[from] TooMuchWork),
    /// The caller asked for a loop to stop.
    #[error("the program was interrupted")]
    Interrupted,
    /// An alias pairs values of different types, or names one that is missing or already paired.
    #[error("result {} cannot take the place of argument {}", .0.output, .0.input)]
    Alias(Alias),
    /// The buffers that were lent for the arguments or the results do not fit them.
    #[error("{0}")]
    Buffers(String),
    /// A code generator could not compile a kernel.
    #[error("cannot generate code: {0}")]
    Generation(String),
    /// The system refused memory for generated code.
    #[error("cannot map executable memory: {0}")]
    ExecutableMemory(#[source] std::io::Error),
    /// An accelerator is missing, has failed, or cannot do what a program needs.
    #[error("{0}")]
    Device(String),
    /// An accelerator cannot compute in a dtype.
    #[error("{0}")]
    LacksDType(String),
    /// A stage was asked for that the reference interpreter does not have.
    #[error("the reference interpreter generates no code, so it has no loops or assembly to show")]
    NoCode,
}
