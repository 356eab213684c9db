//! The `einloom` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    einloom_cli::main(std::env::args_os().collect()).into()
}
