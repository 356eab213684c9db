//! The layout of floats, and the constants that depend on it.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::value::Value;

/// Whichever suits the type of `x`.
pub(super) fn by_type<T>(x: Value, single: T, double: T) -> T {
    if x.writer.is_single() { single } else { double }
}

pub(super) fn fraction_bits(x: Value) -> i64 {
    by_type(x, 23, 52)
}

pub(super) fn exponent_bias(x: Value) -> f64 {
    by_type(x, 127.0, 1023.0)
}

/// Adding this rounds a small number to an integer, and leaves its two's complement in the low bits of the sum.
pub(super) fn aligner(x: Value) -> f64 {
    (3_i64 << (fraction_bits(x) - 1)) as f64
}

/// `ln 2` as a float, and what that lacks. Without FMA, the first is cut short so that its product with any exponent is
/// exact.
pub(super) fn ln_2(x: Value) -> [f64; 2] {
    let unit = (1_u64 << by_type(x, 16, 42)) as f64;
    let high = if x.writer.has_fma() { by_type(x, f64::from(LN_2 as f32), LN_2) } else { (LN_2 * unit).floor() / unit };
    [high, (LN_2 - high) + 2.319_046_813_846_299_6e-17]
}

/// `π/2` as a sum of three floats. Each is rounded down, so that taking none of them from `-0.0` leaves its sign.
pub(super) fn half_pi(x: Value) -> [f64; 3] {
    by_type(
        x,
        [1.570796251296997, 7.549789415861596e-08, 5.390302529957765e-15],
        [FRAC_PI_2, 6.123233995736765e-17, 1.0828566739219139e-32],
    )
}

pub(super) fn least_normal(x: Value) -> f64 {
    by_type(x, f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
}

/// Below this, a square is lost beside one.
pub(super) fn root_epsilon(x: Value) -> f64 {
    1.0 / by_type(x, 1 << 12, 1 << 27) as f64
}

/// An odd function whose slope at zero is one, from its values for positive arguments that are not tiny.
pub(super) fn odd<'b>(x: Value<'b>, function: impl FnOnce(Value<'b>) -> Value<'b>) -> Value<'b> {
    x.abs().lt(root_epsilon(x)).select(x, function(x.abs()) | x.sign_bit())
}

/// The float whose exponent field is the low bits of `aligned`.
pub(super) fn from_exponent(aligned: Value) -> Value {
    (aligned.to_bits() << fraction_bits(aligned)).to_float()
}
