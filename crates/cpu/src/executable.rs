//! Generated code in memory, which is writable first and executable after, never both; and the way back out of it.
//!
//! Pages are never written again once they can run, so they need not be Apple's `MAP_JIT` kind, which are both.
#![allow(unsafe_code)]

use std::io;

use einloom_runtime::Code;
use region::{Allocation, Protection};
#[cfg(target_arch = "aarch64")]
use wasmtime_internal_jit_icache_coherence as coherence;

use crate::elementwise::Callout;

/// The vectors through which a call out of generated code takes two operands and gives a result.
pub(crate) const EXCHANGED: usize = 3;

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
    pages: Allocation,
    entry: usize,
    supported: bool,
    _callouts: Box<[Callout]>,
}

// SAFETY: the pages belong to no thread.
unsafe impl Send for MappedCode {}
// SAFETY: the pages are read-only.
unsafe impl Sync for MappedCode {}

impl MappedCode {
    pub fn new(Image { bytes, entry, supported, callouts }: Image) -> io::Result<MappedCode> {
        let mut pages = region::alloc(bytes.len(), Protection::READ_WRITE)?;
        // SAFETY: the pages are new, and have room for the bytes.
        unsafe { pages.as_mut_ptr::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        make_executable(&mut pages, bytes.len())?;
        Ok(MappedCode { pages, entry, supported, _callouts: callouts })
    }
}

/// On Arm, any core may still hold code that was at this address before, in its instruction cache or its pipeline. An
/// x86 processor sees to that by itself.
fn make_executable(pages: &mut Allocation, len: usize) -> io::Result<()> {
    let start = pages.as_ptr::<u8>();
    // SAFETY: the range lies in the pages. They are still writable, without which some processors fault here.
    #[cfg(target_arch = "aarch64")]
    unsafe { coherence::clear_cache(start.cast(), len) }.map_err(|error| io::Error::other(error.to_string()))?;
    // SAFETY: nothing else refers to the pages, and they are not written again.
    unsafe { region::protect(start, len, Protection::READ_EXECUTE) }?;
    #[cfg(target_arch = "aarch64")]
    coherence::pipeline_flush_mt().map_err(|error| io::Error::other(error.to_string()))?;
    Ok(())
}

impl Code for MappedCode {
    unsafe fn run(&self, arguments: &[*mut u8], coordinates: &[usize], scratch: *mut u8) {
        assert!(self.supported, "this processor lacks the instruction set that the code was compiled for");
        // SAFETY: the code at `entry` was generated with this signature, for features that the processor was found to
        // have, and it touches only the memory that the caller vouches for.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.pages.as_ptr::<u8>().add(self.entry));
            entry(arguments.as_ptr(), coordinates.as_ptr(), scratch);
        }
    }

    fn bytes(&self) -> usize {
        self.pages.len()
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
