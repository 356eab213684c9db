//! NVIDIA's GPUs, through libraries that are loaded at run time: the driver, NVRTC, and cuBLASLt if it is there.
//!
//! This has never run on a GPU. NVRTC compiles its kernels, and its tests run against stand-ins for the libraries.

mod device;
mod discovery;
mod dump;
mod foreign;
mod kernel;
mod memory;
mod nvrtc;
mod product;
mod replay;
mod source;
mod staging;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The version of `cudarc` that buffers are shared with.
pub use cudarc as api;
use cudarc::driver::DriverError;
pub use device::CudaDriver;
pub use discovery::gpus;
pub(crate) use dump::dump;
use einloom_core::settings::Device;
pub use foreign::{ForeignStream, Loan};
pub use memory::CudaBuffer;
pub use nvrtc::Compiler;

use crate::{Driver, GpuError};

/// The oldest major version of each library that has every function which is called. `cudarc` panics if one is missing.
const OLDEST: i32 = 12;

/// Opens the first GPU among those that `CUDA_VISIBLE_DEVICES` allows.
pub fn open() -> Result<Arc<dyn Driver>, GpuError> {
    Ok(Arc::new(CudaDriver::open()?))
}

/// A number that stands for one buffer or one piece of code. Unlike an address, it is never used again.
fn identity() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn no_driver(cause: impl Into<String>) -> GpuError {
    GpuError::NoDriver { device: Device::Cuda, cause: cause.into() }
}

fn explain(error: DriverError) -> String {
    let text = error.error_string().map_or("unknown error".into(), |text| text.to_string_lossy());
    format!("{text} ({:?})", error.0)
}

impl From<DriverError> for GpuError {
    fn from(error: DriverError) -> GpuError {
        GpuError::Driver(explain(error))
    }
}
