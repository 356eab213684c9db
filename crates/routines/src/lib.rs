//! What is called rather than generated: sorts, Fourier transforms and large factorisations.
//!
//! Each is prepared once, for operands of known types, and then works on borrowed memory. The libraries behind them are
//! slow to instantiate, so each has a crate of its own that no change to einloom rebuilds.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

mod fourier;
mod integers;
#[cfg(feature = "linalg")]
mod matrices;
mod routine;
mod sort;

pub use einloom_fourier::Transform;
#[cfg(feature = "linalg")]
pub use einloom_linalg as linalg;
pub use routine::{Items, Routine};
pub use sort::{Comparator, Order};
