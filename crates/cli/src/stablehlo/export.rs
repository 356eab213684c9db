//! `einloom export`: prints a program, or its gradient, as StableHLO.

use std::io::Write;

use anyhow::Result;

use super::Subject;

/// The flags of `einloom export`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    /// Give the gradient of the first result, a float scalar, with respect to each argument that holds floats
    #[arg(long)]
    gradient: bool,
}

/// Runs the command, and writes the text to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let function = options.subject.load()?;
    let function = if options.gradient { function.gradient()? } else { function };
    Ok(writeln!(out, "{}", options.subject.report(&function.to_stablehlo()?))?)
}
