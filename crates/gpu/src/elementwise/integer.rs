//! Integer arithmetic, which wraps at the dtype's own width and never traps.

use einloom_core::{DType, Kind};
use einloom_graph::{Binary, Unary};

use super::width;
use crate::shader::{self, Type, Value};

pub(super) fn unary(function: Unary, dtype: DType, x: Value) -> Value {
    let signed = dtype.kind() == Kind::Signed;
    match function {
        Unary::Neg => wrap(x.splat(0) - x, dtype),
        Unary::Not => wrap(!x, dtype),
        Unary::Abs if signed => wrap(x.max(x.splat(0) - x), dtype),
        Unary::Abs => x,
        Unary::Sign if signed => x.min(1).max(-1),
        Unary::Sign => x.min(1),
        Unary::Popcount | Unary::LeadingZeros => count_bits(function, dtype, x).convert(x.ty()),
        _ => unreachable!("{} is not defined on {dtype}", function.name()),
    }
}

pub(super) fn binary<'b>(function: Binary, dtype: DType, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (last, count) = (width(dtype) - 1, || unsigned(y, dtype));
    let unless_past_width = |shifted: Value<'b>| count().le(last).select(shifted, 0);
    let exact = match function {
        Binary::And => return x & y,
        Binary::Or => return x | y,
        Binary::Xor => return x ^ y,
        Binary::Max => return x.max(y),
        Binary::Min => return x.min(y),
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div => y.eq(0).select(x.splat(-1), x / safe_divisor(dtype, x, y)),
        Binary::Rem => y.eq(0).select(x, x % safe_divisor(dtype, x, y)),
        Binary::Pow => power(dtype, x, y),
        Binary::ShiftLeft => unless_past_width(x << (y & last)),
        Binary::ShiftRightLogical => unless_past_width(unsigned(x, dtype) >> (count() & last)),
        Binary::ShiftRightArithmetic => {
            let x = signed(x, dtype);
            x >> count().min(last).bitcast(x.ty())
        }
        _ => unreachable!("{} is not defined on {dtype}", function.name()),
    };
    wrap(exact, dtype)
}

/// `y`, or one where it is zero or the quotient would overflow. The quotient by one is the wrapped one.
fn safe_divisor<'b>(dtype: DType, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let overflows = match dtype {
        DType::I32 | DType::I64 => x.eq(-1 << (width(dtype) - 1)) & y.eq(-1),
        _ => x.builder.truth(false),
    };
    (y.eq(0) | overflows).select(y.splat(1), y)
}

/// By squaring, for each bit of the exponent. The powers of 1 and -1 depend only on its lowest bit, whatever its sign.
fn power<'b>(dtype: DType, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let bits = y.as_constant().map_or(u64::BITS, |bits| u64::BITS - bits.leading_zeros());
    let power = (0..width(dtype).min(bits.into()))
        .rev()
        .fold(x.splat(1), |power, bit| power * power * (y & (1 << bit)).eq(0).select(x.splat(1), x));
    if dtype.kind() == Kind::Signed { (y.ge(0) | x.eq(1) | x.eq(-1)).select(power, 0) } else { power }
}

/// The count of ones, or of leading zeros, as a `U32`.
fn count_bits(function: Unary, dtype: DType, x: Value) -> Value {
    let bits = unsigned(x, dtype);
    let words = if bits.ty() == Type::U64 { vec![bits >> 32, bits] } else { vec![bits] };
    let words = words.into_iter().map(|word| word.convert(Type::U32));
    let count = if function == Unary::Popcount {
        words.map(|word| word.unary(shader::Unary::Popcount)).reduce(|upper, lower| upper + lower)
    } else {
        let zeros = words.map(|word| word.unary(shader::Unary::LeadingZeros));
        zeros.reduce(|upper, lower| upper + upper.eq(32).select(lower, 0)).map(|zeros| zeros - spare_bits(x, dtype))
    };
    count.expect("an integer has a word")
}

/// The low bits of an integer, as `dtype` is held.
pub(super) fn wrap(x: Value, dtype: DType) -> Value {
    if dtype.kind() == Kind::Signed { signed(x, dtype) } else { unsigned(x, dtype) }
}

/// As many low bits as `dtype` has, extended by the highest of them.
fn signed(x: Value, dtype: DType) -> Value {
    let spare = spare_bits(x, dtype);
    (x.bitcast(x.ty().signed()) << spare) >> spare
}

/// As many low bits as `dtype` has, extended by zeros.
fn unsigned(x: Value, dtype: DType) -> Value {
    if spare_bits(x, dtype) == 0 { x.to_bits() } else { x.to_bits() & !(-1 << width(dtype)) }
}

fn spare_bits(x: Value, dtype: DType) -> i64 {
    8 * x.ty().size() as i64 - width(dtype)
}
