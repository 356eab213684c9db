//! The way to the GPU back end, and to its buffers.

#![cfg_attr(not(any(feature = "cuda", feature = "wgpu")), expect(dead_code, reason = "only drivers share buffers"))]

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;

use einloom_core::ArrayType;
use einloom_core::settings::Device;
use einloom_gpu::{Allocation, Buffer, Driver, Gpu, GpuError};
use einloom_runtime::{Accelerator, RuntimeError};

use super::{Commitment, Description};
use crate::{Error, ErrorKind, Result, Tensor};

/// A tensor's buffer, for reading. While this lives, einloom neither writes the buffer nor reuses it.
///
/// The elements lie at its start, in row-major order and packed as on the host. It may be larger than they are.
pub struct Handle<B> {
    allocation: Arc<Allocation>,
    raw: fn(&dyn Any) -> Option<&B>,
}

impl<B> Handle<B> {
    /// `raw` looks into the buffers of the driver of `device`.
    pub(super) fn new(tensor: &Tensor, device: Device, raw: fn(&dyn Any) -> Option<&B>) -> Result<Handle<B>> {
        Commitment::from_iter([tensor.commitment(), Commitment::To(device)]).device()?;
        Ok(Handle { allocation: open(device)?.readable(tensor.array()?).map_err(Error::execution)?, raw })
    }
}

impl<B> Deref for Handle<B> {
    type Target = B;

    fn deref(&self) -> &B {
        (self.raw)(&**self.allocation.buffer()).expect("a driver has one type of buffer")
    }
}

pub(crate) fn accelerator(device: Device) -> Result<&'static dyn Accelerator> {
    Ok(open(device)?)
}

pub(super) fn list(device: Device) -> Result<Vec<Description>> {
    let public = |einloom_gpu::Description { device, name, driver, is_software, memory_bytes, dtypes, .. }| {
        Description { device, name, driver, is_software, memory_bytes, dtypes }
    };
    Ok(Gpu::list(device).map_err(failure)?.into_iter().map(public).collect())
}

pub(super) fn driver<D: Driver>(device: Device) -> Result<&'static D> {
    Ok((open(device)?.driver() as &dyn Any).downcast_ref().expect("a device has one type of driver"))
}

pub(super) fn adopt(device: Device, ty: &ArrayType, buffer: Result<impl Buffer, GpuError>) -> Result<Tensor> {
    let gpu = open(device)?;
    let array = buffer.and_then(|buffer| gpu.adopt(ty, Arc::new(buffer))).map_err(failure)?;
    Ok(Tensor::from_array(array.committed(Some(device))))
}

fn open(device: Device) -> Result<&'static Gpu> {
    if !device.is_gpu() {
        return Err(Error::new(ErrorKind::Device, format_args!("{device} is not a GPU")));
    }
    Gpu::open(device).map_err(failure)
}

pub(super) fn failure(error: GpuError) -> Error {
    Error::execution(RuntimeError::from(error))
}
