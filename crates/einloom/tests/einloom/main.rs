//! Tests of the library through its public API.

mod checks;
mod derivatives;
mod files;
mod gradients;
mod jit;
mod laziness;
mod misuse;
#[cfg(feature = "numpy")]
mod numpy;
mod random;
mod stablehlo;
mod storage;
mod training;
mod values;
