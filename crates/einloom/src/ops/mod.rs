//! The ops on tensors, each a composition of primitives.

mod arithmetic;
mod complex;
mod convolution;
mod cumulative;
mod division;
mod dtypes;
mod einsum;
mod floats;
mod indexing;
mod joining;
mod maths;
mod operators;
mod padding;
mod pooling;
mod products;
mod promotion;
mod reductions;
mod segments;
mod sets;
mod sorting;
mod statistics;
mod views;

pub use convolution::ConvOptions;
pub use dtypes::{FloatInfo, IntegerInfo, can_cast, finfo, iinfo};
pub use einsum::{Einsum, Reduction, einsum};
pub(crate) use indexing::index_dtype;
pub use indexing::{AsIndices, At, AtMut, Index, IndexEntry, Indices};
pub use padding::PadMode;
pub(crate) use promotion::as_tensor;
pub use promotion::{Operand, result_type};
pub use reductions::{Over, keep};
pub use sets::Unique;
pub use sorting::Side;
