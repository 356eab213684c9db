//! Saving and loading tensors.

mod atomic;
mod safetensors;

pub use self::safetensors::{load, read, save};
