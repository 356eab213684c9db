//! The logarithm, and the functions that are made of it.

use std::f64::consts::FRAC_1_SQRT_2;

use super::format::{aligner, by_type, exponent_bias, fraction_bits, ln_2};
use super::tables::LOG;
use crate::vector::Value;

/// `(n, m)` such that a positive, finite `x` is `2^n m`, with `m` between `√½` and `√2`.
pub(super) fn split(x: Value) -> (Value, Value) {
    let (shift, bits) = (fraction_bits(x), |number: f64| x.splat(number).to_bits());
    let subnormal = x.lt(by_type(x, f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let normal = subnormal.select(x * (1_i64 << shift) as f64, x);
    // This carries into the exponent from `√2` on.
    let carried = normal.to_bits() + (bits(1.0) - bits(FRAC_1_SQRT_2));
    let aligned = ((carried >> shift) | bits(aligner(x))).bitcast(x.ty());
    let offset = aligner(x) + exponent_bias(x);
    let m = (carried & ((1 << shift) - 1)) + bits(FRAC_1_SQRT_2);
    (aligned - subnormal.select(x.splat(offset + shift as f64), offset), m.bitcast(x.ty()))
}

/// `ordinary` where `x` is positive and finite, and `log x` elsewhere.
fn with_limits<'b>(x: Value<'b>, ordinary: Value<'b>) -> Value<'b> {
    let limit = x.eq(0.0).select(x.splat(f64::NEG_INFINITY), x.lt(f64::INFINITY).select(ordinary, x));
    x.lt(0.0).select(x.splat(f64::NAN), limit)
}

/// `n ln 2 + 2 atanh s`, where `s = (m - 1) / (m + 1)`. As `2s = (m - 1) + s (1 - m)`, the largest term is exact.
pub(super) fn log(x: Value) -> Value {
    let ((n, m), [ln_2_high, ln_2_low]) = (split(x), ln_2(x));
    let deficit = 1.0 - m;
    let s = deficit / (-1.0 - m);
    let square = s * s;
    let small = s.mul_add(square.mul_add(LOG.at(square), deficit), n * ln_2_low);
    with_limits(x, n.mul_add(ln_2_high, small - deficit))
}
