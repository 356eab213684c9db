//! Compiles CUDA C to a GPU's machine code, which any driver of the same major version loads, unlike newer PTX.

#![expect(unsafe_code, reason = "foreign calls")]

use std::ffi::{CString, c_int};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use super::{OLDEST, no_driver};
use crate::{GpuError, Store};

/// Everything that rounding depends on. Only the first differs from NVRTC's defaults.
const ROUNDING: [&str; 4] = ["--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"];

/// NVRTC, set to compile for one architecture. It needs neither a GPU nor its driver.
#[derive(Clone, Debug)]
pub struct Compiler {
    /// Major and minor.
    pub(super) version: (i32, i32),
    options: Vec<String>,
}

struct Program(sys::nvrtcProgram);

impl Compiler {
    /// Loads NVRTC, for GPUs of an architecture such as 90, which is `sm_90`.
    pub fn new(architecture: i32) -> Result<Compiler, GpuError> {
        // SAFETY: a library of this name is taken to be NVIDIA's.
        if !unsafe { sys::is_culib_present() } {
            return Err(no_driver(
                "NVRTC (libnvrtc) is not on the library path: it comes with the CUDA toolkit, and with PyPI's \
                 nvidia-cuda-nvrtc",
            ));
        }
        let (mut major, mut minor) = (0, 0);
        // SAFETY: every version has this function, which writes two integers.
        unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.result()?;
        if major < OLDEST {
            return Err(no_driver(format!("NVRTC {major}.{minor} is too old: {OLDEST}.0 or later is needed")));
        }
        let known = architectures()?;
        if !known.contains(&architecture) {
            return Err(no_driver(format!(
                "NVRTC {major}.{minor} cannot compile for sm_{architecture}, only {known:?}"
            )));
        }
        let options = ROUNDING.map(String::from).into_iter().chain([format!("--gpu-architecture=sm_{architecture}")]);
        Ok(Compiler { version: (major, minor), options: options.collect() })
    }

    /// The machine code of `source`: from the cache on disk, if it is there.
    pub(super) fn cached(&self, source: &str) -> Result<Vec<u8>, GpuError> {
        let Compiler { version: (major, minor), options } = self;
        let (store, key) = (Store::current(), format!("NVRTC {major}.{minor} {}\n{source}", options.join(" ")));
        if let Some(cubin) = store.as_ref().and_then(|store| store.read(&key)) {
            return Ok(cubin);
        }
        let cubin = self.cubin(source)?;
        store.inspect(|store| store.write(&key, &cubin));
        Ok(cubin)
    }

    /// The machine code of `source`.
    pub fn cubin(&self, source: &str) -> Result<Vec<u8>, GpuError> {
        let (program, mut size) = (self.compile(source)?, 0);
        // SAFETY: the program is compiled, and its code is given the room that it asks for.
        unsafe {
            sys::nvrtcGetCUBINSize(program.0, &mut size).result()?;
            let mut cubin = vec![0_u8; size];
            sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()).result()?;
            Ok(cubin)
        }
    }

    /// The PTX that the machine code of `source` is made from.
    pub fn ptx(&self, source: &str) -> Result<String, GpuError> {
        let program = self.compile(source)?;
        // SAFETY: the program is alive.
        Ok(text(&unsafe { result::get_ptx(program.0) }?))
    }

    fn compile(&self, source: &str) -> Result<Program, GpuError> {
        let source = CString::new(source).map_err(|error| GpuError::Driver(error.to_string()))?;
        let program = Program(result::create_program(&source, Some(c"kernel.cu"))?);
        // SAFETY: the program and its source are alive.
        let Err(NvrtcError(status)) = (unsafe { result::compile_program(program.0, &self.options) }) else {
            return Ok(program);
        };
        // SAFETY: as above.
        let log = text(&unsafe { result::get_program_log(program.0) }?);
        Err(GpuError::Driver(format!("NVRTC cannot compile a kernel ({status:?}): {log}")))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is the only handle of the program.
        let _ = unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}

fn architectures() -> Result<Vec<c_int>, NvrtcError> {
    let mut count = 0;
    // SAFETY: the list is given the room that it asks for.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count).result()?;
        let mut architectures = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(architectures.as_mut_ptr()).result()?;
        Ok(architectures)
    }
}

fn text(characters: &[std::ffi::c_char]) -> String {
    let bytes = characters.iter().map(|character| character.to_ne_bytes()[0]).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&Vec::from_iter(bytes)).trim_end().into()
}

impl From<NvrtcError> for GpuError {
    fn from(NvrtcError(status): NvrtcError) -> GpuError {
        GpuError::Driver(format!("{status:?}"))
    }
}
