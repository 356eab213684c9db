//! Where a run's time goes, and how much of it cores could share.

use std::cell::RefCell;
use std::time::Duration;

use einloom_loops::Work;

/// What one kernel did in one run of a program.
#[derive(Clone, Debug, Default)]
pub struct KernelProfile {
    /// The work of one launch.
    pub work: Work,
    /// How often it was launched.
    pub launches: usize,
    /// The wall time of all those launches.
    pub time: Duration,
    /// The time of each task over all those launches, if it has a grid and the run had one thread.
    tasks: Vec<Duration>,
    /// The most threads that those tasks are ever shared among.
    useful_threads: usize,
}

/// A kernel's launches so far, and their time.
#[derive(Clone, Default)]
pub struct Tally(RefCell<KernelProfile>);

impl Tally {
    /// Counts one launch.
    pub fn add(&self, elapsed: Duration) {
        let profile = &mut *self.0.borrow_mut();
        (profile.launches, profile.time) = (profile.launches + 1, profile.time + elapsed);
    }

    /// Counts the time of each task of one launch.
    pub(crate) fn add_tasks(&self, times: impl ExactSizeIterator<Item = Duration>, useful_threads: usize) {
        let profile = &mut *self.0.borrow_mut();
        profile.useful_threads = useful_threads;
        profile.tasks.resize(times.len(), Duration::ZERO);
        profile.tasks.iter_mut().zip(times).for_each(|(total, time)| *total += time);
    }

    pub(crate) fn profile(&self, work: &Work) -> KernelProfile {
        KernelProfile { work: work.clone(), ..self.0.take() }
    }
}

/// The times of a program's tasks, from runs on one thread. Noise only adds time, so each is the least that was seen.
#[derive(Clone, Debug)]
pub struct Chains {
    kernels: Vec<KernelProfile>,
    /// The time outside the kernels that have grids.
    serial: Duration,
}

impl Chains {
    /// Those of one run, which took `time` in all.
    pub fn of_run(time: Duration, kernels: Vec<KernelProfile>) -> Chains {
        let shared = kernels.iter().filter(|kernel| !kernel.tasks.is_empty()).map(|kernel| kernel.time).sum();
        Chains { kernels, serial: time.saturating_sub(shared) }
    }

    /// The lesser of each time in two runs of one program.
    pub fn least(mut self, other: Chains) -> Chains {
        for (kernel, other) in self.kernels.iter_mut().zip(other.kernels) {
            kernel.tasks.iter_mut().zip(other.tasks).for_each(|(time, other)| *time = other.min(*time));
        }
        Chains { serial: self.serial.min(other.serial), ..self }
    }

    /// The time of all tasks over that of the longest chain of them. A kernel waits for the last task of the one before it.
    pub fn parallelism(&self) -> f64 {
        let (mut all, mut chain) = (self.serial, self.serial);
        for KernelProfile { tasks, useful_threads, .. } in &self.kernels {
            let Some(&longest) = tasks.iter().max() else { continue };
            let total: Duration = tasks.iter().sum();
            all += total;
            chain += longest.max(total.div_f64(*useful_threads as f64));
        }
        if chain.is_zero() { 1.0 } else { all.div_duration_f64(chain) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_takes_the_longest_task_or_share_of_each_kernel_and_all_that_is_serial() {
        let run = |time: u64, tasks: [[u64; 4]; 2]| {
            let kernels = tasks.into_iter().zip([4, 2]).map(|(tasks, useful_threads)| {
                let tasks = Vec::from(tasks.map(Duration::from_secs));
                KernelProfile { time: tasks.iter().sum(), tasks, useful_threads, ..KernelProfile::default() }
            });
            Chains::of_run(Duration::from_secs(time), kernels.collect())
        };
        let chains = run(30, [[3, 9, 1, 1], [2; 4]]).least(run(22, [[5, 1, 1, 1], [3; 4]]));
        assert_eq!(chains.parallelism(), (2.0 + 6.0 + 8.0) / (2.0 + 3.0 + 4.0));
    }
}
