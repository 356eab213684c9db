//! Compiles shaders, and launches them.

use std::any::Any;
use std::sync::Arc;

use einloom_core::DType;
use pollster::block_on;

use super::WgpuDriver;
use super::arrays::Binding;
use super::cache::Entry;
use super::memory::raw;
use super::wgsl::{self, Module};
use crate::shader::{Shader, Type};
use crate::{Buffer, Code, GpuError};

/// A guess at what a driver keeps of a pipeline, for each byte of its source.
const BYTES_PER_SOURCE_BYTE: usize = 16;

pub(super) struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    bindings: Vec<Binding>,
    grid: [u32; 2],
    bytes: usize,
}

impl Code for Pipeline {
    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Pipeline {
    pub fn of(code: &dyn Code) -> &Pipeline {
        (code as &dyn Any).downcast_ref().expect("the code is this driver's")
    }

    pub fn compile(driver: &WgpuDriver, shader: &Shader) -> Result<Pipeline, GpuError> {
        let (device, name) = (&driver.device, &driver.description.name);
        for (ty, dtype) in [(Type::F64, DType::F64), (Type::I64, DType::I64), (Type::U64, DType::U64)] {
            if shader.types.contains(&ty) && !driver.description.dtypes.contains(&dtype) {
                return Err(GpuError::DType { name: name.clone(), dtype });
            }
        }
        let Module { text, bindings, grid } = wgsl::print(shader, &driver.limits);
        let (needed, most) = (bindings.len(), driver.limits.max_storage_buffers_per_shader_stage as usize);
        if needed > most {
            let size = driver.limits.max_storage_buffer_binding_size;
            return Err(GpuError::Unsupported(format!(
                "a kernel's arrays need {needed} bindings of up to {size} bytes, but {name} offers {most}"
            )));
        }

        let (module, layout) = (module(driver, &text)?, driver.checked(0, || layout(device, &bindings))?);
        let entry = driver.checked(0, || Entry::open(device, &text))?;
        let cache = entry.as_ref().map(|entry| &entry.cache);
        let pipeline = driver.checked(0, || create(device, &module, &layout, cache))?;
        if let Some(entry) = entry {
            entry.save();
        }
        Ok(Pipeline { pipeline, layout, bindings, grid, bytes: BYTES_PER_SOURCE_BYTE * text.len() })
    }

    pub fn launch(&self, device: &wgpu::Device, pass: &mut wgpu::ComputePass, arguments: &[Arc<dyn Buffer>]) {
        let entries = self.bindings.iter().zip(0..).map(|(window, binding)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: raw(&*arguments[window.argument]),
                offset: window.offset,
                size: wgpu::BufferSize::new(window.bytes),
            }),
        });
        let entries: Vec<_> = entries.collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &self.layout, entries: &entries };
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &device.create_bind_group(&descriptor), &[]);
        pass.dispatch_workgroups(self.grid[0], self.grid[1], 1);
    }
}

fn layout(device: &wgpu::Device, bindings: &[Binding]) -> wgpu::BindGroupLayout {
    let entries = bindings.iter().zip(0..).map(|(window, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: !window.is_written },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    });
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &Vec::from_iter(entries) })
}

fn module(driver: &WgpuDriver, text: &str) -> Result<wgpu::ShaderModule, GpuError> {
    let descriptor = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(text.into()) };
    // Bounding would put a 64-bit counter in every loop, and keep drivers from unrolling any.
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
    let mut messages = Vec::new();
    let module = driver.checked(0, || {
        #[expect(unsafe_code)]
        // SAFETY: every loop that this crate writes ends, which is all that the missing check would enforce.
        let module = unsafe { driver.device.create_shader_module_trusted(descriptor, checks) };
        messages = block_on(module.get_compilation_info()).messages;
        module
    });
    // The error itself has no details.
    module.map_err(|error| messages.pop().map_or(error, |details| GpuError::Driver(details.message)))
}

fn create(
    device: &wgpu::Device,
    module: &wgpu::ShaderModule,
    layout: &wgpu::BindGroupLayout,
    cache: Option<&wgpu::PipelineCache>,
) -> wgpu::ComputePipeline {
    let layout = wgpu::PipelineLayoutDescriptor { label: None, bind_group_layouts: &[Some(layout)], immediate_size: 0 };
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&device.create_pipeline_layout(&layout)),
        module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache,
    })
}
