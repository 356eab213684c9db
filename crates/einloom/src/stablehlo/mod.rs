//! StableHLO: run what JAX exports, and hand programs to XLA or IREE.
//!
//! [`Function`] reads it, and [`Jit::to_stablehlo`](crate::Jit::to_stablehlo) writes it.
//!
//! ```
//! use einloom::prelude::*;
//! use einloom::stablehlo::Function;
//!
//! let x = Tensor::from([1.0f32, 2.0]);
//! let text = jit(grad(|x: &Tensor| (x * x).sum(..))).to_stablehlo(&x)?;
//! let results = Function::parse(&text)?.call(&[x])?;
//! assert_eq!(results[0].to_vec::<f32>()?, [2.0, 4.0]);
//! # Ok::<(), einloom::Error>(())
//! ```

mod bench;
mod check;
mod function;

use std::path::Path;

pub use bench::Benchmark;
pub use check::{Outcome, check};
use einloom_graph::Program;
use einloom_runtime::Alias;
pub use function::Function;

use crate::{Error, ErrorKind, Result};

/// The text of a module whose `@main` is `program`.
pub(crate) fn export(program: &Program, aliases: &[Alias]) -> Result<String> {
    let pairs = Vec::from_iter(aliases.iter().map(|alias| (alias.input, alias.output)));
    einloom_stablehlo::export(program, &pairs).map_err(|cause| Error::new(ErrorKind::Format, cause))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))
}
