//! Dtypes, shapes, layouts, storage and settings.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.

mod array;
mod device;
mod division;
mod dtype;
mod gather;
mod layout;
mod minifloat;
mod nested;
mod number;
mod quiet;
mod scalar;
pub mod settings;
mod shape;
mod slab;
mod storage;
mod team;
mod types;
mod value_type;
mod window;

pub use array::Array;
pub use device::DeviceMemory;
pub use division::{CeilingDivision, cdiv};
pub use dtype::{DType, Element, Kind};
pub use half::{bf16, f16};
pub use layout::Layout;
pub use minifloat::{Minifloat, Specials};
pub use nested::Nested;
pub use num_complex::{Complex32, Complex64};
pub use number::{Integer, Number, Positions};
pub use quiet::{Quiet, Streams, quiet};
pub use scalar::Scalar;
pub use shape::{Axes, MAX_RANK, Shape, ShapeError};
pub use storage::{AllocationError, Memory, Storage, try_with_capacity};
pub use team::{Share, Team};
pub use types::{ArrayLike, ArrayType};
pub use value_type::{MAX_TUPLE_DEPTH, ParseTypeError, ValueType};
pub use window::{Padding, PerAxis, Sliding, Window, WindowError};
