//! Compiles programs through a back end, and runs them on all cores.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.

mod accelerator;
mod backend;
mod cache;
mod convention;
mod error;
mod executable;
mod executor;
mod folder;
mod interrupt;
mod pipeline;
mod pool;
mod prelude;
mod profile;
mod topology;
mod tuning;

pub use accelerator::{Accelerator, MemoryUse, Offloaded};
pub use backend::{Backend, Code};
pub use cache::Cache;
pub use convention::Convention;
pub use einloom_loops::Alias;
pub use error::RuntimeError;
pub use executable::Executable;
pub use executor::free_idle_memory;
pub use folder::Folder;
pub use interrupt::{Watch, interruptible, is_interrupted};
pub use pipeline::{Stage, describe, describe_gpu, gpu_plan};
pub use profile::{Chains, KernelProfile, Tally};
pub use topology::host;
pub use tuning::{Candidates, Decisions, Entry, Key, Listing, Store, Tuning, processor, race};
