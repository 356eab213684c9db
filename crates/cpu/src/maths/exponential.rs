//! The exponential, and the functions that are made of it.

use std::f64::consts::{LN_2, LOG2_E};

use super::format::{aligner, by_type, exponent_bias, fraction_bits, from_exponent, ln_2};
use super::tables::{EXP, TANH};
use crate::vector::Value;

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
        x * half.bitcast(x.ty()) * ((bits << shift) - half).bitcast(x.ty())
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
