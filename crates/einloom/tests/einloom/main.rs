//! Tests of the library through its public API.

mod assignments;
mod attention;
mod bindings;
mod checkpoints;
mod checks;
mod concurrency;
mod conversions;
mod data;
mod debugging;
mod derivatives;
mod devices;
mod distributed;
mod dtypes;
mod einsum;
mod files;
mod finite_differences;
mod fourier;
#[cfg(feature = "wgpu")]
mod gpus;
mod gradient_state;
mod gradients;
mod indexing;
mod integers;
mod jit;
mod layers;
mod laziness;
#[cfg(feature = "linalg")]
mod linalg;
mod lookups;
mod loops;
mod loss_scale;
mod misuse;
mod narrow_dtypes;
mod natural_rust;
mod numbers;
#[cfg(feature = "numpy")]
mod numpy;
mod optimisers;
mod ordered;
mod out_of_memory;
mod out_of_range;
mod printing;
mod random;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod resampling;
mod schedules;
mod serving;
mod sparse;
mod stablehlo;
mod storage;
mod table;
mod training;
mod transforms;
mod trees;
mod tuning;
mod values;
