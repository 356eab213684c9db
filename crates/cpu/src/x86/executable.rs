//! Generated code in memory, which is writable first and executable after, never both; and the way back out of it.
#![allow(unsafe_code)]

use std::io;

use einloom_runtime::Code;
use memmap2::{Mmap, MmapMut};

use super::Isa;
use super::encode::{Assembly, EXCHANGED};
use crate::elementwise::Callout;

/// The System V convention serves on every system, so that there is one kind of frame.
type Entry = unsafe extern "sysv64" fn(arguments: *const *mut u8, coordinates: *const usize, scratch: *mut u8);

pub(super) struct MappedCode {
    memory: Mmap,
    entry: usize,
    /// Whether this processor has the instructions.
    supported: bool,
    /// The code points into this.
    _callouts: Box<[Callout]>,
}

impl MappedCode {
    pub fn new(assembly: Assembly) -> io::Result<MappedCode> {
        let (bytes, entry) = assembly.encode();
        let mut memory = MmapMut::map_anon(bytes.len())?;
        memory.copy_from_slice(&bytes);
        Ok(MappedCode {
            memory: memory.make_exec()?,
            entry,
            supported: assembly.isa.is_supported(),
            _callouts: assembly.callouts,
        })
    }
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
        self.memory.len().next_multiple_of(4096)
    }
}

/// What generated code calls to apply a callout.
pub(super) fn call_out_address(isa: Isa) -> usize {
    extern "sysv64" fn call_out<const BYTES: usize>(callout: &Callout, [x, y, result]: &mut [[u8; BYTES]; EXCHANGED]) {
        callout.apply([x, y], result);
    }
    let function = match isa {
        Isa::Avx2 => call_out::<{ Isa::Avx2.vector_bytes() }> as *const (),
        Isa::Avx512 => call_out::<{ Isa::Avx512.vector_bytes() }> as *const (),
    };
    function.expose_provenance()
}
