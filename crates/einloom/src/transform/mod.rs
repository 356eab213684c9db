//! Transforms: each traces a closure to a program, and gives back a function made from that.

mod compiled;
mod grad;
mod jit;

pub use compiled::Stage;
pub use grad::{grad, value_and_grad};
pub use jit::{Jit, JitMut, jit, jit_mut};
