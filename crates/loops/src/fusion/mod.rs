//! Fusion, at two levels: into registers by inlining, and into cache by sharing tiles.

pub(crate) mod cost;
pub(crate) mod group;
mod inline;
mod mask;
mod projection;
mod siblings;
mod span;
mod stranding;
pub(crate) mod tile;

pub use inline::inline;
