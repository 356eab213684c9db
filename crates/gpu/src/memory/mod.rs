//! A device's memory: where it comes from, and how arrays get into it.

mod pool;
mod transfer;

use std::any::Any;
use std::sync::Arc;

use einloom_core::settings::Device;
use einloom_core::{AllocationError, Array, ArrayType, DeviceMemory, Layout, Storage};
pub(crate) use pool::Pool;
use pool::Tag;

use crate::{Buffer, Gpu, GpuError};

/// The unit of a buffer's size, and of copies between buffers.
pub(crate) const WORD: usize = 4;

/// A buffer that goes back to its pool when it is dropped. While it has two owners, nothing writes it.
pub struct Allocation {
    gpu: Gpu,
    buffer: Arc<dyn Buffer>,
    /// `None` for a caller's buffer, which is never reused, and is written only if it is donated.
    tag: Option<Tag>,
}

impl Allocation {
    /// The driver's buffer, which may be larger than was asked for.
    pub fn buffer(&self) -> &Arc<dyn Buffer> {
        &self.buffer
    }

    /// The dense array of a type that starts here.
    pub(crate) fn into_array(self: Arc<Self>, ty: &ArrayType) -> Array {
        Array::from_storage(ty.clone(), Storage::on_device(ty.bytes(), self))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some(tag) = self.tag {
            self.gpu.pool().give_back(tag, self.buffer.clone());
        }
    }
}

impl DeviceMemory for Allocation {
    fn device(&self) -> Device {
        self.gpu.description().device
    }

    fn download(&self, bytes: &mut [u8]) -> Result<(), AllocationError> {
        Ok(self.gpu.read(&*self.buffer, bytes)?)
    }

    fn dense_copy(&self, ty: &ArrayType, layout: &Layout) -> Result<Arc<dyn DeviceMemory>, AllocationError> {
        Ok(self.gpu.dense_copy(self, ty, layout)?)
    }
}

/// Memory.
impl Gpu {
    /// The dense array at the start of a caller's buffer, which this device's driver can use.
    pub fn adopt(&self, ty: &ArrayType, buffer: Arc<dyn Buffer>) -> Result<Array, GpuError> {
        let (needed, given) = (ty.checked_bytes().unwrap_or(usize::MAX), buffer.bytes());
        if needed > given {
            return Err(GpuError::Unsupported(format!("a buffer of {given} bytes cannot hold {ty}")));
        }
        Ok(Arc::new(Allocation { gpu: self.clone(), buffer, tag: None }).into_array(ty))
    }

    /// This device's copy of some storage.
    pub(crate) fn copy_of(&self, storage: &Storage) -> Option<Arc<Allocation>> {
        let memory: Arc<dyn Any + Send + Sync> = storage.device_memory()?;
        memory.downcast::<Allocation>().ok().filter(|allocation| allocation.gpu.is(self))
    }

    /// Memory that holds anything at first.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>, GpuError> {
        let class = Pool::class(bytes);
        let reused = self.pool().take(class);
        let (tag, buffer) = match reused {
            Some(reused) => reused,
            None => {
                let buffer = self.grow(class).map_err(|error| match error {
                    GpuError::OutOfMemory { name, .. } => GpuError::OutOfMemory { name, bytes },
                    error => error,
                })?;
                (self.pool().enter(class), buffer)
            }
        };
        Ok(Arc::new(Allocation { gpu: self.clone(), buffer, tag: Some(tag) }))
    }

    fn grow(&self, bytes: usize) -> Result<Arc<dyn Buffer>, GpuError> {
        if self.pool().is_bloated() {
            self.pool().free_idle();
        }
        match self.driver().allocate(bytes) {
            Err(GpuError::OutOfMemory { .. }) if self.pool().usage().idle > 0 => {
                self.pool().free_idle();
                self.wait()?;
                self.driver().allocate(bytes)
            }
            outcome => outcome,
        }
    }
}
