//! Passes from a program to an equivalent one. Each takes linear time, and applies inside regions too.

mod algebra;
mod blocks;
mod bounds;
mod conditional_writes;
mod dead_code;
mod driver;
mod edges;
mod fourier;
mod intervals;
mod jacobi;
mod masked;
mod pairs;
mod prefix;
mod scan;
mod selection;
mod simplify;
mod sort;
mod sparse_sums;
mod staging;
mod unrolling;

pub use blocks::{Blocking, block_vast_arrays};
pub use bounds::hoist_bounds_checks;
pub use conditional_writes::confine_selects;
pub use driver::replay;
pub use edges::{LOW_FILLER, bound_masks};
pub use fourier::{Spectrum, expand_transforms};
pub use intervals::Interval;
pub use jacobi::expand_small_spectra;
pub use masked::{carry_masks, is_masked};
pub use pairs::split_complex;
pub use scan::scan_to_while;
pub use simplify::simplify;
pub use sort::sort_by_keys;
pub use sparse_sums::scatter_sparse_sums;
pub use staging::stage_collectives;
pub use unrolling::unroll_short_loops;
