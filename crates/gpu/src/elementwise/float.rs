//! Floating-point arithmetic. Each op rounds to its dtype, and the 16-bit ones are computed in `f32`.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Unary};

use super::remainder::remainder;
use super::{constant, convert, width};
use crate::maths;
use crate::shader::{self, Value};

pub(super) fn unary(function: Unary, dtype: DType, held: Value) -> Value {
    match function {
        Unary::Real => return held,
        Unary::Imag => return held.splat(0),
        Unary::Neg => return (held.to_bits() ^ sign(dtype)).bitcast(held.ty()),
        Unary::Abs => return (held.to_bits() & !sign(dtype)).bitcast(held.ty()),
        _ => {}
    }
    let x = convert(held, dtype, dtype.accumulator());
    // Some devices lose the sign of a zero when they round.
    let round = |function| x.unary(function).with_sign_of(x);
    let result = match function {
        Unary::Sign => (x.abs().to_bits().eq(0) | x.is_nan()).select(x, x.splat(1.0).with_sign_of(x)),
        Unary::Floor => round(shader::Unary::Floor),
        Unary::Ceil => round(shader::Unary::Ceil),
        Unary::RoundEven => x.round_even(),
        Unary::RoundAway => {
            let whole = x.abs().floor();
            (x.abs() - whole).ge(0.5).select(whole + 1.0, whole).with_sign_of(x)
        }
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => 1.0 / x.sqrt(),
        _ => maths::unary(function, x),
    };
    convert(result, dtype.accumulator(), dtype)
}

pub(super) fn binary<'b>(function: Binary, dtype: DType, left: Value<'b>, right: Value<'b>) -> Value<'b> {
    let [x, y] = [left, right].map(|held| convert(held, dtype, dtype.accumulator()));
    let result = match function {
        Binary::Max => return (x.ge(y) | x.is_nan()).select(left, right),
        Binary::Min => return (x.le(y) | x.is_nan()).select(left, right),
        Binary::NextAfter => {
            let nan = constant(x.builder, Scalar::from_f64(dtype, f64::NAN));
            let next = next_after(dtype, left.to_bits(), right.to_bits()).bitcast(left.ty());
            return (x.is_nan() | y.is_nan()).select(nan, next);
        }
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div => x / y,
        Binary::Rem => remainder(x, y),
        _ => maths::binary(function, x, y),
    };
    convert(result, dtype.accumulator(), dtype)
}

/// On the bits of two numbers, so that it is right where a device takes subnormals for zero.
fn next_after<'b>(dtype: DType, from: Value<'b>, towards: Value<'b>) -> Value<'b> {
    let [size, goal] = [from, towards].map(|bits| bits & !sign(dtype));
    let grows = ((from ^ towards) & sign(dtype)).eq(0) & goal.gt(size);
    let next = size.eq(0).select((towards & sign(dtype)) | 1, grows.select(from + 1, from - 1));
    (from.eq(towards) | (size | goal).eq(0)).select(towards, next)
}

fn sign(dtype: DType) -> i64 {
    1 << (width(dtype) - 1)
}
