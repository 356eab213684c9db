//! Compiles CUDA C to a GPU's machine code, which any driver of the same major version loads, unlike newer PTX.

#![expect(unsafe_code, reason = "foreign calls")]

mod library;

use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

use self::library::Handle;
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

struct Program(Handle);

/// The functions that give the size of something that a program has, and then its bytes.
type Output =
    (unsafe fn(Handle, *mut usize) -> Result<(), GpuError>, unsafe fn(Handle, *mut u8) -> Result<(), GpuError>);

impl Compiler {
    /// Loads NVRTC, for GPUs of an architecture such as 90, which is `sm_90`.
    pub fn new(architecture: i32) -> Result<Compiler, GpuError> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: every version has this function, which writes two integers.
        unsafe { library::version(&mut major, &mut minor) }?;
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
        self.compile(source)?.output((library::cubin_size, library::cubin))
    }

    /// The PTX that the machine code of `source` is made from.
    pub fn ptx(&self, source: &str) -> Result<String, GpuError> {
        self.compile(source)?.text((library::ptx_size, library::ptx))
    }

    fn compile(&self, source: &str) -> Result<Program, GpuError> {
        let terminated = |text: &str| CString::new(text).map_err(|error| GpuError::Driver(error.to_string()));
        let options = self.options.iter().map(|option| terminated(option)).collect::<Result<Vec<_>, _>>()?;
        let (source, options) = (terminated(source)?, Vec::from_iter(options.iter().map(|option| option.as_ptr())));
        let mut handle = null_mut();
        // SAFETY: both strings are terminated, and there are no headers.
        unsafe { library::create(&mut handle, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()) }?;
        let program = Program(handle);
        // SAFETY: the program, its source and the options are alive.
        match unsafe { library::compile(program.0, options.len() as c_int, options.as_ptr()) } {
            Err(GpuError::Driver(status)) => {
                let log = program.text((library::log_size, library::log))?;
                Err(GpuError::Driver(format!("NVRTC cannot compile a kernel ({status}): {log}")))
            }
            outcome => outcome.map(|()| program),
        }
    }
}

impl Program {
    fn output(&self, (measure, fetch): Output) -> Result<Vec<u8>, GpuError> {
        let mut size = 0;
        // SAFETY: the program is alive, and its output is given the room that it asks for.
        unsafe {
            measure(self.0, &mut size)?;
            let mut bytes = vec![0; size];
            fetch(self.0, bytes.as_mut_ptr()).map(|()| bytes)
        }
    }

    fn text(&self, output: Output) -> Result<String, GpuError> {
        Ok(String::from_utf8_lossy(&self.output(output)?).trim_end_matches('\0').trim_end().into())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is the only handle of the program.
        let _ = unsafe { library::destroy(&mut self.0) };
    }
}

fn architectures() -> Result<Vec<c_int>, GpuError> {
    let mut count = 0;
    // SAFETY: the list is given the room that it asks for.
    unsafe {
        library::architecture_count(&mut count)?;
        let mut architectures = vec![0; count as usize];
        library::architectures(architectures.as_mut_ptr()).map(|()| architectures)
    }
}
