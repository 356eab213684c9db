//! Changes of dtype.

use einloom::{DType, Tensor, finfo};

use super::{Op, wide};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::one("Cast", |call| cast(call, call.required("to"))).since(6),
    Op::one("CastLike", |call| cast(call, call.input(1).dtype())),
    Op::one("BitCast", bitcast),
];

fn cast(call: &Call, dtype: DType) -> Tensor {
    let (x, saturates) = (call.input(0), call.or("saturate", true));
    match dtype {
        DType::F8E8M0FNU => to_power_of_two(call, saturates),
        _ if dtype.is_narrow() && dtype.is_integer() && x.dtype().is_float() => {
            // The standard leaves a float that is out of range undefined, and its reference gives zero.
            let whole = wide(x).cast(DType::I32);
            whole.cast(dtype).cast(DType::I32).eq(&whole).select(whole, 0).cast(dtype)
        }
        _ if saturates => saturated(x, dtype),
        _ => x.cast(dtype),
    }
}

/// `x` in `dtype`. If that is a narrow float, what lies past its greatest number becomes that.
pub(super) fn saturated(x: &Tensor, dtype: DType) -> Tensor {
    match finfo(dtype).filter(|_| dtype.is_narrow()) {
        Some(limits) if x.dtype().is_float() => wide(x).clamp(limits.min, limits.max).cast(dtype),
        Some(_) => saturated(&x.cast(DType::F64), dtype),
        None => x.cast(dtype),
    }
}

/// The format that is an exponent alone. It has the biased exponents of `f64`, less a constant.
fn to_power_of_two(call: &Call, saturates: bool) -> Tensor {
    const MANTISSA_BITS: i64 = 52;
    const ONE: i64 = 1 << MANTISSA_BITS;
    const NAN: i64 = 255;
    let carry = call.choice("round_mode", &[("up", ONE - 1), ("down", 0), ("nearest", ONE / 2)]);
    let x = call.input(0).cast(DType::F64).abs();
    let code = ((x.bitcast(DType::I64) + carry) >> MANTISSA_BITS) - (1023 - 127);
    let (inside, least) = (code.clamp(0, NAN - 1), 2f64.powi(-127));
    let is_nan = if saturates { x.is_nan() } else { !(x.ge(least) & x.le(least.recip())) };
    is_nan.select(NAN, inside).cast(DType::U8).bitcast(DType::F8E8M0FNU)
}

fn bitcast(call: &Call) -> Tensor {
    let (x, dtype): (_, DType) = (call.input(0), call.required("to"));
    require!(x.dtype().size() == dtype.size(), "{} and {dtype} differ in width", x.dtype());
    match (x.dtype(), dtype) {
        (DType::Bool, _) => x.cast(DType::U8).bitcast(dtype),
        (_, DType::Bool) => x.bitcast(DType::U8).ne(0),
        _ => x.bitcast(dtype),
    }
}
