//! The device at hand under other limits, so that small programs reach what only large ones, or other devices, would.

use std::sync::Arc;

use einloom_gpu::shader::Shader;
use einloom_gpu::{Buffer, Code, Command, Description, Driver, Gpu, GpuError};
use einloom_loops::gpu::Limits;

use crate::driver;

/// The device as it is.
pub fn plain() -> Gpu {
    Gpu::new(driver())
}

/// A device on which nearly every loop is too long, and nearly every kernel too large.
pub fn cramped() -> Gpu {
    refitted(|limits| Limits { threads: 64, shared_bytes: 4 << 10, arguments: 5, workgroups: 2, turns: 48, ..limits })
}

/// A device that wants as much parallel work as a large card does.
pub fn wide() -> Gpu {
    refitted(|limits| Limits { workgroups: 1024, ..limits })
}

fn refitted(change: impl FnOnce(Limits) -> Limits) -> Gpu {
    let driver = driver();
    let description = Description { limits: change(driver.description().limits), ..driver.description().clone() };
    Gpu::new(Arc::new(Refitted { driver, description }))
}

struct Refitted {
    driver: Arc<dyn Driver>,
    description: Description,
}

impl Driver for Refitted {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>, GpuError> {
        // No kernel may count on fresh memory being zero.
        let buffer = self.driver.allocate(bytes)?;
        self.driver.write(&*buffer, &vec![0xff; bytes]).map(|()| buffer)
    }

    fn write(&self, buffer: &dyn Buffer, bytes: &[u8]) -> Result<(), GpuError> {
        self.driver.write(buffer, bytes)
    }

    fn read(&self, buffer: &dyn Buffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.driver.read(buffer, bytes)
    }

    fn source(&self, shader: &Shader) -> String {
        self.driver.source(shader)
    }

    fn compile(&self, shader: &Shader) -> Result<Arc<dyn Code>, GpuError> {
        let shared_bytes: usize = shader.shared.iter().map(|(ty, len)| ty.size() * len).sum();
        assert!(shared_bytes <= self.description.limits.shared_bytes, "{shared_bytes} bytes are shared");
        self.driver.compile(shader)
    }

    fn submit(&self, commands: &[Command]) -> Result<(), GpuError> {
        self.driver.submit(commands)
    }

    fn finish(&self) -> Result<(), GpuError> {
        self.driver.finish()
    }
}
