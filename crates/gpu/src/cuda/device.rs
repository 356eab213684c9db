//! An open GPU, and its one stream.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::{CudaContext, CudaEvent, CudaStream};
use einloom_schedule::gpu::Product;

use super::kernel::CudaCode;
use super::product::{Library, Matmul};
use super::replay::Replays;
use super::source::Source;
use super::staging::Staging;
use super::{Compiler, CudaBuffer, discovery};
use crate::shader::Shader;
use crate::{Buffer, Code, Command, Description, Driver, GpuError};

/// A GPU that CUDA has opened, in its primary context, which other libraries in the process share.
pub struct CudaDriver {
    pub(super) description: Description,
    compiler: Compiler,
    stream: Arc<CudaStream>,
    state: Mutex<State>,
}

/// What one thread at a time has. That also keeps the kernels of two products, which share a workspace, apart.
pub(super) struct State {
    replays: Replays,
    pub staging: Staging,
    /// What orders the stream with those of other libraries.
    pub handover: CudaEvent,
    /// It is started by the first product, since it is slow to start and takes memory.
    library: Option<Arc<Library>>,
}

impl CudaDriver {
    /// See [`open`](super::open).
    pub fn open() -> Result<CudaDriver, GpuError> {
        let (description, compiler) = discovery::examine(0)?;
        let context = CudaContext::new(0)?;
        #[expect(unsafe_code)]
        // SAFETY: the events order the use of a buffer by several streams, and only one ever runs anything.
        unsafe {
            context.disable_event_tracking()
        };
        let (stream, replays) = (context.new_stream()?, Replays::new(context.new_stream()?));
        let state =
            State { replays, staging: Staging::new(&stream)?, handover: context.new_event(None)?, library: None };
        Ok(CudaDriver { description, compiler, stream, state: Mutex::new(state) })
    }

    /// The stream that every kernel runs on. Work on another is ordered with it only by [`follow`](Self::follow) and
    /// [`precede`](Self::precede).
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// Waits for this thread's turn at the stream, and gives the thread its context.
    pub(super) fn turn(&self) -> Result<MutexGuard<'_, State>, GpuError> {
        self.stream.context().bind_to_thread()?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Driver for CudaDriver {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>, GpuError> {
        Ok(Arc::new(self.storage(bytes)?))
    }

    fn write(&self, buffer: &dyn Buffer, bytes: &[u8]) -> Result<(), GpuError> {
        self.upload(CudaBuffer::of(buffer), bytes)
    }

    fn read(&self, buffer: &dyn Buffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.download(CudaBuffer::of(buffer), bytes)
    }

    fn source(&self, shader: &Shader) -> String {
        Source(shader).to_string()
    }

    fn compile(&self, shader: &Shader) -> Result<Arc<dyn Code>, GpuError> {
        let cubin = self.compiler.cached(&self.source(shader))?;
        Ok(Arc::new(CudaCode::load(shader, cubin, &self.stream)?))
    }

    fn product(&self, product: &Product) -> Result<Option<Arc<dyn Code>>, GpuError> {
        if !self.description.limits.has_library {
            return Ok(None);
        }
        let mut state = self.turn()?;
        let library = match &mut state.library {
            Some(library) => library,
            none => none.insert(Arc::new(Library::start(self)?)),
        };
        Ok(Matmul::choose(library, product)?.map(|matmul| Arc::new(CudaCode::library(matmul)) as _))
    }

    fn submit(&self, commands: &[Command]) -> Result<(), GpuError> {
        self.turn()?.replays.submit(commands, &self.stream)
    }

    fn finish(&self) -> Result<(), GpuError> {
        Ok(self.stream.synchronize()?)
    }
}
