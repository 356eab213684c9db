//! The logarithm of the gamma function, and its derivative.
//!
//! Each is a Taylor series about a root, so that nothing cancels there. Recurrences carry that as far as the asymptotic
//! series, and reflection gives the negative half.

use std::f64::consts::{PI, TAU};

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Unary, scalar};

use super::{polynomial, series, unary};
use crate::shader::{Type, Value};

/// From here on, series in the Bernoulli numbers reach full precision.
pub(super) fn asymptotic(x: Value) -> f64 {
    if x.ty() == Type::F32 { 5.0 } else { 10.0 }
}

/// `(n, Bₙ)` for as many even `n`, from two, as those series need.
pub(super) fn bernoulli(x: Value) -> impl Iterator<Item = (f64, f64)> {
    (1..=if x.ty() == Type::F32 { 6 } else { 11 }).map(|half| {
        let scale: f64 = (1..=2 * half).map(|k| f64::from(k) / TAU).product();
        (f64::from(2 * half), -2.0 * (-1_f64).powi(half) * scale * hurwitz(2 * half, 1.0))
    })
}

pub(super) fn lgamma(x: Value) -> Value {
    const ONE_LESS_EULER: f64 = 0.422_784_335_098_467_13;
    let is_reflected = x.lt(-0.5);
    let z = is_reflected.select(-x, x);
    let whole = z.round_even();
    let coefficient = |k| (-1_f64).powi(k + 1) * hurwitz(k + 1, 2.0) / f64::from(k + 1);
    let near_two = (z - whole) * series(z - whole, 0.5, |k| if k == 0 { ONE_LESS_EULER } else { coefficient(k) });
    let falling = (1..asymptotic(x) as u8 - 1).map(f64::from).map(|k| whole.ge(k + 2.0).select(z - k, 1.0));
    let rising = z.abs() * whole.eq(0.0).select(z + 1.0, 1.0);
    let (is_small, is_large) = (whole.lt(2.0), z.ge(asymptotic(x)));
    let factor = is_small.select(rising, falling.reduce(|product, next| product * next).expect("there are factors"));
    let log = unary(Unary::Log, is_large.select(z, factor));

    let terms = Vec::from_iter(bernoulli(x).map(|(n, number)| number / (n * (n - 1.0))));
    let stirling = (z - 0.5) * (log - 1.0) + (polynomial(1.0 / (z * z), &terms) / z + (TAU.ln() - 1.0) / 2.0);
    let direct = is_large.select(stirling, near_two + is_small.select(-log, log));
    let sine = sin_pi(z - whole).abs();
    let reflected = sine.gt(0.0).select(unary(Unary::Log, PI / (z * sine)) - direct, f64::INFINITY);
    x.is_nan().select(x, is_reflected.select(reflected, direct))
}

pub(super) fn digamma(x: Value) -> Value {
    const ROOT: f64 = 1.461_632_144_968_362_2;
    const ROOT_REMAINDER: f64 = 9.549_995_429_965_697e-17;
    let root = if x.ty() == Type::F32 { f64::from(ROOT as f32) } else { ROOT };
    let z = x.le(0.0).select(1.0 - x, x);
    let steps = z.floor() - 1.0;
    let distance = (z - z.floor() - (root - 1.0)) - ((ROOT - root) + ROOT_REMAINDER);
    let near_root = distance * series(distance, 2.0 - ROOT, |k| (-1_f64).powi(k) * hurwitz(k + 2, ROOT));
    let falling = (1..asymptotic(x) as u8 - 1).map(f64::from).map(|k| steps.ge(k).select(1.0 / (z - k), 0.0));
    let small = falling.fold(near_root - steps.lt(0.0).select(1.0 / z, 0.0), |sum, term| sum + term);

    let (terms, inverse_square) = (Vec::from_iter(bernoulli(x).map(|(n, number)| number / n)), 1.0 / (z * z));
    let large = unary(Unary::Log, z) - (0.5 / z + polynomial(inverse_square, &terms) * inverse_square);
    let (direct, fraction) = (z.lt(asymptotic(x)).select(small, large), x - x.round_even());
    let cotangent = sin_pi(0.5 - fraction.abs()) / sin_pi(fraction);
    x.le(0.0).select(fraction.ne(0.0).select(direct - cotangent * PI, f64::NAN), direct)
}

/// `sin πx`, for `|x| ≤ ½`.
fn sin_pi(x: Value) -> Value {
    let coefficient = |k| (-1_f64).powi(k) * (1..=2 * k + 1).map(|n| PI / f64::from(n)).product::<f64>();
    x * series(x * x, 0.25, coefficient)
}

/// `Σ (q + k)^-s`, as the interpreter computes it.
fn hurwitz(s: i32, q: f64) -> f64 {
    let [s, q] = [s.into(), q].map(|number| Scalar::from_f64(DType::F64, number));
    scalar::binary(Binary::Zeta, s, q).to_f64()
}
