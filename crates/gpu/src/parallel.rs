//! Shares compilations among threads.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use einloom_core::settings::{self, Settings};

use crate::GpuError;

/// Compilers recurse deeply, so their threads get what a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// What `work` makes of each item, or its first failure. At most `useful` threads take part, this one among them.
pub(crate) fn in_parallel<Item: Sync, Made: Send + Sync>(
    items: &[Item],
    useful: usize,
    work: impl Fn(&Item) -> Result<Made, GpuError> + Sync,
) -> Result<Vec<Made>, GpuError> {
    let (next, outcomes) = (AtomicUsize::new(0), Vec::from_iter(items.iter().map(|_| OnceLock::new())));
    let take_turns = || {
        let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for at in positions.take_while(|&at| at < items.len()) {
            outcomes[at].get_or_init(|| work(&items[at]));
        }
    };
    // This thread's choice of a cache holds for the others too.
    let inherited = settings::cache_path().map_or(Settings::new(), |path| Settings::new().cache_dir(path));
    thread::scope(|scope| {
        for _ in 1..useful.min(settings::threads().unwrap_or(1)) {
            // A thread that cannot start leaves its share to the others.
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            let _ = builder.spawn_scoped(scope, || inherited.clone().scope(take_turns));
        }
        take_turns();
    });
    outcomes.into_iter().map(|outcome| outcome.into_inner().expect("every item was taken")).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn items_run_at_once_under_the_callers_cache_and_keep_their_order() {
        let (meeting, items) = (Barrier::new(3), [0, 1, 2]);
        let work = |&item: &usize| {
            meeting.wait();
            Ok((item, settings::cache_path().unwrap()))
        };
        let made = Settings::new().threads(3).cache_dir("chosen").scope(|| in_parallel(&items, 3, work));
        assert_eq!(made.unwrap(), items.map(|item| (item, Path::new("chosen").to_owned())));
    }

    #[test]
    fn the_first_failure_is_reported() {
        let work = |&item: &usize| if item < 2 { Ok(item) } else { Err(GpuError::Driver(item.to_string())) };
        assert_eq!(in_parallel(&[0, 1, 2, 3], 4, work), Err(GpuError::Driver("2".into())));
    }
}
