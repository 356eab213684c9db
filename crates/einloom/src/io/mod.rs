//! Saving and loading tensors.

mod atomic;
#[cfg(feature = "numpy")]
mod npy;
#[cfg(feature = "numpy")]
mod npz;
mod safetensors;

#[cfg(feature = "numpy")]
pub use self::npy::{read_npy, write_npy};
#[cfg(feature = "numpy")]
pub use self::npz::{read_npz, write_npz};
pub use self::safetensors::{load, read, save};
