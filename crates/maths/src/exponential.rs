//! The exponential, and the functions that are made of it.

use std::f64::consts::{LN_2, LOG2_E};

use super::format::{aligner, by_type, exponent_bias, fraction_bits, from_exponent, ln_2, odd};
use super::pair::Pair;
use super::tables::{EXP, TANH};
use super::value::Value;

/// `2^n`, for an `n` of up to twice the range of exponents.
#[derive(Clone, Copy)]
pub(super) struct PowerOfTwo<'b> {
    n: Value<'b>,
    /// Has `n` plus twice the exponent's bias in its low bits.
    aligned: Value<'b>,
}

impl<'b> PowerOfTwo<'b> {
    /// The one nearest to `e^x`.
    fn near_exp(x: Value<'b>) -> PowerOfTwo<'b> {
        let offset = aligner(x) + 2.0 * exponent_bias(x);
        let aligned = x.mul_add(LOG2_E, offset);
        PowerOfTwo { n: aligned - offset, aligned }
    }

    /// Multiplies by each half of the power in turn, so that only the last product can overflow or be subnormal.
    pub fn times(self, x: Value<'b>) -> Value<'b> {
        let (bits, shift) = (self.aligned.to_bits(), fraction_bits(x));
        let half = (bits << (shift - 1)) & (-1 << shift);
        x * half.to_float() * ((bits << shift) - half).to_float()
    }
}

/// Beyond this, `e^x` is infinite, or so far below the subnormals that processors round it to zero at full speed.
fn saturation(x: Value) -> f64 {
    by_type(x, 150.0, 1000.0)
}

/// `2^n e^r`, where `r = x - n ln 2`.
pub(super) fn exp(x: Value) -> Value {
    let x = x.clamp(-saturation(x), saturation(x));
    let power = PowerOfTwo::near_exp(x);
    let r = ln_2(x).into_iter().fold(x, |r, part| power.n.mul_add(-part, r));
    power.times(EXP.at(r).mul_add(r, 1.0).mul_add(r, 1.0))
}

/// `e^x` as `2^n (1 + r + tail)`, where `r` is exact and `tail` is small.
fn expand(x: Pair) -> (PowerOfTwo, Value, Value) {
    let (power, [ln_2_high, ln_2_low]) = (PowerOfTwo::near_exp(x.high), ln_2(x.high));
    let (high, low) = (power.n.mul_add(-ln_2_high, x.high), power.n.mul_add(-ln_2_low, x.low));
    let r = high + low;
    (power, high, (r * r).mul_add(EXP.at(r), low))
}

/// `e^x` as a power of two and a factor near one, which has a few bits more than a float.
pub(super) fn precise_exp(x: Pair) -> (PowerOfTwo, Pair) {
    let limit = saturation(x.high);
    let (power, r, tail) =
        expand(Pair { high: x.high.clamp(-limit, limit), low: x.high.abs().lt(limit).select(x.low, 0.0) });
    (power, Pair::ordered_sum(r.splat(1.0), r).plus_small(tail).normalized())
}

/// `(2^n - 1) + 2^n r + 2^n tail`, all halved until the end, since `2^n` may overflow where the result does not.
pub(super) fn expm1(x: Value) -> Value {
    // Outside these limits the result is -1, or infinite.
    let (power, r, tail) = expand(x.clamp(-40.0, by_type(x, 89.0, 710.0)).into());
    let half = from_exponent(power.aligned - (exponent_bias(x) + 1.0));
    let result = half.mul_add(tail, half.mul_add(r, half - 0.5));
    // Halving would cost a subnormal its last bit, and a zero its sign.
    x.abs().lt(f64::EPSILON / 4.0).select(x, result + result)
}

/// In terms of `e^-|x|`, which never overflows.
pub(super) fn logistic(x: Value) -> Value {
    let decay = exp(x | -0.0);
    (Pair::from(x.lt(0.0).select(decay, 1.0)) / Pair::ordered_sum(x.splat(1.0), decay)).rounded()
}

pub(super) fn sinh(x: Value) -> Value {
    odd(x, |size| hyperbolic(size, -1.0))
}

pub(super) fn cosh(x: Value) -> Value {
    hyperbolic(x.abs(), 1.0)
}

/// `(e^size + sign e^-size) / 2`.
fn hyperbolic(size: Value, sign: f64) -> Value {
    /// From this `n` on, `4^-n` is lost beside one.
    const LOST: f64 = 32.0;
    let (power, rising) = precise_exp(size.into());
    let shrink = from_exponent(power.n.min(LOST).mul_add(-2.0, aligner(size) + exponent_bias(size)));
    power.times((rising + Pair::from(shrink * sign) / rising).rounded() * 0.5)
}

/// With `|x| = r + n ln 2 / 2` and `t = tanh r`, `e^2|x|` is `2^n (1 + t) / (1 - t)`. Rounding `n` down keeps every term
/// positive, so nothing cancels.
pub(super) fn tanh(x: Value) -> Value {
    /// From here on, the result rounds to one.
    const FLAT: f64 = 20.0;
    let size = x.splat(FLAT).min(x.abs());
    let n = (size * (2.0 * LOG2_E)).floor();
    let r = n.mul_add(-LN_2 / 2.0, size);
    let square = r * r;
    let t = (r * square).mul_add(TANH.at(square), r);
    let power = from_exponent(n + (aligner(x) + exponent_bias(x)));
    let numerator = t.mul_add(power + 1.0, power - 1.0);
    // Built on the numerator, the denominator shares its rounding error.
    (numerator / (numerator + t.mul_add(-2.0, 2.0))) | x.sign_bit()
}
