//! Loads NVRTC. `cudarc` would too, but on Windows it knows only the name of the version that it was built for.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, OS};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use libloading::Library;

use crate::GpuError;
use crate::cuda::{OLDEST, no_driver};

/// The newest major version that there is a name for.
const NEWEST: i32 = 13;

/// A program that NVRTC holds.
pub(super) type Handle = *mut c_void;

/// The names of NVRTC's file on a system, the best first.
fn names(system: &str) -> Vec<String> {
    let versioned = |major| match system {
        "windows" => format!("nvrtc64_{major}0_0.dll"),
        _ => format!("libnvrtc.so.{major}"),
    };
    [format!("{DLL_PREFIX}nvrtc{DLL_SUFFIX}")].into_iter().chain((OLDEST..=NEWEST).rev().map(versioned)).collect()
}

/// # Safety
/// `Function` is the type of the function of this name.
unsafe fn function<Function: Copy>(name: &str) -> Result<Function, GpuError> {
    // SAFETY: a library of such a name is taken to be NVIDIA's.
    static LIBRARY: LazyLock<Option<Library>> =
        LazyLock::new(|| names(OS).iter().find_map(|name| unsafe { Library::new(name) }.ok()));
    let library = LIBRARY.as_ref().ok_or_else(|| {
        no_driver(
            "NVRTC (libnvrtc) is not on the library path: it comes with the CUDA toolkit, and with PyPI's \
             nvidia-cuda-nvrtc",
        )
    })?;
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    let found = unsafe { library.get::<Function>(name) };
    found.map(|function| *function).map_err(|_| no_driver(format!("NVRTC lacks {name}")))
}

fn check(status: c_int) -> Result<(), GpuError> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: that is the function's type. It gives a string that lasts, for any status.
    let text = unsafe {
        CStr::from_ptr(function::<unsafe extern "C" fn(c_int) -> *const c_char>("nvrtcGetErrorString")?(status))
    };
    Err(GpuError::Driver(text.to_string_lossy().into()))
}

/// Declares functions of `nvrtc.h` that give a status.
macro_rules! functions {
    ($($name:ident = $symbol:ident($($parameter:ident: $type:ty),*);)*) => {$(
        pub(super) unsafe fn $name($($parameter: $type),*) -> Result<(), GpuError> {
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            // SAFETY: the type is the header's, and the caller keeps to the function's rules.
            check(unsafe { function::<Function>(stringify!($symbol))?($($parameter),*) })
        }
    )*};
}

functions! {
    version = nvrtcVersion(major: *mut c_int, minor: *mut c_int);
    architecture_count = nvrtcGetNumSupportedArchs(count: *mut c_int);
    architectures = nvrtcGetSupportedArchs(list: *mut c_int);
    create = nvrtcCreateProgram(
        program: *mut Handle, source: *const c_char, name: *const c_char,
        header_count: c_int, headers: *const *const c_char, header_names: *const *const c_char
    );
    compile = nvrtcCompileProgram(program: Handle, count: c_int, options: *const *const c_char);
    destroy = nvrtcDestroyProgram(program: *mut Handle);
    cubin_size = nvrtcGetCUBINSize(program: Handle, size: *mut usize);
    cubin = nvrtcGetCUBIN(program: Handle, bytes: *mut u8);
    ptx_size = nvrtcGetPTXSize(program: Handle, size: *mut usize);
    ptx = nvrtcGetPTX(program: Handle, bytes: *mut u8);
    log_size = nvrtcGetProgramLogSize(program: Handle, size: *mut usize);
    log = nvrtcGetProgramLog(program: Handle, bytes: *mut u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_major_version_has_its_own_name() {
        assert_eq!(names("windows")[1..], ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]);
        assert_eq!(names("linux")[1..], ["libnvrtc.so.13", "libnvrtc.so.12"]);
    }
}
