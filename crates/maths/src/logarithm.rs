//! The logarithm, and the functions that are made of it.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::exponential::precise_exp;
use super::format::{aligner, by_type, exponent_bias, fraction_bits, least_normal, ln_2, odd, root_epsilon};
use super::pair::Pair;
use super::tables::{LOG, PRECISE_LOG};
use super::value::Value;

/// `(n, m)` such that a positive, finite `x` is `2^n m`, with `m` between `√½` and `√2`.
fn split(x: Value) -> (Value, Value) {
    let (shift, bits) = (fraction_bits(x), |number: f64| x.splat(number).to_bits());
    let subnormal = x.lt(least_normal(x));
    let normal = subnormal.select(x * (1_i64 << shift) as f64, x);
    // This carries into the exponent from `√2` on.
    let carried = normal.to_bits() + (bits(1.0) - bits(FRAC_1_SQRT_2));
    let aligned = ((carried >> shift) | bits(aligner(x))).to_float();
    let offset = aligner(x) + exponent_bias(x);
    let m = (carried & ((1 << shift) - 1)) + bits(FRAC_1_SQRT_2);
    (aligned - subnormal.select(x.splat(offset + shift as f64), offset), m.to_float())
}

/// `ordinary` where `x` is positive and finite, and `log x` elsewhere.
fn with_limits<'b>(x: Value<'b>, ordinary: Value<'b>) -> Value<'b> {
    let limit = x.eq(0.0).select(x.splat(f64::NEG_INFINITY), x.lt(f64::INFINITY).select(ordinary, x));
    x.lt(0.0).select(x.splat(f64::NAN), limit)
}

pub(super) fn log(x: Value) -> Value {
    log_plus(x, None)
}

/// `n ln 2 + 2 atanh s`, where `s = (m - 1) / (m + 1)`. As `2s = (m - 1) + s (1 - m)`, the largest term is exact.
fn log_plus<'b>(x: Value<'b>, correction: Option<Value<'b>>) -> Value<'b> {
    let ((n, m), [ln_2_high, ln_2_low]) = (split(x), ln_2(x));
    let deficit = 1.0 - m;
    let s = deficit / (-1.0 - m);
    let square = s * s;
    let least = correction.map_or_else(|| n * ln_2_low, |correction| n.mul_add(ln_2_low, correction));
    let small = s.mul_add(square.mul_add(LOG.at(square), deficit), least);
    with_limits(x, n.mul_add(ln_2_high, small - deficit))
}

fn log_of_pair(x: Pair) -> Value {
    log_plus(x.high, Some(x.low / x.high))
}

/// The same series as [`log`], with enough bits to survive being multiplied by any exponent.
fn precise_log(x: Value) -> Pair {
    let ((n, m), [ln_2_high, ln_2_low]) = (split(x), ln_2(x));
    let s = (Pair::from(m - 1.0) / Pair::sum(m, x.splat(1.0))).normalized();
    let square = (s * s).normalized();
    let two_thirds_low = by_type(x, 2.0 / 3.0 - f64::from(2_f32 / 3.0), f64::EPSILON / 6.0);
    let series =
        Pair::ordered_sum(x.splat(2.0 / 3.0), square.high.mul_add(PRECISE_LOG.at(square.high), two_thirds_low));
    let whole = Pair::product(n, x.splat(ln_2_high)).plus_small(n * ln_2_low);
    let log = (whole + s * (square * series + 2.0)).normalized();
    Pair { high: with_limits(x, log.high), low: log.low }
}

pub(super) fn log1p(x: Value) -> Value {
    log_of_pair(Pair::sum(x, x.splat(1.0))) | x.sign_bit()
}

/// `e^(y log |x|)`, with the special cases of C's `pow`.
pub(super) fn pow<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (power, factor) = precise_exp(precise_log(x.abs()) * y.into());
    let size = (x.abs().eq(1.0) | y.eq(0.0)).select(x.splat(1.0), power.times(factor.high));
    let has_fraction = |value: Value<'b>| value.ne(value.floor());
    let is_odd = has_fraction(y * 0.5) & !has_fraction(y);
    let is_complex = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & has_fraction(y);
    is_complex.select(x.splat(f64::NAN), size | is_odd.select(x.sign_bit(), 0.0))
}

pub(super) fn asinh(x: Value) -> Value {
    odd(x, |size| inverse_hyperbolic(size, 1.0))
}

pub(super) fn acosh(x: Value) -> Value {
    x.lt(1.0).select(x.splat(f64::NAN), inverse_hyperbolic(x, -1.0))
}

/// `log(x + √(x² + sign))`, which is `log 2x` long before the square overflows.
fn inverse_hyperbolic(x: Value, sign: f64) -> Value {
    let is_large = x.gt(1.0 / root_epsilon(x));
    let sum = (Pair::product(x, x) + sign).normalized().sqrt() + Pair::from(x);
    log_of_pair(Pair::select(is_large, x.into(), sum)) + is_large.select(x.splat(LN_2), 0.0)
}

pub(super) fn atanh(x: Value) -> Value {
    let one = x.splat(1.0);
    odd(x, |size| log_of_pair(Pair::ordered_sum(one, size) / Pair::ordered_sum(one, -size)) * 0.5)
}
