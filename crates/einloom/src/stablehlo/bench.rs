//! Times an imported function.

use std::time::{Duration, Instant};

use super::function::{Function, target};
use crate::{Error, Profile, Result, Tensor};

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
    pub fn profile(&self, arguments: &[Tensor], duration: Duration) -> Result<Profile> {
        let arrays = self.arrays(arguments)?;
        Profile::measure(&self.compile(target(arguments)?)?, &self.aliases, arrays, duration)
    }

    /// Compiles the function afresh, runs it once, and then times runs for about `duration`.
    ///
    /// Every run does all the work. A result that `tf.aliasing_output` pairs with an argument is computed in that
    /// argument's place, and is the next run's argument, as in a training loop; the caller's tensors are not changed.
    pub fn bench(&self, arguments: &[Tensor], duration: Duration) -> Result<Benchmark> {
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
