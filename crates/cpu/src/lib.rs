//! Turns loop nests into code for the host's processor.
//!
//! `emit` walks a kernel's nests and writes them in the `vector` IR, which knows no instruction set; `elementwise` and
//! `maths` say what each op is in that IR; and `x86` selects instructions, allocates registers and encodes.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only x86-64 has an encoder"))]

mod elementwise;
mod emit;
mod maths;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use einloom_runtime::Backend;

/// The back end for x86-64 with AVX2, FMA and F16C, if the processor has those.
pub fn avx2() -> Option<&'static dyn Backend> {
    #[cfg(target_arch = "x86_64")]
    return x86::detect(x86::Isa::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// The back end for x86-64 with AVX-512 F, VL, BW and DQ, if the processor has those.
///
/// Its code has never run on real hardware, so its speed is unknown.
pub fn avx512() -> Option<&'static dyn Backend> {
    #[cfg(target_arch = "x86_64")]
    return x86::detect(x86::Isa::Avx512);
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// The AVX-512 back end on any x86-64, for tests that only compile. Running its code panics where [`avx512`] is `None`.
#[cfg(target_arch = "x86_64")]
#[doc(hidden)]
pub fn avx512_unchecked() -> &'static dyn Backend {
    x86::backend(x86::Isa::Avx512)
}
