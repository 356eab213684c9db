//! What storage knows of memory on a GPU.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::settings::Device;
use crate::{AllocationError, ArrayType, Layout};

/// The bytes of one [`Storage`](crate::Storage), on a device.
pub trait DeviceMemory: Any + Send + Sync {
    /// Where it is.
    fn device(&self) -> Device;

    /// Waits for whatever computes the bytes, and copies all of them.
    fn download(&self, bytes: &mut [u8]) -> Result<(), AllocationError>;

    /// New memory on the same device, with the elements of a view on this one in row-major order.
    fn dense_copy(&self, ty: &ArrayType, layout: &Layout) -> Result<Arc<dyn DeviceMemory>, AllocationError>;
}

impl fmt::Debug for dyn DeviceMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "memory on {}", self.device())
    }
}
