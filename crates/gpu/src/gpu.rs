//! An open device: its driver, its pool of buffers, and the programs that it compiles.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use einloom_core::Array;
use einloom_graph::Program;
use einloom_runtime::{Accelerator, Alias, Executable, MemoryUse, RuntimeError, Stage, Tuning, describe_gpu, gpu_plan};

use crate::executor::Executor;
use crate::memory::Pool;
use crate::{Buffer, Command, Description, Driver, GpuError, compile};

/// The most submissions that the host may be ahead by. Each keeps some of its memory until the device has run it.
const MAX_BACKLOG: usize = 64;

/// A GPU. Its clones share everything.
#[derive(Clone)]
pub struct Gpu(Arc<State>);

struct State {
    driver: Arc<dyn Driver>,
    pool: Mutex<Pool>,
    compiled: compile::Compiled,
    /// The submissions since the host last waited.
    backlog: AtomicUsize,
}

impl Gpu {
    /// The device that `driver` has opened.
    pub fn new(driver: Arc<dyn Driver>) -> Gpu {
        Gpu(Arc::new(State {
            driver,
            pool: Mutex::default(),
            compiled: Default::default(),
            backlog: AtomicUsize::new(0),
        }))
    }

    /// Its driver.
    pub fn driver(&self) -> &dyn Driver {
        &*self.0.driver
    }

    /// What it is, and what it offers.
    pub fn description(&self) -> &Description {
        self.0.driver.description()
    }

    pub(crate) fn is(&self, other: &Gpu) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn pool(&self) -> MutexGuard<'_, Pool> {
        self.0.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn compiled(&self) -> &compile::Compiled {
        &self.0.compiled
    }

    pub(crate) fn submit(&self, commands: &[Command]) -> Result<(), GpuError> {
        if self.0.backlog.fetch_add(1, Ordering::Relaxed) >= MAX_BACKLOG {
            self.wait()?;
        }
        self.driver().submit(commands)
    }

    pub(crate) fn read(&self, buffer: &dyn Buffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.0.backlog.store(0, Ordering::Relaxed);
        self.driver().read(buffer, bytes)
    }

    pub(crate) fn wait(&self) -> Result<(), GpuError> {
        self.0.backlog.store(0, Ordering::Relaxed);
        self.driver().finish()
    }
}

impl Accelerator for Gpu {
    fn compile(
        &self,
        program: &Program,
        aliases: &[Alias],
        tuning: Option<&Tuning<'_>>,
    ) -> Result<Executable, RuntimeError> {
        #[cfg(feature = "cuda")]
        crate::cuda::dump(program, aliases)?;
        let plan = gpu_plan(program, aliases, &self.description().limits)?;
        Ok(Executable::offloaded(program, aliases, Executor::new(self, plan, tuning)?))
    }

    fn describe(&self, program: &Program, aliases: &[Alias], stage: Stage) -> Result<String, RuntimeError> {
        let source = |kernel: &_, arguments: &_| compile::source(self.driver(), kernel, arguments);
        describe_gpu(program, aliases, &self.description().limits, stage, &source)
    }

    fn receive(&self, array: &Array) -> Result<Array, RuntimeError> {
        self.description().require(array.dtype())?;
        if array.storage().is_from_device() && self.copy_of(array.storage()).is_some() {
            return Ok(array.clone());
        }
        Ok(self.writable(array, false)?.into_array(array.ty()))
    }

    fn finish(&self) -> Result<(), RuntimeError> {
        Ok(self.wait()?)
    }

    fn memory_use(&self) -> MemoryUse {
        self.pool().usage()
    }

    fn free_idle_memory(&self) {
        self.pool().free_idle();
    }
}
