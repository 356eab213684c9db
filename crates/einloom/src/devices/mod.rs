//! What programs can run on, and the memory of GPUs.
//!
//! A program runs on the device that its tensors are *committed* to by [`to_device`](crate::Tensor::to_device), and if
//! none is, on the one that the [settings](crate::settings) choose. Results stay there until they are read.
//!
//! ```
//! use einloom::prelude::*;
//!
//! let device = if einloom::devices::list(Device::Wgpu).is_ok() { Device::Wgpu } else { Device::Cpu };
//! let x = Tensor::from([1f32, 2.0]).to_device(device)?;
//! let y = &x * Tensor::from([3f32, 4.0]);
//! assert_eq!(y.device()?, device);
//! assert_eq!(y.to_vec::<f32>()?, [3.0, 8.0]);
//! # Ok::<(), einloom::Error>(())
//! ```

mod commitment;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg_attr(not(feature = "gpu"), path = "no_gpus.rs")]
mod gpus;
#[cfg(feature = "wgpu")]
pub mod wgpu;

pub(crate) use commitment::Commitment;
use einloom_core::settings::Device;
use einloom_core::{Array, DType};
pub use einloom_runtime::MemoryUse;
#[cfg(feature = "gpu")]
pub use gpus::Handle;
pub(crate) use gpus::accelerator;

use crate::backend::Target;
use crate::{Error, Result};

/// A processor or a GPU, and what it offers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// How it is reached.
    pub device: Device,
    /// Its maker's name for it.
    pub name: String,
    /// A GPU's interface and driver, or the instruction set of a processor's code.
    pub driver: String,
    /// Whether it is a GPU that the host's processor stands in for.
    pub is_software: bool,
    /// A GPU's memory, where the interface tells.
    pub memory_bytes: Option<u64>,
    /// The dtypes that it can compute in.
    pub dtypes: Vec<DType>,
}

/// Whatever `device` reaches, starting with the one that runs its programs. If there is none, the error says why.
pub fn list(device: Device) -> Result<Vec<Description>> {
    if device.is_gpu() {
        return gpus::list(device);
    }
    let driver = match Target::of(device)? {
        Target::Reference => "interpreter".into(),
        target => target.name(),
    };
    let (name, dtypes) = (einloom_runtime::processor(), DType::ALL.into());
    Ok(vec![Description { device, name, driver, is_software: false, memory_bytes: None, dtypes }])
}

/// The array itself if it was made on this GPU, or else a dense copy there.
#[doc(hidden)]
pub fn receive(device: Device, array: &Array) -> Result<Array> {
    accelerator(device)?.receive(array).map_err(Error::execution)
}

/// Waits until `device` has done all that it was given. Only timings need this, since reading a tensor waits for it.
pub fn finish(device: Device) -> Result<()> {
    if device.is_gpu() { accelerator(device)?.finish().map_err(Error::execution) } else { Ok(()) }
}

/// How much of a GPU's memory this process takes for tensors and for programs' intermediate values.
pub fn memory_use(device: Device) -> Result<MemoryUse> {
    Ok(accelerator(device)?.memory_use())
}

/// Gives back the memory that waits to be used again, for other libraries and processes: a GPU's
/// [idle](MemoryUse::idle) buffers, or on the host, dropped results and the calling thread's workspace.
pub fn free_idle_memory(device: Device) -> Result<()> {
    if device.is_gpu() {
        accelerator(device)?.free_idle_memory();
    } else {
        einloom_runtime::free_idle_memory();
    }
    finish(device)
}
