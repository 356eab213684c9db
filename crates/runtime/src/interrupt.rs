//! Stopping a loop that runs for too long.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::RuntimeError;

/// How often a loop asks whether to stop: too seldom to slow it, and too often for a person to notice the wait.
const PERIOD: Duration = Duration::from_millis(100);

type Question = fn() -> bool;

thread_local! {
    static SHOULD_STOP: Cell<Option<Question>> = const { Cell::new(None) };
    /// When the question was last asked, or first came up.
    static ASKED: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs `work`, in which each compiled loop on this thread asks `should_stop` between its turns, about ten times a
/// second. If so, its program fails, and any state that it was updating in place refuses further use.
pub fn interruptible<R>(should_stop: fn() -> bool, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Question>);

    impl Drop for Restore {
        fn drop(&mut self) {
            SHOULD_STOP.set(self.0);
        }
    }

    let _restore = Restore(SHOULD_STOP.replace(Some(should_stop)));
    ASKED.set(None);
    work()
}

/// Whether this thread's loops are to stop. Most calls only read the clock.
pub fn is_interrupted() -> bool {
    let Some(should_stop) = SHOULD_STOP.get() else { return false };
    let now = Instant::now();
    let asked = ASKED.get().unwrap_or(now);
    let is_due = now - asked >= PERIOD;
    ASKED.set(Some(if is_due { now } else { asked }));
    is_due && should_stop()
}

/// Counts the turns of one loop. A turn may take less time than reading the clock, so that is done ever more seldom.
pub struct Watch {
    turns_left: u64,
    stride: u64,
    /// When the clock was last read.
    read: Option<Instant>,
}

impl Default for Watch {
    fn default() -> Watch {
        Watch { turns_left: 1, stride: 1, read: None }
    }
}

impl Watch {
    /// Counts a turn, and fails if the loop is to stop.
    #[inline]
    pub fn tick(&mut self) -> Result<(), RuntimeError> {
        self.turns_left -= 1;
        if self.turns_left == 0 { self.look() } else { Ok(()) }
    }

    #[cold]
    fn look(&mut self) -> Result<(), RuntimeError> {
        if SHOULD_STOP.get().is_none() {
            self.turns_left = u64::MAX;
            return Ok(());
        }
        let now = Instant::now();
        if self.read.replace(now).is_some_and(|read| now - read < PERIOD / 16) {
            self.stride *= 4;
        }
        self.turns_left = self.stride;
        if is_interrupted() { Err(RuntimeError::Interrupted) } else { Ok(()) }
    }
}
