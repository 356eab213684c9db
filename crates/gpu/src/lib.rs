//! Runs programs on GPUs.
//!
//! `emit` spreads a kernel's nests over the threads of workgroups, and writes them in the `shader` IR, which knows no
//! language. A [`Driver`] prints that as WGSL or CUDA C, compiles it and launches it. A [`Gpu`] runs whole
//! programs through one, on pooled `memory`.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.

#[cfg(all(test, feature = "wgpu"))]
extern crate self as einloom_gpu;

mod compile;
#[cfg(feature = "cuda")]
pub mod cuda;
mod devices;
mod driver;
pub mod elementwise;
mod emit;
mod error;
mod executor;
mod gpu;
mod maths;
mod memory;
mod parallel;
pub mod shader;
mod store;
#[cfg(feature = "wgpu")]
pub mod wgpu;

pub use driver::{Buffer, Code, Command, Description, Driver};
pub use error::GpuError;
pub use gpu::Gpu;
pub use memory::Allocation;
pub use store::Store;
