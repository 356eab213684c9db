//! `einloom bench`: times a program.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;

use super::{Inputs, Subject};

/// The flags of `einloom bench`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    inputs: Inputs,
    /// How long to keep running it
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    seconds: Duration,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let measured = options.inputs.blame(options.subject.load()?.bench(&options.inputs.read()?, options.seconds))?;
    let [compile_ms, median_ms] = [measured.compile, measured.median].map(|time| 1e3 * time.as_secs_f64());
    let (kernels, runs) = (measured.kernels, measured.runs);
    if options.subject.json {
        let report =
            serde_json::json!({ "compile_ms": compile_ms, "median_ms": median_ms, "kernels": kernels, "runs": runs });
        writeln!(out, "{report}")?;
    } else {
        writeln!(out, "Compile  {compile_ms:.1} ms, to {kernels} kernels")?;
        writeln!(out, "Run      {median_ms:.4} ms, the median of {runs}")?;
    }
    Ok(())
}
