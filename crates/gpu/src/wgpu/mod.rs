//! GPUs through `wgpu`: Vulkan, Metal and DirectX 12.

mod adapter;
mod arrays;
mod cache;
mod device;
mod memory;
mod pipeline;
#[cfg(test)]
mod tests;
mod wgsl;

use std::sync::Arc;

pub use adapter::adapters;
pub use device::WgpuDriver;
pub use memory::WgpuBuffer;
/// The version of `wgpu` that buffers are shared with.
pub use wgpu as api;

use crate::{Driver, GpuError};

/// Opens the best adapter among those that `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` allow.
pub fn open() -> Result<Arc<dyn Driver>, GpuError> {
    Ok(Arc::new(WgpuDriver::open()?))
}
