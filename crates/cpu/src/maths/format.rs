//! The layout of floats, and the constants that depend on it.

use std::f64::consts::LN_2;

use crate::vector::{Type, Value};

/// Whichever suits the type of `x`.
pub(super) fn by_type<T>(x: Value, single: T, double: T) -> T {
    if x.ty() == Type::F32 { single } else { double }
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

/// `ln 2` as the nearest float, and what that lacks.
pub(super) fn ln_2(x: Value) -> [f64; 2] {
    by_type(x, [LN_2, LN_2 - f64::from(LN_2 as f32)], [LN_2, 2.319_046_813_846_299_6e-17])
}

/// The float whose exponent field is the low bits of `aligned`.
pub(super) fn from_exponent(aligned: Value) -> Value {
    (aligned.to_bits() << fraction_bits(aligned)).bitcast(aligned.ty())
}
