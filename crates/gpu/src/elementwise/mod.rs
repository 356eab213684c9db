//! What each elementwise op is, for each real dtype, in the shader IR.
//!
//! Values are held as [`Type::of`] their dtype. Only the 64-bit dtypes use 64-bit types, which many GPUs lack.

mod convert;
mod float;
mod integer;
mod remainder;

use einloom_core::{DType, Kind, Scalar};
use einloom_graph::{Binary, Comparison, Unary};

pub use self::convert::{bitcast, convert};
use crate::shader::{Builder, Type, Value};

/// A value that is known when the shader is written.
pub fn constant(builder: &Builder, value: Scalar) -> Value<'_> {
    let bits = if value.dtype().kind() == Kind::Signed { value.to_integer() as u64 } else { value.bits() as u64 };
    builder.bits(Type::of(value.dtype()), bits)
}

/// `function` of a value of `dtype`.
pub fn unary(function: Unary, dtype: DType, x: Value) -> Value {
    match dtype.kind() {
        Kind::Bool => !x,
        Kind::Signed | Kind::Unsigned => integer::unary(function, dtype, x),
        _ => float::unary(function, dtype, x),
    }
}

/// `function` of two values of `dtype`.
pub fn binary<'b>(function: Binary, dtype: DType, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    match (dtype.kind(), function) {
        (Kind::Bool, Binary::Add | Binary::Max | Binary::Or) => x | y,
        (Kind::Bool, Binary::Mul | Binary::Min | Binary::And) => x & y,
        (Kind::Bool, _) => x ^ y,
        (Kind::Signed | Kind::Unsigned, _) => integer::binary(function, dtype, x, y),
        _ => float::binary(function, dtype, x, y),
    }
}

/// A comparison of two values of `dtype`.
pub fn compare<'b>(comparison: Comparison, dtype: DType, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let number = if dtype == DType::Bool { DType::U32 } else { dtype.accumulator() };
    convert(x, dtype, number).compare(comparison, convert(y, dtype, number))
}

fn width(dtype: DType) -> i64 {
    8 * dtype.size() as i64
}
