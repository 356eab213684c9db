//! The `einloom` command. Results go to standard output and progress to standard error; a failure exits with 1, and
//! bad usage with 2.
#![forbid(unsafe_code)]

mod stablehlo;
mod train;
mod tuning;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// A tensor library with its own array compiler.
#[derive(Parser)]
#[command(name = "einloom", version)]
enum Command {
    /// Train an image classifier, on the embedded digits or on MNIST-style files
    Train(train::Options),
    /// Run a StableHLO program
    Run(stablehlo::run::Options),
    /// Time a StableHLO program
    Bench(stablehlo::bench::Options),
    /// Run self-checking StableHLO programs
    Check(stablehlo::check::Options),
    /// Print a StableHLO program at one stage of compiling
    Inspect(stablehlo::inspect::Options),
    /// Print a StableHLO program, or its gradient, as einloom writes StableHLO
    Export(stablehlo::export::Options),
    /// Show or clear the tuner's cache
    Cache(tuning::Options),
}

/// A failure whose causes are in the command's results, which must end with their own last line.
#[derive(Debug, thiserror::Error)]
#[error("the results show a failure")]
struct Reported;

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Train(options) => train::run(&options, out),
        Command::Run(options) => stablehlo::run::run(&options, out),
        Command::Bench(options) => stablehlo::bench::run(&options, out),
        Command::Check(options) => stablehlo::check::run(&options, out),
        Command::Inspect(options) => stablehlo::inspect::run(&options, out),
        Command::Export(options) => stablehlo::export::run(&options, out),
        Command::Cache(options) => tuning::run(&options, out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Reported>() => ExitCode::FAILURE,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
