//! Turns loop nests into code for the host's processor.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.

use einloom_runtime::Backend;

/// The back end for x86-64 with AVX2, FMA and F16C. It is not written yet.
pub fn avx2() -> Option<&'static dyn Backend> {
    None
}
