//! Chooses among a kernel's schedules: by an explicit override, from memory, from disk, by timing them if that is asked
//! for, and otherwise as the heuristic does.

mod entry;
mod store;
#[cfg(test)]
mod tests;
mod trial;

use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::path::PathBuf;

use einloom_schedule::Offer;
pub use entry::{Entry, Key, processor};
use rustc_hash::FxBuildHasher;
pub use store::{Listing, Store};
pub use trial::race;

use crate::{Backend, Cache};

/// Room for the decisions on some tens of thousands of kernels.
const MEMORY_BYTES: usize = 4 << 20;

/// The decisions that a process has made or read. Each store has its own, so that a change of folder starts afresh.
pub struct Decisions(Cache<(Option<Store>, Key), usize>);

impl Default for Decisions {
    fn default() -> Decisions {
        Decisions(Cache::new(MEMORY_BYTES))
    }
}

/// How one program's schedules are chosen.
pub struct Tuning<'a> {
    /// The candidate that every kernel takes, whatever is known of it. Zero is the heuristic's.
    pub forced: Option<usize>,
    /// Where decisions are kept while the process lives.
    pub memory: &'a Decisions,
    /// The cache directory, which need not exist.
    pub cache_dir: Option<PathBuf>,
    /// Whether to time the candidates of kernels that there is no decision on.
    pub tune: bool,
    /// The name of the back end's instruction set.
    pub isa: String,
    /// The threads that the program will run on, which its plan is fitted to.
    pub threads: usize,
}

impl Tuning<'_> {
    /// The candidate that one kernel takes. A forced one may be past its last.
    pub fn choose(&self, candidates: &mut impl Candidates) -> usize {
        Tuner::new(self).pick(candidates)
    }
}

/// What the tuner needs of a kernel.
pub trait Candidates {
    /// What a decision holds for, which is the same in every process. `isa` and `threads` are those of the [`Tuning`].
    fn key(&self, isa: &str, threads: usize) -> Key;
    /// How many there are.
    fn count(&self) -> usize;
    /// What the kernel does, for people to read.
    fn ops(&self) -> String;
    /// The best candidate, and how many times as fast as the first it is.
    fn race(&mut self, threads: usize) -> Option<(usize, f64)>;
}

impl Candidates for (&mut Offer<'_>, &dyn Backend) {
    fn key(&self, isa: &str, threads: usize) -> Key {
        Key::here(isa, threads, FxBuildHasher.hash_one(&*self.0))
    }

    fn count(&self) -> usize {
        self.0.count()
    }

    fn ops(&self) -> String {
        self.0.work().ops.join(", ")
    }

    fn race(&mut self, threads: usize) -> Option<(usize, f64)> {
        // Tuning only ever adds speed, so a trial that finds no memory is no reason to fail.
        (!self.0.depends_on_data()).then(|| trial::race_schedules(self.0, self.1, threads).ok())?
    }
}

/// Makes the choices of one compilation.
pub(crate) struct Tuner<'a> {
    tuning: &'a Tuning<'a>,
    store: Option<Store>,
    /// Looked up once, and only if some kernel has a choice.
    store_exists: OnceCell<bool>,
}

impl<'a> Tuner<'a> {
    pub fn new(tuning: &'a Tuning<'a>) -> Tuner<'a> {
        Tuner { tuning, store: tuning.cache_dir.as_deref().map(Store::under), store_exists: OnceCell::new() }
    }

    pub fn choose(&self, offer: &mut Offer<'_>, backend: &dyn Backend) -> usize {
        self.pick(&mut (offer, backend))
    }

    fn pick(&self, candidates: &mut impl Candidates) -> usize {
        self.tuning.forced.or_else(|| self.decision(candidates)).unwrap_or(0)
    }

    fn decision(&self, candidates: &mut impl Candidates) -> Option<usize> {
        let Tuning { memory: Decisions(memory), tune, isa, threads, .. } = self.tuning;
        let readable = self.store.as_ref().filter(|store| *self.store_exists.get_or_init(|| store.exists()));
        if !tune && readable.is_none() && memory.bytes() == 0 || candidates.count() == 1 {
            return None;
        }
        let key = candidates.key(isa, *threads);
        let remembered = (self.store.clone(), key.clone());
        if let Some(candidate) = memory.get(&remembered) {
            return Some(candidate);
        }
        let stored = readable.and_then(|store| store.read(&key)).filter(|entry| entry.candidate < candidates.count());
        let entry = stored.or_else(|| self.measure(key, candidates))?;
        let bytes = size_of_val(&remembered) + entry.key.version.len() + entry.key.processor.len() + isa.len();
        memory.insert(remembered, entry.candidate, bytes);
        Some(entry.candidate)
    }

    fn measure(&self, key: Key, candidates: &mut impl Candidates) -> Option<Entry> {
        let (candidate, speedup) = self.tuning.tune.then(|| candidates.race(self.tuning.threads))??;
        let entry = Entry { key, ops: candidates.ops(), candidate, speedup };
        // A cache that cannot be written costs the next process some time, and nothing else.
        let _ = self.store.as_ref().map(|store| store.write(&entry));
        Some(entry)
    }
}
