//! `einloom bench`: times a program.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use einloom::KernelProfile;
use einloom::settings::MAX_THREADS;

use super::{Inputs, Subject};
use crate::tuning::Tune;

/// The flags of `einloom bench`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    tune: Tune,
    /// How long to keep running it
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    seconds: Duration,
    /// Run it again, and time each kernel
    #[arg(long)]
    profile: bool,
    /// Plan it again for so many cores, time its tasks on one, and give their time over that of their longest chain
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    cores: Option<u16>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    let (function, arguments) = (options.subject.load()?, options.inputs.read()?);
    let measured = options.inputs.blame(function.bench(&arguments, options.seconds))?;
    let profile = options.profile.then(|| function.profile(&arguments, options.seconds)).transpose()?;
    let parallelism = options.cores.map(|cores| function.parallelism(&arguments, cores.into(), options.seconds));
    let parallelism = parallelism.transpose()?;
    let [compile_ms, median_ms] = [measured.compile, measured.median].map(|time| 1e3 * time.as_secs_f64());
    let (kernels, runs) = (measured.kernels, measured.runs);
    if options.subject.json {
        let mut report =
            serde_json::json!({ "compile_ms": compile_ms, "median_ms": median_ms, "kernels": kernels, "runs": runs });
        if let Some(parallelism) = parallelism {
            report["parallelism"] = parallelism.into();
        }
        if let Some(profile) = profile {
            report["profile"] = profile.kernels.iter().map(to_json).collect();
        }
        writeln!(out, "{report}")?;
    } else {
        writeln!(out, "Compile  {compile_ms:.1} ms, to {kernels} kernels")?;
        writeln!(out, "Run      {median_ms:.4} ms, the median of {runs}")?;
        if let Some((cores, parallelism)) = options.cores.zip(parallelism) {
            writeln!(out, "Cores    {parallelism:.1} is the parallelism of a plan for {cores}")?;
        }
        if let Some(profile) = profile {
            writeln!(out, "\n{profile}")?;
        }
    }
    Ok(())
}

fn to_json(kernel: &KernelProfile) -> serde_json::Value {
    serde_json::json!({
        "ops": kernel.ops,
        "launches": kernel.launches,
        "median_ms": 1e3 * kernel.time.as_secs_f64(),
        "gflops_per_s": kernel.gflops_per_s(),
        "gb_per_s": kernel.gb_per_s(),
    })
}
