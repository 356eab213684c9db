//! Saving and loading tensors, models and checkpoints.

mod atomic;
mod checkpoint;
mod matching;
#[cfg(feature = "numpy")]
pub(crate) mod npy;
#[cfg(feature = "numpy")]
pub(crate) mod npz;
mod raw;
mod safetensors;
pub(crate) mod spool;
mod trees;

pub use self::atomic::write_atomically;
pub use self::checkpoint::Checkpoint;
pub use self::matching::{LoadOptions, LoadReport};
#[cfg(feature = "numpy")]
pub use self::npy::{read_npy, write_npy};
#[cfg(feature = "numpy")]
pub use self::npz::{read_npz, write_npz};
#[doc(hidden)]
pub use self::raw::map_raw;
pub use self::raw::read_raw;
pub use self::safetensors::Reader;
pub use self::trees::{load, load_with, read, save};
use crate::{Tensor, Tree};

/// Tensors, each with its name.
type Named = Vec<(String, Tensor)>;

/// The leaves of `tree`, each named by `prefix` and its dotted path.
fn named(prefix: &str, tree: &impl Tree) -> Named {
    let mut leaves = Vec::new();
    tree.for_each(|path, leaf| leaves.push((format!("{prefix}{path}"), leaf.clone())));
    leaves
}
