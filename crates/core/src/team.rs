//! Threads that are lent to a routine.

use std::sync::{Mutex, PoisonError};

/// Calls a job once with each number below the first argument, on as many threads as the second.
pub type Share = fn(usize, usize, &(dyn Fn(usize) + Sync));

/// Some threads of a pool, the caller among them. No result may depend on how many they are.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// At least one.
    pub threads: usize,
    /// What hands them work.
    pub share: Share,
}

impl Team {
    /// The caller by itself.
    pub const ALONE: Team = Team { threads: 1, share: |count, _, job| (0..count).for_each(job) };

    /// The same team, with no more threads than there are `least` in `work`.
    pub fn worth(self, work: usize, least: usize) -> Team {
        Team { threads: (work / least).clamp(1, self.threads), ..self }
    }

    /// What `work` makes of each part, in their order.
    pub fn map<T: Send, R: Send>(self, parts: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        if self.threads == 1 {
            return parts.into_iter().map(work).collect();
        }
        let slots = Vec::from_iter(parts.into_iter().map(|part| Mutex::new((Some(part), None))));
        (self.share)(slots.len(), self.threads, &|position| {
            let (part, result) = &mut *slots[position].lock().unwrap_or_else(PoisonError::into_inner);
            *result = part.take().map(&work);
        });
        slots.into_iter().map(|slot| slot.into_inner().ok().and_then(|it| it.1).expect("each part is done")).collect()
    }

    /// Does `work` on each part.
    pub fn each<T: Send>(self, parts: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
        self.map(parts, work);
    }

    /// The length of each thread's run of so many items. It is at least one.
    pub fn run(self, items: usize) -> usize {
        items.div_ceil(self.threads).max(1)
    }
}
