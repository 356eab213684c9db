//! Runs programs on GPUs.
//!
//! `emit` spreads a kernel's nests over the threads of workgroups, and writes them in the `shader` IR, which knows no
//! language. A [`Driver`] prints that as WGSL or CUDA C, compiles it and launches it.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.

mod compile;
mod driver;
mod elementwise;
mod emit;
mod error;
mod maths;
pub mod shader;
mod store;
#[cfg(feature = "wgpu")]
pub mod wgpu;

pub use driver::{Buffer, Code, Command, Description, Driver};
pub use error::GpuError;
pub use store::Store;
