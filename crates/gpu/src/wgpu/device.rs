//! An open device: its queue, and its failures.

use std::sync::{Arc, OnceLock};

use pollster::block_on;
use wgpu::{ErrorFilter, Features};

use super::memory::raw;
use super::pipeline::Pipeline;
use super::{adapter, wgsl};
use crate::shader::Shader;
use crate::{Buffer, Code, Command, Description, Driver, GpuError};

/// A GPU that `wgpu` has opened.
pub struct WgpuDriver {
    pub(super) description: Description,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) limits: wgpu::Limits,
    /// Why the device was lost, once it is.
    loss: Arc<OnceLock<String>>,
}

impl WgpuDriver {
    /// See [`open`](super::open).
    pub fn open() -> Result<WgpuDriver, GpuError> {
        let adapter = adapter::best()?;
        let (description, limits) = (adapter::describe(&adapter), adapter.limits());
        let wanted = Features::SHADER_INT64 | Features::SHADER_F64 | Features::SUBGROUP | Features::PIPELINE_CACHE;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor))
            .map_err(|error| GpuError::Driver(format!("cannot open {}: {error}", description.name)))?;
        let loss = Arc::new(OnceLock::new());
        let report = Arc::clone(&loss);
        device.set_device_lost_callback(move |reason, message| {
            report.get_or_init(|| if message.is_empty() { format!("{reason:?}") } else { message });
        });
        Ok(WgpuDriver { description, device, queue, limits, loss })
    }

    /// The device, for making buffers and pipelines of one's own.
    pub fn device(&self) -> &wgpu::Device {
        &self.device
    }

    /// The queue that every kernel runs on.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.queue
    }

    /// Does work that asks for `bytes` of memory, and catches the errors that `wgpu` would otherwise panic with.
    pub(super) fn checked<R>(&self, bytes: usize, work: impl FnOnce() -> R) -> Result<R, GpuError> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let result = work();
        // What ran out of memory is invalid from then on, so that error comes first.
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| block_on(scope.pop())).collect();
        if let Some(cause) = self.loss.get() {
            return Err(GpuError::Driver(format!("{} was lost: {cause}", self.description.name)));
        }
        match errors.first() {
            None => Ok(result),
            Some(wgpu::Error::OutOfMemory { .. }) => Err(self.out_of_memory(bytes)),
            Some(error) => Err(GpuError::Driver(error.to_string())),
        }
    }

    pub(super) fn out_of_memory(&self, bytes: usize) -> GpuError {
        GpuError::OutOfMemory { name: self.description.name.clone(), bytes }
    }

    fn encode(&self, commands: &[Command]) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = None;
        for command in commands {
            match command {
                Command::Launch { code, arguments } => {
                    let pass =
                        pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
                    Pipeline::of(&**code).launch(&self.device, pass, arguments);
                }
                Command::Copy { source, offset, target, bytes } => {
                    pass = None;
                    encoder.copy_buffer_to_buffer(raw(&**source), *offset as u64, raw(&**target), 0, *bytes as u64);
                }
            }
        }
        drop(pass);
        encoder.finish()
    }
}

impl Driver for WgpuDriver {
    fn description(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<dyn Buffer>, GpuError> {
        Ok(Arc::new(self.storage(bytes)?))
    }

    fn write(&self, buffer: &dyn Buffer, bytes: &[u8]) -> Result<(), GpuError> {
        self.upload(raw(buffer), bytes)
    }

    fn read(&self, buffer: &dyn Buffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.download(raw(buffer), bytes)
    }

    fn source(&self, shader: &Shader) -> String {
        wgsl::print(shader, &self.limits).text
    }

    fn compile(&self, shader: &Shader) -> Result<Arc<dyn Code>, GpuError> {
        Ok(Arc::new(Pipeline::compile(self, shader)?))
    }

    fn submit(&self, commands: &[Command]) -> Result<(), GpuError> {
        self.checked(0, || {
            self.queue.submit([self.encode(commands)]);
        })
    }

    fn finish(&self) -> Result<(), GpuError> {
        // `Device::poll` panics if the device is lost, and the one beneath it does not.
        let core = self.device.as_core().expect("the device is a native one");
        let waited = self.checked(0, || core.poll(wgpu::wgt::PollType::wait_indefinitely()))?;
        waited.map(drop).map_err(|error| GpuError::Driver(error.to_string()))
    }
}
