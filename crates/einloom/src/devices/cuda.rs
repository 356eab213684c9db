//! Shares memory with your own CUDA code, without copies. This has never run on a GPU.
//!
//! einloom launches its kernels on [`stream`], so whatever you launch there comes in order with them.

use std::sync::Arc;

use api::driver::{CudaSlice, CudaStream};
use einloom_core::settings::Device;
use einloom_core::{ArrayType, Layout};
/// The version of `cudarc` that einloom uses.
pub use einloom_gpu::cuda::api;
use einloom_gpu::cuda::{CudaBuffer, CudaDriver};
#[doc(hidden)]
pub use einloom_gpu::cuda::{ForeignStream, Loan};

use super::{Handle, gpus};
use crate::{Error, ErrorKind, Result, Tensor};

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

/// A view on another library's memory, as [`Tensor::from_memory`] gives one on the host.
#[doc(hidden)]
pub fn borrow(loan: Loan, ty: &ArrayType, strides: &[isize], offset: usize) -> Result<Tensor> {
    let (skipped, size) = (loan.offset(), ty.dtype.size());
    let buffer = gpus::driver::<CudaDriver>(Device::Cuda)?.borrow(loan);
    let (len, layout) =
        (buffer.raw().len() / size, Layout { strides: strides.into(), offset: skipped / size + offset });
    if !skipped.is_multiple_of(size) || !layout.fits(&ty.shape, len) {
        let cause = format_args!("cannot view {ty}: its elements are not aligned, or leave the memory");
        return Err(Error::new(ErrorKind::Type, cause));
    }
    let whole = gpus::adopt(Device::Cuda, &ty.with_shape([len]), Ok(buffer))?;
    Ok(Tensor::from_array(whole.array()?.view(ty.shape.clone(), layout)))
}

/// Has later work on [`stream`] wait for what `other` has been given so far.
#[doc(hidden)]
pub fn follow(other: ForeignStream) -> Result<()> {
    gpus::driver::<CudaDriver>(Device::Cuda)?.follow(other).map_err(gpus::failure)
}

/// Has later work on `other` wait for what [`stream`] has been given so far.
#[doc(hidden)]
pub fn precede(other: ForeignStream) -> Result<()> {
    gpus::driver::<CudaDriver>(Device::Cuda)?.precede(other).map_err(gpus::failure)
}
