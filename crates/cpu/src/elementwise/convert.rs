//! Conversions between dtypes, and between the forms that a dtype has in memory and in lanes.

use einloom_core::{DType, Kind, Scalar};
use einloom_graph::Comparison;

use super::integer::{extend, wrap};
use super::{compare, constant, lane_type};
use crate::vector::{Type, Unary, Value};

/// The lanes of `dtype` from those that a load gave, which are zero-extended.
pub(crate) fn from_memory(x: Value, dtype: DType) -> Value {
    match dtype.kind() {
        Kind::Bool => x.gt(0).convert(x.builder.truth()),
        Kind::Signed => wrap(x, dtype),
        _ => x,
    }
}

/// The lanes whose low bytes are to be stored.
pub(crate) fn to_memory(x: Value, dtype: DType) -> Value {
    if dtype == DType::Bool { convert(x, dtype, DType::I32) } else { x }
}

pub(crate) fn bitcast(x: Value, to: DType) -> Value {
    extend(x.bitcast(lane_type(x.builder, to)), to, to.kind())
}

/// Follows [`Scalar::convert`].
pub(crate) fn convert<'b>(x: Value<'b>, from: DType, to: DType) -> Value<'b> {
    let builder = x.builder;
    let ty = lane_type(builder, to);
    match (from, to) {
        _ if from == to => x,
        (DType::Bool, _) => x.select(constant(builder, Scalar::one(to)), 0),
        (_, DType::Bool) => compare(Comparison::Ne, from, x, x.splat(0)),
        (DType::F16, _) => convert(x.widened_halves(), DType::F32, to),
        (DType::BF16, _) => convert((x << 16).bitcast(Type::F32), DType::F32, to),
        (_, DType::F16) => convert(x, from, DType::F32).unary_to(Unary::ToHalf, ty),
        (_, DType::BF16) => {
            let x = convert(x, from, DType::F32);
            let upper = x.to_bits() >> 16;
            // Rounding could carry a NaN's payload into its exponent, or leave none.
            x.is_nan().select(upper | 0x40, (x.to_bits() + 0x7fff + (upper & 1)) >> 16)
        }
        (DType::F32 | DType::F64, DType::F32 | DType::F64) => x.convert(ty),
        (DType::F32, DType::I64 | DType::U64) => saturate(x.convert(Type::F64), to),
        (DType::I64 | DType::U64, DType::F32) => {
            // The bits that a double may lose become one that it keeps, so that rounding twice does no harm.
            let sticky = (x | ((x & 0x7ff) + 0x7ff)) & !0x7ff;
            let is_short = (if from == DType::I64 { (x + (1 << 53)) >> 54 } else { x >> 53 }).eq(0);
            convert(is_short.select(x, sticky), from, DType::F64).convert(ty)
        }
        (DType::F32 | DType::F64, _) => saturate(x, to),
        // Both halves convert exactly, and are rounded once, together.
        (DType::U32, DType::F32 | DType::F64) => (x >> 16).convert(ty).mul_add(65536.0, (x & 0xffff).convert(ty)),
        (DType::I64 | DType::U64, DType::F64) => {
            // Each half becomes the last digits of a double, whose first are then taken away.
            let [high, low] = [84, 52].map(|exponent| 2_f64.powi(exponent));
            let (biased, bias) = if from == DType::I64 { (x ^ x.top_bit(), 2_f64.powi(63)) } else { (x, 0.0) };
            let digits = |half: Value<'b>, first: f64| (half | first.to_bits() as i64).bitcast(ty);
            (digits(biased >> 32, high) - (high + bias + low)) + digits(x & 0xffff_ffff, low)
        }
        (_, DType::F32 | DType::F64) => x.convert(ty),
        (DType::U32, DType::I64 | DType::U64) => x.convert(ty) & 0xffff_ffff,
        _ => wrap(x.convert(ty), to),
    }
}

/// Truncates floats to integers, with NaN as zero.
fn saturate(x: Value, to: DType) -> Value {
    const TOP_BIT: f64 = 2_147_483_648.0;
    let (lowest, highest) = (Scalar::lowest(to), Scalar::highest(to));
    let number = x.eq(x).select(x.max(lowest.to_f64()), 0.0);
    let mut whole = if to.size() == 8 { truncated(number) } else { number.convert(Type::I32) };
    if to == DType::U32 {
        whole = number.lt(TOP_BIT).select(whole, (number - TOP_BIT).convert(Type::I32) | whole.top_bit());
    }
    number.lt(highest.to_f64() + 1.0).select(whole, constant(x.builder, highest))
}

/// The 64-bit integer, signed or not, that a double is without its fraction.
pub(super) fn truncated(x: Value) -> Value {
    const WORD: f64 = 4_294_967_296.0;
    let whole = x.unary(Unary::Truncate);
    let upper = (whole * (1.0 / WORD)).floor();
    (low_word(upper) << 32) | (low_word(whole - upper * WORD) & 0xffff_ffff)
}

/// An `I64` whose lower half is that of the two's complement of a whole double of up to 51 bits.
pub(super) fn low_word(whole: Value) -> Value {
    (whole + (3_u64 << 51) as f64).to_bits()
}
