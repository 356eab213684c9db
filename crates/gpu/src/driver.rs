//! What is asked of a GPU's programming interface.

use std::any::Any;
use std::sync::Arc;

use einloom_core::DType;
use einloom_core::settings::Device;
use einloom_schedule::gpu::{Limits, Product};

use crate::GpuError;
use crate::shader::{Floats, Shader};

/// One GPU, with one queue: whatever is asked of it, from any thread, happens in that order.
pub trait Driver: Any + Send + Sync {
    /// What the device is, and what it offers.
    fn description(&self) -> &Description;

    /// Memory for at least `bytes`, which may be none. It holds anything at first.
    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>, GpuError>;

    /// Overwrites the start of a buffer, and up to three bytes more.
    fn write(&self, buffer: &dyn Buffer, bytes: &[u8]) -> Result<(), GpuError>;

    /// Waits for all that was submitted, and reads the start of a buffer.
    fn read(&self, buffer: &dyn Buffer, bytes: &mut [u8]) -> Result<(), GpuError>;

    /// A shader in the device's language.
    fn source(&self, shader: &Shader) -> String;

    /// Compiles a shader. Its code takes a buffer for each parameter.
    fn compile(&self, shader: &Shader) -> Result<Arc<dyn Code>, GpuError>;

    /// The vendor's code for a matrix product, if there is any. It takes the kernel's arguments, as a shader would.
    fn product(&self, _: &Product) -> Result<Option<Arc<dyn Code>>, GpuError> {
        Ok(None)
    }

    /// Starts commands, each of which sees what those before it wrote. Their buffers and code may be dropped at once.
    fn submit(&self, commands: &[Command]) -> Result<(), GpuError>;

    /// Waits for all that was submitted.
    fn finish(&self) -> Result<(), GpuError>;
}

/// A device, and what it offers.
#[derive(Clone, Debug)]
pub struct Description {
    /// How it is reached.
    pub device: Device,
    /// Its maker's name for it.
    pub name: String,
    /// The interface and the driver, with its version.
    pub driver: String,
    /// Whether the host's processor stands in for it.
    pub is_software: bool,
    /// Its memory, where the interface tells.
    pub memory_bytes: Option<u64>,
    /// The dtypes that it can compute in.
    pub dtypes: Vec<DType>,
    /// What it promises of floats.
    pub floats: Floats,
    /// The sizes that kernels are fitted to.
    pub limits: Limits,
    /// The most work that should be submitted at once, where a watchdog times whole submissions: in nodes that kernels
    /// evaluate, and bytes that are copied.
    pub submission_work: Option<usize>,
}

impl Description {
    /// Fails unless the device can compute in `dtype`.
    pub fn require(&self, dtype: DType) -> Result<(), GpuError> {
        if self.dtypes.contains(&dtype.real()) {
            Ok(())
        } else {
            Err(GpuError::DType { name: self.name.clone(), dtype })
        }
    }
}

/// Memory on a device. Only the driver that made it knows its type.
pub trait Buffer: Any + Send + Sync {
    /// Its size, which is a multiple of four unless it is borrowed.
    fn bytes(&self) -> usize;

    /// Whether it is a caller's that programs may overwrite.
    fn is_donated(&self) -> bool {
        false
    }
}

/// A compiled kernel, with the size of its launch. Only the driver that made it knows its type.
pub trait Code: Any + Send + Sync {
    /// About how much of the host's memory it takes.
    fn bytes(&self) -> usize;
}

/// A step of a device's queue.
#[derive(Clone)]
pub enum Command {
    /// Runs a kernel. A buffer that it writes is none of its other arguments.
    Launch {
        /// The kernel.
        code: Arc<dyn Code>,
        /// Its arguments.
        arguments: Vec<Arc<dyn Buffer>>,
    },
    /// Copies to the start of another buffer.
    Copy {
        /// The buffer that is read.
        source: Arc<dyn Buffer>,
        /// Where reading starts: a multiple of four.
        offset: usize,
        /// The buffer that is written.
        target: Arc<dyn Buffer>,
        /// How much is copied: a multiple of four.
        bytes: usize,
    },
}
