//! Generated code in memory, which is writable first and executable after, never both; and the way back out of it.
//!
//! Pages are never written again once they can run, so they need not be Apple's `MAP_JIT` kind, which are both.
#![allow(unsafe_code)]

use std::io;

use einloom_runtime::Code;
use memmap2::{Mmap, MmapMut};

use crate::elementwise::Callout;

/// The vectors through which a call out of generated code takes two operands and gives a result.
pub(crate) const EXCHANGED: usize = 3;
/// The least that a mapping takes.
const PAGE_BYTES: usize = if cfg!(all(target_vendor = "apple", target_arch = "aarch64")) { 16 << 10 } else { 4 << 10 };

/// Gives a function, or a function type, the convention of calls into and out of generated code. On x86-64 that is
/// System V's, on Windows too, so that there is one kind of frame.
macro_rules! with_convention {
    (type $name:ident = fn $parameters:tt;) => {
        #[cfg(target_arch = "x86_64")]
        type $name = unsafe extern "sysv64" fn $parameters;
        #[cfg(not(target_arch = "x86_64"))]
        type $name = unsafe extern "C" fn $parameters;
    };
    (fn $($function:tt)*) => {
        #[cfg(target_arch = "x86_64")]
        extern "sysv64" fn $($function)*
        #[cfg(not(target_arch = "x86_64"))]
        extern "C" fn $($function)*
    };
}
#[allow(unused_imports, reason = "only the portable tier has other calls")]
pub(crate) use with_convention;

with_convention! {
    type Entry = fn(*const *mut u8, *const usize, *mut u8);
}

/// Machine code that may be placed at the start of any page.
pub(crate) struct Image {
    pub bytes: Vec<u8>,
    /// Where among the bytes the code starts.
    pub entry: usize,
    /// Whether this processor has the instructions.
    pub supported: bool,
    /// The code points into this.
    pub callouts: Box<[Callout]>,
}

/// An image in pages of its own, which go back to the system when it is dropped.
pub(crate) struct MappedCode {
    memory: Mmap,
    entry: usize,
    supported: bool,
    _callouts: Box<[Callout]>,
}

impl MappedCode {
    pub fn new(Image { bytes, entry, supported, callouts }: Image) -> io::Result<MappedCode> {
        let mut memory = MmapMut::map_anon(bytes.len())?;
        memory.copy_from_slice(&bytes);
        Ok(MappedCode { memory: make_executable(memory)?, entry, supported, _callouts: callouts })
    }
}

/// An x86 processor keeps its instruction caches coherent by itself.
#[cfg(not(target_arch = "aarch64"))]
fn make_executable(memory: MmapMut) -> io::Result<Mmap> {
    memory.make_exec()
}

/// Any core may still hold, in its instruction cache or its pipeline, code that was at this address before. The cache is
/// cleared while the pages are writable, since some processors fault otherwise.
#[cfg(target_arch = "aarch64")]
fn make_executable(memory: MmapMut) -> io::Result<Mmap> {
    use wasmtime_internal_jit_icache_coherence::{clear_cache, pipeline_flush_mt};

    // SAFETY: the range is one live mapping.
    unsafe { clear_cache(memory.as_ptr().cast(), memory.len()) }
        .map_err(|error| io::Error::other(error.to_string()))?;
    let memory = memory.make_exec()?;
    pipeline_flush_mt().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(memory)
}

impl Code for MappedCode {
    unsafe fn run(&self, arguments: &[*mut u8], coordinates: &[usize], scratch: *mut u8) {
        assert!(self.supported, "this processor lacks the instruction set that the code was compiled for");
        // SAFETY: the code at `entry` was generated with this signature, for features that the processor was found to
        // have, and it touches only the memory that the caller vouches for.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.memory[self.entry..].as_ptr());
            entry(arguments.as_ptr(), coordinates.as_ptr(), scratch);
        }
    }

    fn bytes(&self) -> usize {
        self.memory.len().next_multiple_of(PAGE_BYTES)
    }
}

/// What generated code calls to apply a callout to vectors of this many bytes.
pub(crate) fn call_out_address<const BYTES: usize>() -> usize {
    with_convention! {
        fn call_out<const BYTES: usize>(callout: &Callout, [x, y, result]: &mut [[u8; BYTES]; EXCHANGED]) {
            callout.apply([x, y], result);
        }
    }
    (call_out::<BYTES> as *const ()).expose_provenance()
}
