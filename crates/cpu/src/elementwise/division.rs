//! Division of integers, for which there is no instruction.

use einloom_core::{DType, Kind};

use super::convert::{convert, low_word, truncated};
use super::integer::{ordered, product};
use crate::vector::{Type, Unary, Value};

/// The truncated quotient, or anything where the divisor is zero.
pub(super) fn quotient<'b>(x: Value<'b>, y: Value<'b>, dtype: DType) -> Value<'b> {
    let (last, is_signed) = (8 * x.ty().size() as i64 - 1, dtype.kind() == Kind::Signed);
    let sign = |value: Value<'b>| if is_signed { value.shift_right_signed(last) } else { value.splat(0) };
    let signed = |size: Value<'b>, sign: Value<'b>| if is_signed { (size ^ sign) - sign } else { size };
    let size = match y.as_constant().filter(|&bits| bits != 0) {
        Some(bits) if is_signed && bits >> last == 1 => {
            by_constant(signed(x, sign(x)), bits.wrapping_neg() & x.ty().ones())
        }
        Some(bits) => by_constant(signed(x, sign(x)), bits),
        None if x.ty() == Type::I64 => of_wide(signed(x, sign(x)), signed(y, sign(y))),
        None => return of_narrow(x, y, dtype),
    };
    signed(size, sign(x) ^ sign(y))
}

/// Of unsigned lanes, by Granlund and Montgomery's multiplication with a reciprocal that is one bit longer than they are.
fn by_constant(x: Value, divisor: u64) -> Value {
    if divisor.is_power_of_two() {
        return x >> i64::from(divisor.ilog2());
    }
    let bits = divisor.ilog2() + 1;
    let excess = ((1_u128 << bits) - u128::from(divisor)) << (8 * x.ty().size());
    let upper = upper_product(x, (excess / u128::from(divisor) + 1) as u64);
    (upper + ((x - upper) >> 1)) >> i64::from(bits - 1)
}

/// The upper half of the whole product of unsigned lanes.
fn upper_product(x: Value, factor: u64) -> Value {
    const LOWER: i64 = 0xffff_ffff;
    let (pairs, [low, high]) = (x.bitcast(Type::I64), [factor as i64 & LOWER, (factor >> 32) as i64]);
    if x.ty() == Type::I32 {
        return (((pairs * low) >> 32) | (((pairs >> 32) * low) & !LOWER)).bitcast(Type::I32);
    }
    let middle = (x >> 32) * low + ((x * low) >> 32);
    (x >> 32) * high + (middle >> 32) + ((x * high + (middle & LOWER)) >> 32)
}

/// That of 32-bit lanes is exact in doubles. They go half a register at a time.
fn of_narrow<'b>(x: Value<'b>, y: Value<'b>, dtype: DType) -> Value<'b> {
    let lower = |x, y| {
        let exact = (convert(x, dtype, DType::F64) / convert(y, dtype, DType::F64)).unary(Unary::Truncate);
        low_word(exact).convert(Type::I32)
    };
    let half = x.builder.capacity(Type::F64);
    if x.builder.lanes() <= half {
        return lower(x, y);
    }
    let [upper_x, upper_y] = [x, y].map(|value| value.shuffle(value, |lane| lane ^ half));
    lower(x, y).shuffle(lower(upper_x, upper_y), |lane| if lane < half { lane } else { lane + half })
}

/// Of unsigned 64-bit lanes. An estimate in doubles that is never too high has 48 good bits, so after two, at most one is
/// lacking.
fn of_wide<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let float = |value| convert(value, DType::U64, DType::F64);
    let inverse = (1.0 - 8.0 * f64::EPSILON) / float(y);
    let first = truncated(float(x) * inverse);
    let left = x - product(first, y);
    let second = low_word((float(left) * inverse).floor()) & 0xffff_ffff;
    let left = left - product(second, y);
    first + second + ordered(left, DType::U64).lt(ordered(y, DType::U64)).select(x.splat(0), 1)
}
