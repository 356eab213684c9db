//! `einloom bench`: times a program.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use einloom::settings::MAX_THREADS;
use einloom::stablehlo::Function;
use einloom::{KernelProfile, Profile, Tensor, Tree};
#[cfg(feature = "onnx")]
use einloom_onnx::Session;

use super::{Inputs, Program, Subject};
use crate::tuning::Tune;

/// Enough for a median, however slow the model is.
const MIN_RUNS: usize = 3;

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

/// What is known of a program once it has been timed.
struct Measured {
    compile: Duration,
    median: Duration,
    runs: usize,
    kernels: usize,
    /// One for each compiled part, if they are asked for.
    profiles: Vec<Profile>,
    parallelism: Option<f64>,
}

impl Measured {
    fn of_function(function: &Function, arguments: &[Tensor], options: &Options) -> einloom::Result<Measured> {
        let timed = function.bench(arguments, options.seconds)?;
        let profile = options.profile.then(|| function.profile(arguments, options.seconds)).transpose()?;
        let parallelism = options.cores.map(|cores| function.parallelism(arguments, cores.into(), options.seconds));
        Ok(Measured {
            compile: timed.compile,
            median: timed.median,
            runs: timed.runs,
            kernels: timed.kernels,
            profiles: Vec::from_iter(profile),
            parallelism: parallelism.transpose()?,
        })
    }

    /// A session compiles as it runs, so compiling is what its first run takes longer than the others.
    #[cfg(feature = "onnx")]
    fn of_session(session: &Session, arguments: &[Tensor], options: &Options) -> einloom::Result<Measured> {
        let run = || -> einloom::Result<Duration> {
            let start = Instant::now();
            session.run(arguments)?.leaves().into_iter().try_for_each(|output| output.materialize().map(drop))?;
            Ok(start.elapsed())
        };
        let (first, start, mut times) = (run()?, Instant::now(), Vec::new());
        while times.len() < MIN_RUNS || start.elapsed() < options.seconds {
            times.push(run()?);
        }
        times.sort_unstable();
        let median = times[times.len() / 2];
        Ok(Measured {
            compile: first.saturating_sub(median),
            median,
            runs: times.len(),
            kernels: session.kernel_counts(arguments)?.iter().sum(),
            profiles: if options.profile { session.profile(arguments, options.seconds)? } else { Vec::new() },
            parallelism: None,
        })
    }
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    let program = Program::load(&options.subject.program)?;
    let arguments = options.inputs.read(&program)?;
    let measured = match &program {
        Program::Stablehlo(function) => Measured::of_function(function, &arguments, options),
        #[cfg(feature = "onnx")]
        Program::Onnx(session) => {
            ensure!(options.cores.is_none(), "--cores is for StableHLO, which `einloom export` makes of a model");
            Measured::of_session(session, &arguments, options)
        }
    };
    let Measured { compile, median, runs, kernels, profiles, parallelism } = options.inputs.blame(measured)?;
    let [compile_ms, median_ms] = [compile, median].map(|time| 1e3 * time.as_secs_f64());
    if options.subject.json {
        let mut report =
            serde_json::json!({ "compile_ms": compile_ms, "median_ms": median_ms, "kernels": kernels, "runs": runs });
        if let Some(parallelism) = parallelism {
            report["parallelism"] = parallelism.into();
        }
        if options.profile {
            report["profile"] = profiles.iter().flat_map(|profile| &profile.kernels).map(to_json).collect();
        }
        writeln!(out, "{report}")?;
    } else {
        writeln!(out, "Compile  {compile_ms:.1} ms, to {kernels} kernels")?;
        writeln!(out, "Run      {median_ms:.4} ms, the median of {runs}")?;
        if let Some((cores, parallelism)) = options.cores.zip(parallelism) {
            writeln!(out, "Cores    {parallelism:.1} is the parallelism of a plan for {cores}")?;
        }
        profiles.iter().try_for_each(|profile| writeln!(out, "\n{profile}"))?;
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
