//! Finds the driver and its GPUs, and describes what they offer.

#![expect(unsafe_code, reason = "foreign calls")]

use cudarc::driver::result::{self, device};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use einloom_core::DType;
use einloom_core::settings::Device;
use einloom_schedule::gpu::Limits;

use super::{Compiler, OLDEST, explain, no_driver, product};
use crate::shader::Floats;
use crate::{Description, GpuError};

/// Every GPU that `CUDA_VISIBLE_DEVICES` allows, in CUDA's order. It is an error if the first cannot be used; others
/// that cannot are left out.
pub fn gpus() -> Result<Vec<Description>, GpuError> {
    let (first, _) = examine(0)?;
    let others = (1..device::get_count()?).filter_map(|ordinal| Some(examine(ordinal).ok()?.0));
    Ok([first].into_iter().chain(others).collect())
}

/// What a GPU offers, and the compiler for it.
pub(super) fn examine(ordinal: i32) -> Result<(Description, Compiler), GpuError> {
    let ((major, minor), gpu) = (start()?, device::get(ordinal)?);
    // SAFETY: the driver gave this handle.
    let attribute = |attribute| unsafe { device::get_attribute(gpu, attribute) };
    let architecture = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let compiler = Compiler::new(architecture)?;
    let nvrtc = format!("NVRTC {}.{}", compiler.version.0, compiler.version.1);
    if compiler.version.0 > major {
        return Err(no_driver(format!("{nvrtc} is too new for NVIDIA's driver, which offers CUDA {major}.{minor}")));
    }

    let library = product::library_version().filter(|library| (OLDEST..=major).contains(&library.0));
    let cublas = library.map_or("no usable cuBLASLt".into(), |(major, minor)| format!("cuBLASLt {major}.{minor}"));
    let multiprocessors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
    let description = Description {
        name: device::get_name(gpu)?,
        driver: format!("CUDA {major}.{minor}, sm_{architecture}, {nvrtc}, {cublas}"),
        // SAFETY: as above.
        memory_bytes: Some(unsafe { device::total_mem(gpu) }? as u64),
        ..nameless(multiprocessors, library.is_some())
    };
    Ok((description, compiler))
}

/// All that kernels depend on.
pub(super) fn nameless(multiprocessors: usize, has_library: bool) -> Description {
    Description {
        device: Device::Cuda,
        name: String::new(),
        driver: String::new(),
        is_software: false,
        memory_bytes: None,
        dtypes: DType::ALL.to_vec(),
        floats: Floats::Ieee,
        submission_work: None,
        limits: Limits {
            threads: 256,
            subgroup: 32,
            // The most that a kernel can declare, on every architecture.
            shared_bytes: 48 << 10,
            // An eighth of the 4 KiB that parameters may take: each that is in use also costs registers.
            arguments: 64,
            // A multiprocessor holds at least 1,024 threads.
            workgroups: 4 * multiprocessors,
            // Few enough for a launch to end before a display's watchdog takes the device for hung.
            turns: 1 << 22,
            has_library,
        },
    }
}

/// Loads and starts the driver, and gives the major and minor version of CUDA that it offers.
fn start() -> Result<(i32, i32), GpuError> {
    // SAFETY: a library of this name is taken to be NVIDIA's.
    if !unsafe { sys::is_culib_present() } {
        return Err(no_driver("NVIDIA's driver (libcuda) is not installed, or not on the library path"));
    }
    result::init().map_err(|error| match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => GpuError::NoDevice { device: Device::Cuda, cause: explain(error) },
        _ => no_driver(explain(error)),
    })?;
    let mut version = 0;
    // SAFETY: every version has this function, which writes an integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if major < OLDEST {
        return Err(no_driver(format!("NVIDIA's driver offers CUDA {major}.{minor}: {OLDEST}.0 or later is needed")));
    }
    Ok((major, minor))
}
