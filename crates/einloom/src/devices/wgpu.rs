//! Shares buffers with your own `wgpu` code, without copies.
//!
//! einloom submits its kernels to [`queue`], so whatever you submit there comes in order with them.

use einloom_core::ArrayType;
use einloom_core::settings::Device;
/// The version of `wgpu` that einloom uses.
pub use einloom_gpu::wgpu::api;
use einloom_gpu::wgpu::{WgpuBuffer, WgpuDriver};

use super::{Handle, gpus};
use crate::{Result, Tensor};

/// The device that einloom has opened, on which to make buffers and pipelines.
pub fn device() -> Result<&'static api::Device> {
    gpus::driver(Device::Wgpu).map(WgpuDriver::device)
}

/// The queue of that device.
pub fn queue() -> Result<&'static api::Queue> {
    gpus::driver(Device::Wgpu).map(WgpuDriver::queue)
}

/// The buffer of a tensor, which is evaluated, uploaded or made dense if need be.
pub fn buffer(tensor: &Tensor) -> Result<Handle<api::Buffer>> {
    Handle::new(tensor, Device::Wgpu, |buffer| buffer.downcast_ref().map(WgpuBuffer::raw))
}

/// A tensor of the elements at the start of `buffer`, in row-major order. einloom never writes them, and nor should you
/// while the tensor, or a pending one that reads it, lives.
///
/// The buffer must be of [`device`], with the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
pub fn adopt(ty: &ArrayType, buffer: api::Buffer) -> Result<Tensor> {
    gpus::adopt(Device::Wgpu, ty, WgpuBuffer::new(buffer))
}
