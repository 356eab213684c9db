//! Conversions between dtypes.

use einloom_core::{DType, Scalar};
use einloom_graph::Comparison;

use super::integer::wrap;
use super::{compare, constant};
use crate::shader::{Floats, Op, Type, Unary, Value};

/// The fraction bits that `f32` has beyond those of `f16`.
const EXTRA_BITS: i64 = 13;

/// The difference between the biases of their exponents, in the exponent field of `f32`.
const EXTRA_BIAS: i64 = (127 - 15) << 23;

/// The same bits, as a dtype of the same size.
pub fn bitcast(x: Value, from: DType, to: DType) -> Value {
    debug_assert_eq!(from.size(), to.size());
    match (from, to) {
        _ if from == to => x,
        (DType::Bool, _) => convert(x, from, to),
        (_, DType::Bool) => (x & 1).ne(0),
        (_, DType::F32 | DType::F64) => x.bitcast(Type::of(to)),
        _ => wrap(x.bitcast(Type::of(to)), to),
    }
}

/// Follows [`Scalar::convert`].
pub fn convert(x: Value, from: DType, to: DType) -> Value {
    match (from, to) {
        _ if from == to => x,
        (DType::Bool, _) => x.select(constant(x.builder, Scalar::one(to)), 0),
        // Testing the bits finds subnormals too.
        (_, DType::Bool) if from.is_float() => (x.to_bits() & !(-1 << (8 * from.size() - 1))).ne(0),
        (_, DType::Bool) => compare(Comparison::Ne, from, x, x.splat(0)),
        (DType::F16, _) => convert(from_half(x), DType::F32, to),
        (DType::BF16, _) => convert((x << 16).bitcast(Type::F32), DType::F32, to),
        (_, DType::F16) => to_half(convert(x, from, DType::F32)),
        (_, DType::BF16) => {
            let x = convert(x, from, DType::F32);
            // Rounding could carry a NaN's payload into its exponent, or leave none.
            x.is_nan().select((x.to_bits() >> 16) | 0x40, shift_to_nearest(x.to_bits(), 16))
        }
        (_, DType::F32 | DType::F64) => x.convert(Type::of(to)),
        (DType::F32 | DType::F64, _) => saturate(x, to),
        _ => wrap(x.convert(Type::of(to)), to),
    }
}

/// Drops low bits, rounding to the nearest, with halves to even.
fn shift_to_nearest(bits: Value, count: i64) -> Value {
    (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count
}

fn from_half(half: Value) -> Value {
    if half.builder.floats == Floats::Ieee {
        return half.builder.pure(Op::Unary(Unary::FromHalf, half.id), Type::F32);
    }
    let size = half & 0x7fff;
    let subnormal = (size.convert(Type::F32) * 2_f64.powi(-24)).to_bits();
    let other = (size << EXTRA_BITS) + size.lt(0x7c00).select(size.splat(EXTRA_BIAS), 2 * EXTRA_BIAS);
    (size.lt(0x400).select(subnormal, other) | ((half & 0x8000) << 16)).bitcast(Type::F32)
}

fn to_half(x: Value) -> Value {
    if x.builder.floats == Floats::Ieee {
        return x.builder.pure(Op::Unary(Unary::ToHalf, x.id), Type::U32);
    }
    let size = x.abs().to_bits();
    // Floats near a half are as far apart as subnormal halves, so the sum does the rounding.
    let subnormal = (x.abs() + 0.5).to_bits() - x.splat(0.5).to_bits();
    let normal = shift_to_nearest(size - EXTRA_BIAS, EXTRA_BITS).min(0x7c00);
    let number = size.lt(EXTRA_BIAS + (1 << 23)).select(subnormal, normal);
    x.is_nan().select(size.splat(0x7e00), number) | (x.sign_bit() >> 16)
}

/// Truncates a float to the nearest integer that fits, with NaN as zero.
fn saturate(x: Value, to: DType) -> Value {
    let (lowest, highest) = (Scalar::lowest(to), Scalar::highest(to));
    let (is_low, is_high) = (x.lt(lowest.to_f64()), x.ge((highest.to_integer() + 1) as f64));
    let whole = (is_low | is_high | x.is_nan()).select(x.splat(0.0), x).convert(Type::of(to));
    is_low.select(constant(x.builder, lowest), is_high.select(constant(x.builder, highest), whole))
}
