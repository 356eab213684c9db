//! The device at hand under other limits, so that small programs reach what only large ones, or other devices, would.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use einloom_gpu::shader::Shader;
use einloom_gpu::{Buffer, Code, Command, Description, Driver, Gpu, GpuError};
use einloom_schedule::gpu::Limits;

use crate::DRIVER;

/// The device as it is.
pub fn plain() -> Gpu {
    Gpu::new(DRIVER.clone())
}

/// A device on which nearly every loop is too long, and nearly every kernel too large. It has no subgroups.
pub fn cramped() -> Gpu {
    refitted(|limits| Limits {
        threads: 64,
        subgroup: 1,
        shared_bytes: 4 << 10,
        arguments: 5,
        workgroups: 2,
        turns: 48,
        ..limits
    })
}

/// A device that wants as much parallel work as a large card does.
pub fn wide() -> Gpu {
    refitted(|limits| Limits { workgroups: 1024, ..limits })
}

/// A device that a little work keeps busy.
pub fn narrow() -> Gpu {
    refitted(|limits| Limits { workgroups: 1, ..limits })
}

fn refitted(change: impl FnOnce(Limits) -> Limits) -> Gpu {
    watched(|description| description.limits = change(description.limits)).0
}

/// The device under another description, whose `memory_bytes` it keeps to, and what it is asked.
pub fn watched(change: impl FnOnce(&mut Description)) -> (Gpu, Arc<Refitted>) {
    let (driver, mut description) = (DRIVER.clone(), DRIVER.description().clone());
    change(&mut description);
    let refitted = Arc::new(Refitted { driver, description, log: Mutex::default() });
    (Gpu::new(refitted.clone()), refitted)
}

pub struct Refitted {
    driver: Arc<dyn Driver>,
    description: Description,
    log: Mutex<Log>,
}

#[derive(Default)]
pub struct Log {
    /// Every buffer that was allocated.
    pub buffers: Vec<Weak<dyn Buffer>>,
    /// For each submission, the addresses of the buffers that it names.
    pub submissions: Vec<Vec<usize>>,
    pub writes: usize,
    pub reads: usize,
    pub compilations: usize,
}

impl Refitted {
    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }
}

impl Driver for Refitted {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>, GpuError> {
        let taken: usize = self.log().buffers.iter().filter_map(Weak::upgrade).map(|buffer| buffer.bytes()).sum();
        if self.description.memory_bytes.is_some_and(|most| (taken + bytes) as u64 > most) {
            return Err(GpuError::OutOfMemory { name: self.description.name.clone(), bytes });
        }
        // No kernel may count on fresh memory being zero.
        let buffer = self.driver.allocate(bytes)?;
        self.log().buffers.push(Arc::downgrade(&buffer));
        self.driver.write(&*buffer, &vec![0xff; bytes]).map(|()| buffer)
    }

    fn write(&self, buffer: &dyn Buffer, bytes: &[u8]) -> Result<(), GpuError> {
        self.log().writes += 1;
        self.driver.write(buffer, bytes)
    }

    fn read(&self, buffer: &dyn Buffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.log().reads += 1;
        self.driver.read(buffer, bytes)
    }

    fn source(&self, shader: &Shader) -> String {
        self.driver.source(shader)
    }

    fn compile(&self, shader: &Shader) -> Result<Arc<dyn Code>, GpuError> {
        let shared_bytes: usize = shader.shared.iter().map(|(ty, len)| ty.size() * len).sum();
        assert!(shared_bytes <= self.description.limits.shared_bytes, "{shared_bytes} bytes are shared");
        self.log().compilations += 1;
        self.driver.compile(shader)
    }

    fn submit(&self, commands: &[Command]) -> Result<(), GpuError> {
        let buffers = commands.iter().flat_map(|command| match command {
            Command::Launch { arguments, .. } => Vec::from_iter(arguments),
            Command::Copy { source, target, .. } => vec![source, target],
        });
        self.log().submissions.push(buffers.map(|buffer| Arc::as_ptr(buffer).addr()).collect());
        self.driver.submit(commands)
    }

    fn finish(&self) -> Result<(), GpuError> {
        self.driver.finish()
    }
}
