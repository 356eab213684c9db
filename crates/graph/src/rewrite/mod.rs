//! Passes from a program to an equivalent one. Each takes linear time, and applies inside regions too.

mod algebra;
mod bounds;
mod dead_code;
mod driver;
mod intervals;
mod masked;
mod pairs;
mod prefix;
mod scan;
mod selection;
mod simplify;
mod sort;
mod staging;

pub use bounds::hoist_bounds_checks;
pub(crate) use driver::replay;
pub use masked::{carry_masks, is_masked};
pub use pairs::split_complex;
pub use scan::scan_to_while;
pub use simplify::simplify;
pub use sort::sorts_to_rankings;
pub use staging::stage_collectives;
