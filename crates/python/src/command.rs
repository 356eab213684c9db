//! The `einloom` command, in a process that Python started for it.

use std::ffi::OsString;
use std::panic;

use pyo3::prelude::*;

/// The code with which a panic ends a Rust program.
const PANICKED: u8 = 101;

/// Runs a command line, and gives its exit code. Nothing but exiting should follow.
#[pyfunction]
pub fn run_command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    // The module's hook is silent, since elsewhere a panic becomes an exception.
    drop(panic::take_hook());
    // Not `gil::released`: the command answers signals and misuse in its own way.
    py.detach(|| panic::catch_unwind(|| einloom_cli::main(words)).unwrap_or(PANICKED))
}
