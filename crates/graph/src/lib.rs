//! Programs over array primitives: their shape rules, rewrites and derivatives, and the reference interpreter.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

pub mod autodiff;
pub mod batching;
mod builder;
mod carry;
mod complex;
mod counting;
mod dependence;
mod expression;
mod interpreter;
mod marks;
mod matrices;
mod op;
mod printer;
mod program;
pub mod ranks;
mod regions;
pub mod rewrite;
pub mod routines;
pub mod scalar;
mod typing;
mod verifier;

pub use builder::Builder;
pub use carry::{SHORT_SCATTER, carrier, scatter_carrier, widened};
pub use counting::{Counting, counting};
pub use interpreter::{EvalError, elements, evaluate, interpret};
pub use op::{
    Basis, Binary, BlockDot, Check, Collective, Comparison, Convolution, CustomOp, CustomRoutine, Derivative,
    Direction, Dot, Factorization, Fault, Fft, Groups, MAX_RANKS, Op, Part, Pattern, Plane, Triangle, Unary,
    WindowAxis,
};
pub use program::{Instruction, Program, Region, ValueId, Values};
pub use typing::{TypeError, check_arguments};
