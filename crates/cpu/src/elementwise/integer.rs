//! Integer arithmetic, which wraps at the dtype's own width and never traps.

use einloom_core::{DType, Kind};
use einloom_graph::{Binary, Unary};

use super::callout::{Function, call_where};
use super::division::quotient;
use crate::vector::{self, Type, Value};

/// A power of this many bits overflows for any base but -1, 0 and 1, and so is rare.
const POWER_BITS: i64 = 6;

pub(super) fn unary(function: Unary, dtype: DType, x: Value) -> Value {
    let (signed, width) = (dtype.kind() == Kind::Signed, 8 * dtype.size() as i64);
    match function {
        Unary::Neg => wrap(-x, dtype),
        Unary::Not => wrap(!x, dtype),
        Unary::Abs if signed => wrap(x.max(-x), dtype),
        Unary::Abs => x,
        Unary::Sign if signed => x.min(1).max(-1),
        Unary::Sign => x.eq(0).select(x, 1),
        Unary::Popcount => extend(x, dtype, Kind::Unsigned).unary(vector::Unary::Popcount),
        Unary::LeadingZeros => {
            let smeared = (0..width.ilog2()).fold(extend(x, dtype, Kind::Unsigned), |x, step| x | (x >> (1 << step)));
            x.splat(width) - smeared.unary(vector::Unary::Popcount)
        }
        _ => unreachable!("{} is not defined on {dtype}", function.name()),
    }
}

pub(super) fn binary<'b>(function: Binary, dtype: DType, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (unsigned, signed) = (|value| extend(value, dtype, Kind::Unsigned), |value| extend(value, dtype, Kind::Signed));
    let exact = match function {
        Binary::And => return x & y,
        Binary::Or => return x | y,
        Binary::Xor => return x ^ y,
        Binary::Max => return ordered(ordered(x, dtype).max(ordered(y, dtype)), dtype),
        Binary::Min => return ordered(ordered(x, dtype).min(ordered(y, dtype)), dtype),
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => product(x, y),
        Binary::Div => y.eq(0).select(x.splat(-1), quotient(x, y, dtype)),
        // Whatever the quotient by zero is, the remainder is `x`.
        Binary::Rem => x - product(quotient(x, y, dtype), y),
        Binary::Pow => {
            let factor = |bit: i64| (y & (1 << bit)).eq(0).select(x.splat(1), x);
            let power = (0..POWER_BITS).rev().map(factor).reduce(|power, next| product(product(power, power), next));
            let is_rare = (y >> POWER_BITS).ne(0);
            call_where(is_rare, Function::Binary(function), dtype, &[x, y], power.expect("there are bits"))
        }
        // A negative count is large in a lane too, so it shifts everything out.
        Binary::ShiftLeft => x << y,
        Binary::ShiftRightLogical => unsigned(x) >> y,
        Binary::ShiftRightArithmetic => signed(x).shift_right_signed(y),
        _ => unreachable!("{} is not defined on {dtype}", function.name()),
    };
    wrap(exact, dtype)
}

/// The product, wrapped to the lanes.
pub(super) fn product<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    if x.ty() == Type::I64 { x * y + (((x >> 32) * y + x * (y >> 32)) << 32) } else { x * y }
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
