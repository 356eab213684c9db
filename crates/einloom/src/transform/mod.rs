//! Transforms: each traces a closure to a program, and gives back a function made from that.

mod grad;
mod jit;

pub use grad::{grad, value_and_grad};
pub use jit::{Jit, JitMut, Precompiled, PrecompiledMut, jit, jit_mut};
