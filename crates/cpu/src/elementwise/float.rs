//! Floating-point arithmetic. Each op rounds to its dtype, and a multiply and an add stay two ops.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Unary};

use super::{constant, convert};
use crate::maths;
use crate::vector::{self, Value};

pub(super) fn unary(function: Unary, dtype: DType, bits: Value) -> Value {
    let sign = 1 << (8 * dtype.size() - 1);
    let x = convert(bits, dtype, dtype.accumulator());
    let result = match function {
        Unary::Real => return bits,
        Unary::Imag => return bits.splat(0),
        Unary::Neg => return bits ^ sign,
        Unary::Abs => return bits & !sign,
        Unary::Sign => x.abs().gt(0.0).select(x.sign_bit() | 1.0, x),
        Unary::Floor => x.unary(vector::Unary::Floor),
        Unary::Ceil => x.unary(vector::Unary::Ceil),
        Unary::RoundEven => x.unary(vector::Unary::RoundEven),
        Unary::RoundAway => {
            let whole = x.unary(vector::Unary::Truncate);
            (x - whole).abs().ge(0.5).select(whole + (x.sign_bit() | 1.0), whole)
        }
        Unary::Sqrt => x.unary(vector::Unary::Sqrt),
        Unary::Rsqrt => 1.0 / x.unary(vector::Unary::Sqrt),
        _ => maths::unary(function, x),
    };
    convert(result, dtype.accumulator(), dtype)
}

pub(super) fn binary<'b>(function: Binary, dtype: DType, left: Value<'b>, right: Value<'b>) -> Value<'b> {
    let [x, y] = [left, right].map(|bits| convert(bits, dtype, dtype.accumulator()));
    let result = match function {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div => x / y,
        Binary::Max => passing_nan(x, y, Value::max),
        Binary::Min => passing_nan(x, y, Value::min),
        Binary::NextAfter => {
            let (from, towards, sign) = (left.to_bits(), right.to_bits(), 1 << (8 * dtype.size() - 1));
            let away = (x.lt(y) ^ x.gt(0.0)).select(from - 1, from + 1);
            let next = x.eq(y).select(towards, x.eq(0.0).select((towards & sign) | 1, away)).bitcast(left.ty());
            return (x.is_nan() | y.is_nan()).select(constant(x.builder, Scalar::from_f64(dtype, f64::NAN)), next);
        }
        _ => maths::binary(function, x, y),
    };
    convert(result, dtype.accumulator(), dtype)
}

/// `pick` passes on only a NaN in its second operand. That is `x`, so that an accumulator waits for the least work.
fn passing_nan<'b>(x: Value<'b>, y: Value<'b>, pick: fn(Value<'b>, Value<'b>) -> Value<'b>) -> Value<'b> {
    let is_number = |value: Value| {
        let infinity = value.splat(f64::INFINITY).as_constant();
        value.as_constant().is_some_and(|bits| Some(bits & !(value.top_bit() as u64)) <= infinity)
    };
    if is_number(x) {
        pick(x, y)
    } else if is_number(y) {
        pick(y, x)
    } else {
        y.is_nan().select(y, pick(y, x))
    }
}
