//! einloom behind XLA's two C interfaces: PJRT, as a device that runs whole programs, and the FFI, as one step of a
//! program of XLA's. Both compile and run a module as `host.rs` says.
//!
//! A host loads the library and calls [`GetPjrtApi`]. It has one device, which the settings choose. On the processor,
//! buffers are the host's memory, and programs run on the calling thread before the call returns. On a GPU, buffers are
//! its memory, and a call returns once its work is queued.
#![allow(unsafe_code)]

mod ffi;
mod host;
mod plugin;
mod subnormals;

pub use einloom_stablehlo::Callback;
pub use ffi::handle as ffi_handler;
pub use host::{Host, import, set_host};
pub use plugin::GetPjrtApi;
