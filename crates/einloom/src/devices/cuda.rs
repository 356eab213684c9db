//! Shares memory with your own CUDA code, without copies. This has never run on a GPU.
//!
//! einloom launches its kernels on [`stream`], so whatever you launch there comes in order with them.

use std::sync::Arc;

use api::driver::{CudaSlice, CudaStream};
use einloom_core::ArrayType;
use einloom_core::settings::Device;
/// The version of `cudarc` that einloom uses.
pub use einloom_gpu::cuda::api;
use einloom_gpu::cuda::{CudaBuffer, CudaDriver};

use super::{Handle, gpus};
use crate::{Result, Tensor};

/// The stream that einloom has opened, on which to allocate and launch.
pub fn stream() -> Result<&'static Arc<CudaStream>> {
    gpus::driver(Device::Cuda).map(CudaDriver::stream)
}

/// The memory of a tensor, which is evaluated, uploaded or made dense if need be.
pub fn buffer(tensor: &Tensor) -> Result<Handle<CudaSlice<u8>>> {
    Handle::new(tensor, Device::Cuda, |buffer| buffer.downcast_ref().map(CudaBuffer::raw))
}

/// A tensor of the elements at the start of `slice`, in row-major order. einloom never writes them.
///
/// The slice must have been allocated on [`stream`], and its length must be a multiple of 4.
pub fn adopt(ty: &ArrayType, slice: CudaSlice<u8>) -> Result<Tensor> {
    gpus::adopt(Device::Cuda, ty, gpus::driver::<CudaDriver>(Device::Cuda)?.adopt(slice))
}
