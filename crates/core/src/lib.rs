//! Dtypes, shapes, layouts, storage and settings.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.

mod array;
mod dtype;
mod layout;
mod scalar;
mod shape;
mod storage;
mod types;

pub use array::Array;
pub use dtype::{DType, Element, Kind};
pub use half::{bf16, f16};
pub use layout::Layout;
pub use num_complex::{Complex32, Complex64};
pub use scalar::Scalar;
pub use shape::{Axes, MAX_RANK, Shape, ShapeError};
pub use storage::{AllocationError, Storage};
pub use types::ArrayType;
