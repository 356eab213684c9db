//! einloom as a custom call of XLA's, which is how `einloom.jax` runs programs on JAX's own buffers.
#![allow(unsafe_code)]

mod abi;
mod handler;
mod subnormals;

use einloom::stablehlo::Function;
use pyo3::prelude::*;

use crate::failure::Outcome;
use crate::gil::released;

/// The address of the custom call's handler.
#[pyfunction]
pub fn xla_handler() -> usize {
    handler::handle as *const () as usize
}

/// The arguments that the custom call with this text overwrites, each with its result.
#[pyfunction]
pub fn xla_aliases(py: Python<'_>, text: &str) -> Outcome<Vec<(usize, usize)>> {
    released(py, || Ok(Function::parse(text)?.aliases().collect()))
}
