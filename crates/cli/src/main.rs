//! The `einloom` command. Results go to standard output and progress to standard error; a failure exits with 1, and
//! bad usage with 2.
#![forbid(unsafe_code)]

mod train;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// A tensor library with its own array compiler.
#[derive(Parser)]
#[command(name = "einloom", version)]
enum Command {
    /// Train an image classifier, on the embedded digits or on MNIST-style files
    Train(train::Options),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Train(options) => train::run(&options, out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
