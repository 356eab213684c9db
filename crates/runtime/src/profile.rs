//! Where a run's time goes.

use std::cell::Cell;
use std::time::Duration;

use einloom_loops::Work;

/// What one kernel did in one run of a program.
#[derive(Clone, Debug)]
pub struct KernelProfile {
    /// The work of one launch.
    pub work: Work,
    /// How often it was launched.
    pub launches: usize,
    /// The wall time of all those launches.
    pub time: Duration,
}

/// A kernel's launches so far, and their time.
#[derive(Clone, Default)]
pub struct Tally(Cell<(usize, Duration)>);

impl Tally {
    /// Counts one launch.
    pub fn add(&self, elapsed: Duration) {
        self.0.update(|(launches, time)| (launches + 1, time + elapsed));
    }

    pub(crate) fn profile(&self, work: &Work) -> KernelProfile {
        let (launches, time) = self.0.get();
        KernelProfile { work: work.clone(), launches, time }
    }
}
