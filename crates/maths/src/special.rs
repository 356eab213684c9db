//! The cube root, and a Bessel function.

use std::f64::consts::TAU;

use super::exponential::exp;
use super::format::by_type;
use super::logarithm::log;
use super::polynomial::series;
use super::value::Value;

/// A step of Newton's method restores what the logarithm loses.
pub(super) fn cbrt(x: Value) -> Value {
    let size = x.abs();
    let guess = exp(log(size) / 3.0);
    let root = guess - (guess - size / (guess * guess)) / 3.0;
    (size.gt(0.0) & size.lt(f64::INFINITY)).select(root | x.sign_bit(), x)
}

/// The power series near zero, and the asymptotic one where its least term is negligible.
pub(super) fn bessel_i1e(x: Value) -> Value {
    // A power of two scales both series' arguments exactly, and keeps their coefficients in range.
    const SCALE: f64 = 16.0;
    let (size, border) = (x.abs(), by_type(x, 9.0, 21.0));
    let by_ratio = |argument, reach, ratio: fn(f64) -> f64| {
        series(argument, reach, |power| (1..=power).map(|k| ratio(k.into())).product())
    };
    let scaled = size * (1.0 / SCALE);
    let near = by_ratio(scaled * scaled, (border / SCALE).powi(2), |k| SCALE * SCALE / (4.0 * k * (k + 1.0)));
    let far = by_ratio(SCALE / size, SCALE / border, |k| (2.0 * k - 3.0) * (2.0 * k + 1.0) / (8.0 * k * SCALE));
    let far = far / (size.sqrt() * TAU.sqrt());
    size.lt(border).select(size * 0.5 * near * exp(-size), far) | x.sign_bit()
}
