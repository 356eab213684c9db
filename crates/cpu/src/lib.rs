//! Turns loop nests into code for the host's processor.
//!
//! `emit` walks a kernel's nests and writes them in the `vector` IR, which knows no instruction set; `elementwise` and
//! `maths` say what each op is in that IR. Two `generator`s make machine code of it: `x86` is our own, and `portable`
//! goes through Cranelift. `executable` maps their code into memory.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![cfg_attr(
    not(any(target_arch = "x86_64", target_arch = "aarch64")),
    allow(dead_code, unused_imports, reason = "no generator is built for this processor")
)]

mod elementwise;
mod emit;
mod executable;
mod generator;
mod maths;
#[cfg(any(target_arch = "aarch64", all(target_arch = "x86_64", feature = "portable")))]
mod portable;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use einloom_runtime::Backend;

#[cfg(not(any(target_arch = "aarch64", all(target_arch = "x86_64", feature = "portable"))))]
mod portable {
    pub(crate) fn detect() -> Option<&'static dyn super::Backend> {
        None
    }

    pub(crate) use detect as verified;
}

/// The back end that runs unless another is asked for, if this build has one for the processor.
pub fn native() -> Option<&'static dyn Backend> {
    avx512().or_else(avx2).or_else(portable)
}

/// The back end for x86-64 with AVX2, FMA and F16C, if the processor has those.
pub fn avx2() -> Option<&'static dyn Backend> {
    #[cfg(target_arch = "x86_64")]
    return x86::detect(x86::Isa::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// The back end for x86-64 with AVX-512 F, VL, BW and DQ, if the processor has those.
pub fn avx512() -> Option<&'static dyn Backend> {
    #[cfg(target_arch = "x86_64")]
    return x86::detect(x86::Isa::Avx512);
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// The back end for vectors of 128 bits: on 64-bit Arm, and with the `portable` feature on x86-64 that has SSE4.2.
pub fn portable() -> Option<&'static dyn Backend> {
    portable::detect()
}

/// For tests: every back end that runs here, by name. The portable one verifies what it hands to Cranelift.
#[doc(hidden)]
pub fn backends() -> Vec<(&'static str, &'static dyn Backend)> {
    let all = [("avx2", avx2()), ("avx512", avx512()), ("portable", portable::verified())];
    all.into_iter().filter_map(|(name, backend)| Some((name, backend?))).collect()
}

/// The AVX-512 back end on any x86-64, for tests that only compile. Running its code panics where [`avx512`] is `None`.
#[cfg(target_arch = "x86_64")]
#[doc(hidden)]
pub fn avx512_unchecked() -> &'static dyn Backend {
    x86::backend(x86::Isa::Avx512)
}
