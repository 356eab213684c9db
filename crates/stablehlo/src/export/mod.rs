//! A program to StableHLO text: first into the primitives that StableHLO has, then printed in the generic form.

mod collectives;
mod folds;
mod legalize;
mod literal;
mod printer;

use einloom_graph::{Program, rewrite};

use crate::ExportError;

/// A module whose `@main` computes `program`. Each `(input, output)` pair of `aliases` may share a buffer.
///
/// Only custom ops, and factorisations other than Cholesky's, cannot be written.
pub fn export(program: &Program, aliases: &[(usize, usize)]) -> Result<String, ExportError> {
    let write = || printer::print(&rewrite::scan_to_while(&legalize::legalize(program)?), aliases);
    write().map_err(|fault| ExportError(fault.cause))
}
