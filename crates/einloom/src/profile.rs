//! Where a program's time goes, kernel by kernel.

use std::fmt::{self, Display, Formatter};
use std::time::{Duration, Instant};

use einloom_core::{Array, settings};
use einloom_runtime::{Alias, Executable};

use crate::{Error, Result};

/// Enough runs for a median however slow the program is, and as many as can improve one however quick.
const RUNS: std::ops::RangeInclusive<usize> = 3..=1000;

/// The time of each kernel of a program. It displays as a table, with the slowest first.
///
/// ```
/// # use einloom::prelude::*;
/// # use std::time::Duration;
/// let x = Tensor::from_slice([64, 64], &[1f32; 64 * 64]);
/// let profile = jit(|x: &Tensor| x.matmul(x).relu()).profile(&x, Duration::from_millis(10))?;
/// println!("{profile}");
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The kernels, in the order that [`Stage::Loops`](crate::Stage::Loops) prints them. The interpreter has none.
    pub kernels: Vec<KernelProfile>,
    /// How many runs were timed.
    pub runs: usize,
}

/// What one kernel does in a run of its program, over all its launches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The primitives that were fused into it, views aside, and the steps that scheduling added.
    pub ops: Vec<String>,
    /// How often it is launched: in a loop many times, and in a branch perhaps never.
    pub launches: usize,
    /// The median of its time over the runs.
    pub time: Duration,
    /// Its floating-point operations, counting a maths function as one.
    pub flops: f64,
    /// The size of the arrays that it reads and writes.
    pub bytes: f64,
}

impl KernelProfile {
    /// Its speed in GFLOP/s.
    pub fn gflops_per_s(&self) -> f64 {
        self.per_nanosecond(self.flops)
    }

    /// Its speed in GB/s.
    pub fn gb_per_s(&self) -> f64 {
        self.per_nanosecond(self.bytes)
    }

    fn per_nanosecond(&self, amount: f64) -> f64 {
        if self.time.is_zero() { 0.0 } else { amount / self.time.as_nanos() as f64 }
    }
}

impl Profile {
    /// Runs once to warm up, and then for about `duration`. Aliased results are the next run's arguments.
    pub(crate) fn measure(
        executable: &Executable,
        aliases: &[Alias],
        mut arguments: Vec<Array>,
        duration: Duration,
    ) -> Result<Profile> {
        let threads = settings::threads().map_err(Error::settings)?;
        let mut run = || {
            let (mut results, kernels) = executable.profile(&mut arguments, threads).map_err(Error::execution)?;
            aliases.iter().for_each(|alias| std::mem::swap(&mut arguments[alias.input], &mut results[alias.output]));
            Ok::<_, Error>(kernels)
        };
        let warm_up = run()?;
        let (start, mut runs, mut samples) = (Instant::now(), 0, vec![Vec::new(); warm_up.len()]);
        while runs < *RUNS.start() || runs < *RUNS.end() && start.elapsed() < duration {
            samples.iter_mut().zip(run()?).for_each(|(samples, kernel)| samples.push((kernel.time, kernel.launches)));
            runs += 1;
        }
        let kernels = warm_up.into_iter().zip(samples).map(|(kernel, mut samples)| {
            let (time, launches) = *samples.select_nth_unstable(runs / 2).1;
            let [flops, bytes] = [kernel.work.flops, kernel.work.bytes].map(|each| each * launches as f64);
            KernelProfile { ops: kernel.work.ops, launches, time, flops, bytes }
        });
        Ok(Profile { kernels: kernels.collect(), runs })
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let total = self.kernels.iter().map(|kernel| kernel.time).sum::<Duration>().max(Duration::from_nanos(1));
        let mut kernels = Vec::from_iter(self.kernels.iter().enumerate());
        kernels.sort_by_key(|(_, kernel)| std::cmp::Reverse(kernel.time));
        write!(f, "Kernel  Launches          ms   Share  GFLOP/s     GB/s  Ops")?;
        for (position, kernel) in kernels {
            let (ms, share) = (1e3 * kernel.time.as_secs_f64(), 100.0 * kernel.time.div_duration_f64(total));
            let (launches, gflops, gb) = (kernel.launches, kernel.gflops_per_s(), kernel.gb_per_s());
            let ops = if kernel.ops.is_empty() { "(views only)".into() } else { kernel.ops.join(", ") };
            write!(f, "\n{position:6}  {launches:8}  {ms:10.4}  {share:5.1}%  {gflops:7.1}  {gb:7.1}  {ops}")?;
        }
        Ok(())
    }
}
