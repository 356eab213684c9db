//! Floating-point arithmetic. Each op rounds to its dtype, and a multiply and an add stay two ops.

use einloom_core::DType;
use einloom_graph::{Binary, Unary};

use super::convert;
use crate::maths;
use crate::vector::{self, Value};

pub(super) fn unary(function: Unary, dtype: DType, bits: Value) -> Option<Value> {
    let sign = 1 << (8 * dtype.size() - 1);
    let x = convert(bits, dtype, dtype.accumulator());
    let result = match function {
        Unary::Real => return Some(bits),
        Unary::Imag => return Some(bits.splat(0)),
        Unary::Neg => return Some(bits ^ sign),
        Unary::Abs => return Some(bits & !sign),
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
        _ => maths::unary(function, x)?,
    };
    Some(convert(result, dtype.accumulator(), dtype))
}

pub(super) fn binary<'b>(function: Binary, dtype: DType, x: Value<'b>, y: Value<'b>) -> Option<Value<'b>> {
    let [x, y] = [x, y].map(|bits| convert(bits, dtype, dtype.accumulator()));
    let result = match function {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div => x / y,
        Binary::Max => passing_nan(x, y, Value::max),
        Binary::Min => passing_nan(x, y, Value::min),
        _ => maths::binary(function, x, y)?,
    };
    Some(convert(result, dtype.accumulator(), dtype))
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
