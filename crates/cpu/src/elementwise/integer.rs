//! Integer arithmetic, which wraps at the dtype's own width and never traps.

use einloom_core::{DType, Kind};
use einloom_graph::{Binary, Unary};

use super::convert;
use crate::vector::{self, Type, Value};

pub(super) fn unary(function: Unary, dtype: DType, x: Value) -> Option<Value> {
    let signed = dtype.kind() == Kind::Signed;
    Some(match function {
        Unary::Neg => wrap(-x, dtype),
        Unary::Not => wrap(!x, dtype),
        Unary::Abs if signed => wrap(x.max(-x), dtype),
        Unary::Abs => x,
        Unary::Sign if signed => x.min(1).max(-1),
        Unary::Sign => x.eq(0).select(x, 1),
        _ => return None,
    })
}

pub(super) fn binary<'b>(function: Binary, dtype: DType, x: Value<'b>, y: Value<'b>) -> Option<Value<'b>> {
    let (unsigned, signed) = (|value| extend(value, dtype, Kind::Unsigned), |value| extend(value, dtype, Kind::Signed));
    let exact = match function {
        Binary::And => return Some(x & y),
        Binary::Or => return Some(x | y),
        Binary::Xor => return Some(x ^ y),
        Binary::Max => return Some(ordered(ordered(x, dtype).max(ordered(y, dtype)), dtype)),
        Binary::Min => return Some(ordered(ordered(x, dtype).min(ordered(y, dtype)), dtype)),
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul if x.ty() == Type::I64 => x * y + (((x >> 32) * y + x * (y >> 32)) << 32),
        Binary::Mul => x * y,
        Binary::Div if x.ty() == Type::I32 => y.eq(0).select(x.splat(-1), quotient(x, y, dtype)),
        // Whatever the quotient by zero is, the remainder is `x`.
        Binary::Rem if x.ty() == Type::I32 => x - quotient(x, y, dtype) * y,
        // A negative count is large in a lane too, so it shifts everything out.
        Binary::ShiftLeft => x << y,
        Binary::ShiftRightLogical => unsigned(x) >> y,
        Binary::ShiftRightArithmetic => signed(x).shift_right_signed(y),
        _ => return None,
    };
    Some(wrap(exact, dtype))
}

/// The truncated quotient of 32-bit lanes, by way of doubles, in which it is exact. They go half a register at a time.
fn quotient<'b>(x: Value<'b>, y: Value<'b>, dtype: DType) -> Value<'b> {
    /// Adding this leaves an integer's two's complement in the low bits of a double.
    const ALIGN: f64 = (3u64 << 51) as f64;
    let lower = |x, y| {
        let exact = (convert(x, dtype, DType::F64) / convert(y, dtype, DType::F64)).unary(vector::Unary::Truncate);
        (exact + ALIGN).to_bits().convert(Type::I32)
    };
    let half = x.builder.capacity(Type::F64);
    if x.builder.lanes() <= half {
        return lower(x, y);
    }
    let [upper_x, upper_y] = [x, y].map(|value| value.shuffle(value, |lane| lane ^ half));
    lower(x, y).shuffle(lower(upper_x, upper_y), |lane| if lane < half { lane } else { lane + half })
}

/// Maps a dtype's order to that of signed lanes. It is its own inverse.
pub(super) fn ordered(x: Value, dtype: DType) -> Value {
    if matches!(dtype, DType::U32 | DType::U64) { x ^ x.top_bit() } else { x }
}

/// Cuts lanes to the width of `dtype`.
pub(super) fn wrap(x: Value, dtype: DType) -> Value {
    extend(x, dtype, dtype.kind())
}

/// Fills each lane from its low bits, as many as `dtype` has.
pub(super) fn extend(x: Value, dtype: DType, kind: Kind) -> Value {
    let spare = 8 * (x.ty().size() - dtype.size()) as i64;
    match kind {
        _ if spare == 0 => x,
        Kind::Signed => (x << spare).shift_right_signed(spare),
        _ => x & (x.ty().ones() >> spare) as i64,
    }
}
