//! What can go wrong on a GPU.

use einloom_core::settings::Device;
use einloom_core::{AllocationError, DType};
use einloom_runtime::RuntimeError;

/// A failure to find a GPU, to compile for it, or to run on it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// A library that the device needs is not installed.
    #[error("{device} has no driver: {cause}")]
    NoDriver {
        /// The kind of device.
        device: Device,
        /// What is missing.
        cause: String,
    },
    /// The driver finds nothing to run on.
    #[error("{device} finds no device: {cause}")]
    NoDevice {
        /// The kind of device.
        device: Device,
        /// What the driver said.
        cause: String,
    },
    /// The device has too little memory.
    #[error("out of device memory: {name} cannot allocate {bytes} bytes")]
    OutOfMemory {
        /// The device's name.
        name: String,
        /// The size that was refused.
        bytes: usize,
    },
    /// The device cannot compute in a dtype.
    #[error("{name} does not offer {dtype}: `cast` to a narrower dtype first")]
    DType {
        /// The device's name.
        name: String,
        /// The dtype.
        dtype: DType,
    },
    /// A program needs more than the device, or this back end, can do.
    #[error("{0}")]
    Unsupported(String),
    /// The driver reported a failure.
    #[error("the GPU's driver failed: {0}")]
    Driver(String),
}

impl From<GpuError> for AllocationError {
    fn from(error: GpuError) -> AllocationError {
        match error {
            GpuError::OutOfMemory { .. } => AllocationError::OutOfDeviceMemory(error.to_string()),
            _ => AllocationError::Device(error.to_string()),
        }
    }
}

impl From<GpuError> for RuntimeError {
    fn from(error: GpuError) -> RuntimeError {
        match error {
            GpuError::OutOfMemory { .. } => RuntimeError::Allocation(error.into()),
            GpuError::DType { .. } => RuntimeError::LacksDType(error.to_string()),
            _ => RuntimeError::Device(error.to_string()),
        }
    }
}
