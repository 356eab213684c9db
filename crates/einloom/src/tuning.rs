//! The cache on disk: the autotuner's decisions, and compiled GPU code.
//!
//! With [`Settings::tune`](crate::settings::Settings::tune), compiling times a few schedules of each large kernel and
//! keeps the choice, which later processes follow without being asked to tune. No choice changes a result's bits.
//! It chooses among the [`Variants`](crate::assignments::Variants) of a routine in the same way.
//!
//! ```
//! use einloom::prelude::*;
//! use einloom::settings::Settings;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! Settings::new().tune(true).cache_dir(folder.path()).scope(|| {
//!     let x = Tensor::from_slice([256, 256], &[1f32; 256 * 256]);
//!     jit(|x: &Tensor| x.matmul(x)).call(&x)?;
//!     let cache = einloom::tuning::cache()?;
//!     assert_eq!(einloom::tuning::clear_cache()?, cache.decisions.len() + cache.code_files);
//!     Ok::<(), einloom::Error>(())
//! })?;
//! # Ok::<(), einloom::Error>(())
//! ```

use std::path::PathBuf;
use std::sync::LazyLock;

use einloom_core::settings;
use einloom_runtime::{Decisions, Entry, Folder, Store, Tuning};

use crate::backend::Target;
use crate::{Error, ErrorKind, Result};

/// What the cache holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cache {
    /// Where its decisions are, or would be.
    pub folder: PathBuf,
    /// Its decisions, for whatever processor and version.
    pub decisions: Vec<Decision>,
    /// How many of its decisions' files are damaged, unfinished or in another format.
    pub unusable: usize,
    /// The size of its decisions' files, unusable ones included.
    pub bytes: u64,
    /// How many files of compiled GPU code lie in the folder `gpu`, beside the decisions'.
    pub code_files: usize,
    /// Their size.
    pub code_bytes: u64,
}

/// The outcome of tuning one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Decision {
    /// The names of the ops that the kernel came from, or `variants` and the names of a routine's.
    pub ops: String,
    /// The position of the schedule or the variant that won. Zero is the heuristic's, or the first.
    pub candidate: usize,
    /// How many times as fast as the heuristic's that was.
    pub speedup: f64,
    /// The version of einloom that it holds for.
    pub version: String,
    /// The processor or GPU that it holds for.
    pub processor: String,
    /// The instruction set that it holds for.
    pub isa: String,
    /// The number of threads that it holds for.
    pub threads: usize,
}

/// Reads the cache.
pub fn cache() -> Result<Cache> {
    let (store, code) = folders()?;
    let listing = store.list().map_err(|cause| Error::in_file(ErrorKind::Io, store.folder(), cause))?;
    let decision = |Entry { key, ops, candidate, speedup }| {
        let einloom_runtime::Key { version, processor, isa, threads, .. } = key;
        Decision { ops, candidate, speedup, version, processor, isa, threads }
    };
    let decisions = listing.entries.into_iter().map(decision).collect();
    let code = code.files().map_err(|cause| Error::in_file(ErrorKind::Io, code.path(), cause))?;
    Ok(Cache {
        folder: store.folder().into(),
        decisions,
        unusable: listing.unusable,
        bytes: listing.bytes,
        code_files: code.len(),
        code_bytes: code.iter().map(|(_, bytes)| bytes).sum(),
    })
}

/// Removes the cache's files, and no others, and gives their number. Running processes keep what they have read.
pub fn clear_cache() -> Result<usize> {
    let (store, code) = folders()?;
    let decisions = store.clear().map_err(|cause| Error::in_file(ErrorKind::Io, store.folder(), cause))?;
    Ok(decisions + code.clear().map_err(|cause| Error::in_file(ErrorKind::Io, code.path(), cause))?)
}

fn folders() -> Result<(Store, Folder)> {
    let cache_dir = settings::cache_path().map_err(Error::settings)?;
    Ok((Store::under(&cache_dir), Folder::gpu_code(&cache_dir)))
}

/// How the settings have schedules chosen now, on this thread.
pub(crate) fn current(target: Target) -> Result<Tuning<'static>> {
    static MEMORY: LazyLock<Decisions> = LazyLock::new(Decisions::default);
    Ok(Tuning {
        forced: settings::schedule().map_err(Error::settings)?,
        memory: &MEMORY,
        cache_dir: settings::cache_path().ok(),
        tune: settings::tune(),
        isa: target.name(),
        threads: settings::threads().map_err(Error::settings)?,
    })
}
