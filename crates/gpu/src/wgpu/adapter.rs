//! Finds adapters, and describes what they offer.

use einloom_core::DType;
use einloom_core::settings::Device;
use einloom_schedule::gpu::Limits;
use pollster::block_on;
use wgpu::{Adapter, Backends, DeviceType, Features, Instance, InstanceDescriptor, InstanceFlags, RequestAdapterError};

use crate::shader::Floats;
use crate::{Description, GpuError};

/// Mesa's software driver silently ends a thread's loops after 65,535 turns in all. This leaves half of them for the
/// loops inside elementwise functions.
const SOFTWARE_TURNS: usize = 30_000;

/// Few enough for a launch to end before a watchdog takes the device for hung.
const HARDWARE_TURNS: usize = 1 << 22;

/// AMD's watchdog allows a submission two seconds. This takes under one on a GPU that evaluates ten billion nodes in each.
const SUBMISSION_WORK: usize = 1 << 33;

/// Every adapter of the interfaces that `WGPU_BACKEND` allows, the best first.
pub fn adapters() -> Vec<Description> {
    ranked(&instance()).iter().map(describe).collect()
}

pub(super) fn best() -> Result<Adapter, GpuError> {
    named(&instance(), &std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default())
}

/// The best adapter that has `wanted` in its name.
pub(super) fn named(instance: &Instance, wanted: &str) -> Result<Adapter, GpuError> {
    let adapters = ranked(instance);
    if adapters.is_empty() {
        return Err(why_none(instance));
    }
    let names: Vec<_> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
    match names.iter().position(|name| name.to_lowercase().contains(&wanted.to_lowercase())) {
        Some(position) => Ok(adapters[position].clone()),
        None => Err(GpuError::NoDevice {
            device: Device::Wgpu,
            cause: format!("WGPU_ADAPTER_NAME is {wanted:?}, but the adapters are {names:?}"),
        }),
    }
}

pub(super) fn instance() -> Instance {
    // A debug build would otherwise load validation layers, and give drivers debugging information.
    let descriptor =
        InstanceDescriptor { flags: InstanceFlags::empty(), ..InstanceDescriptor::new_without_display_handle() };
    Instance::new(descriptor.with_env())
}

fn ranked(instance: &Instance) -> Vec<Adapter> {
    let mut adapters = block_on(instance.enumerate_adapters(Backends::all()));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
}

fn why_none(instance: &Instance) -> GpuError {
    let (device, error) = (Device::Wgpu, block_on(instance.request_adapter(&Default::default())).err());
    let cause = error.as_ref().map_or_else(|| "there is no adapter".into(), ToString::to_string);
    match error {
        Some(RequestAdapterError::NotFound { active_backends, .. }) if active_backends.is_empty() => {
            GpuError::NoDriver { device, cause }
        }
        _ => GpuError::NoDevice { device, cause },
    }
}

/// The features that a dtype needs. Doubles are taken apart as 64-bit integers.
fn features_for(dtype: DType) -> Features {
    match dtype.real() {
        DType::I64 | DType::U64 => Features::SHADER_INT64,
        DType::F64 => Features::SHADER_INT64 | Features::SHADER_F64,
        _ => Features::empty(),
    }
}

pub(super) fn describe(adapter: &Adapter) -> Description {
    let (info, features, limits) = (adapter.get_info(), adapter.features(), adapter.limits());
    let is_software = info.device_type == DeviceType::Cpu;
    let threads = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x).min(256);
    Description {
        device: Device::Wgpu,
        driver: format!("{:?}, {} {}", info.backend, info.driver, info.driver_info).trim_end_matches([',', ' ']).into(),
        name: info.name,
        is_software,
        memory_bytes: None,
        dtypes: DType::ALL.iter().copied().filter(|&dtype| features.contains(features_for(dtype))).collect(),
        floats: Floats::Loose,
        submission_work: Some(SUBMISSION_WORK),
        limits: Limits {
            threads: 1 << threads.ilog2(),
            // The driver chooses a size for each kernel.
            subgroup: if features.contains(Features::SUBGROUP) { info.subgroup_min_size as usize } else { 1 },
            shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            // The rest are for arrays that take more than one binding.
            arguments: limits.max_storage_buffers_per_shader_stage.min(32) as usize * 3 / 4,
            workgroups: if is_software { 8 } else { 512 },
            turns: if is_software { SOFTWARE_TURNS } else { HARDWARE_TURNS },
            has_library: false,
        },
    }
}
