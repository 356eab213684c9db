//! Saving and loading tensors.

mod atomic;
mod npy;
mod npz;
mod safetensors;

pub use self::npy::{read_npy, write_npy};
pub use self::npz::{read_npz, write_npz};
pub use self::safetensors::{load, read, save};
