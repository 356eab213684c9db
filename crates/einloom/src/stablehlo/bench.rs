//! Times an imported function.

use std::time::{Duration, Instant};

use einloom_core::settings::Settings;
use einloom_runtime::Chains;

use super::function::{Function, target};
use crate::backend::Target;
use crate::{AsTensors, Error, ErrorKind, Profile, Result};

/// Enough for a median, however slow the function is.
const MIN_RUNS: usize = 3;

/// What [`Function::bench`] measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// The time from text to runnable code.
    pub compile: Duration,
    /// The median time of a run.
    pub median: Duration,
    /// How many runs were timed.
    pub runs: usize,
    /// How many kernels there are.
    pub kernels: usize,
}

impl Function {
    /// Runs the function as [`bench`](Function::bench) does, for about `duration`, and times each kernel.
    pub fn profile(&self, arguments: impl AsTensors, duration: Duration) -> Result<Profile> {
        let arguments = &*arguments.as_tensors();
        let arrays = self.arrays(arguments)?;
        Profile::measure(&self.compile(target(arguments)?)?, &self.aliases, arrays, duration)
    }

    /// The time of all tasks over that of the longest chain of them, in a plan that is made for so many cores, and timed
    /// on one for about `duration`. No machine can run that plan more than so many times as fast as one core does.
    pub fn parallelism(&self, arguments: impl AsTensors, cores: usize, duration: Duration) -> Result<f64> {
        let arguments = &*arguments.as_tensors();
        let mut arrays = self.arrays(arguments)?;
        let executable = Settings::new().threads(cores).scope(|| match target(arguments)? {
            target @ Target::Cpu { .. } => self.compile(target),
            other => Err(Error::new(ErrorKind::Device, format_args!("{} has no plans for cores", other.name()))),
        })?;
        let mut run = || -> Result<Chains> {
            let start = Instant::now();
            let (mut results, kernels) = executable.profile(&mut arrays, 1).map_err(Error::execution)?;
            let chains = Chains::of_run(start.elapsed(), kernels);
            self.aliases.iter().for_each(|alias| std::mem::swap(&mut arrays[alias.input], &mut results[alias.output]));
            Ok(chains)
        };
        let (mut chains, start, mut runs) = (run()?, Instant::now(), 0);
        while runs < MIN_RUNS || start.elapsed() < duration {
            (chains, runs) = (chains.least(run()?), runs + 1);
        }
        Ok(chains.parallelism())
    }

    /// Compiles the function afresh, runs it once, and then times runs for about `duration`.
    ///
    /// Every run does all the work. A result that `tf.aliasing_output` pairs with an argument is computed in that
    /// argument's place, and is the next run's argument, as in a training loop; the caller's tensors are not changed.
    pub fn bench(&self, arguments: impl AsTensors, duration: Duration) -> Result<Benchmark> {
        let arguments = &*arguments.as_tensors();
        let mut arrays = self.arrays(arguments)?;
        for array in &mut arrays {
            *array = array.to_contiguous().map_err(Error::execution)?;
        }
        let (target, start) = (target(arguments)?, Instant::now());
        let executable = self.compile(target)?;
        let compile = self.import_time + start.elapsed();

        let mut run = || -> Result<Duration> {
            let start = Instant::now();
            let mut results = target.run(&executable, &mut arrays)?;
            self.aliases.iter().for_each(|alias| std::mem::swap(&mut arrays[alias.input], &mut results[alias.output]));
            drop(results);
            target.finish()?;
            Ok(start.elapsed())
        };
        run()?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < MIN_RUNS || start.elapsed() < duration {
            times.push(run()?);
        }
        times.sort_unstable();
        Ok(Benchmark { compile, median: times[times.len() / 2], runs: times.len(), kernels: executable.kernel_count() })
    }
}
