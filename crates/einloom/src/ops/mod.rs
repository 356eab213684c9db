//! The ops on tensors, each a composition of primitives.

mod arithmetic;
mod indexing;
mod maths;
mod operators;
mod products;
mod promotion;
mod reductions;
mod sorting;
mod views;
mod windows;

pub(crate) use indexing::index_dtype;
pub use indexing::{At, AtMut, Index, IndexEntry};
pub use promotion::Operand;
pub use reductions::{Over, keep};
pub use windows::ConvOptions;
