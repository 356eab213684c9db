//! The logarithm of the gamma function, and its derivative.
//!
//! Each is a Taylor series about a root, so that nothing cancels there. Recurrences carry that as far as the asymptotic
//! series, and reflection gives the negative half.

use std::f64::consts::{PI, TAU};

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, scalar};

use super::format::by_type;
use super::logarithm::log;
use super::polynomial::{horner, series};
use super::value::Value;
use crate::Writer;

/// What the asymptotic series of these functions, and of zeta, take in a writer's floats.
pub struct Bernoulli {
    /// From here on, they reach full precision.
    pub asymptotic: f64,
    /// `(n, Bₙ)` for as many even `n`, from two, as they need.
    pub numbers: Vec<(f64, f64)>,
}

impl Bernoulli {
    /// For this writer.
    pub fn of(writer: &dyn Writer) -> Bernoulli {
        let (asymptotic, count) = if writer.is_single() { (5.0, 6) } else { (10.0, 11) };
        let number = |half: i32| {
            let scale: f64 = (1..=2 * half).map(|k| f64::from(k) / TAU).product();
            (f64::from(2 * half), -2.0 * (-1_f64).powi(half) * scale * hurwitz(2 * half, 1.0))
        };
        Bernoulli { asymptotic, numbers: (1..=count).map(number).collect() }
    }
}

pub(super) fn lgamma(x: Value) -> Value {
    const ONE_LESS_EULER: f64 = 0.422_784_335_098_467_13;
    let Bernoulli { asymptotic, numbers } = Bernoulli::of(x.writer);
    let is_reflected = x.lt(-0.5);
    let z = is_reflected.select(-x, x);
    // Between the two roots, the logarithm would cancel most of the series, which therefore reaches further down.
    let whole = (z.gt(1.25) & z.lt(1.5)).select(z.splat(2.0), z.round_even());
    let coefficient = |k| (-1_f64).powi(k + 1) * hurwitz(k + 1, 2.0) / f64::from(k + 1);
    let near_two = (z - whole) * series(z - whole, 0.75, |k| if k == 0 { ONE_LESS_EULER } else { coefficient(k) });
    let falling = (1..asymptotic as u8 - 1).map(f64::from).map(|k| whole.ge(k + 2.0).select(z - k, 1.0));
    let rising = z.abs() * whole.eq(0.0).select(z + 1.0, 1.0);
    let (is_small, is_large) = (whole.lt(2.0), z.ge(asymptotic));
    let factor = is_small.select(rising, falling.reduce(|product, next| product * next).expect("there are factors"));
    let logarithm = log(is_large.select(z, factor));

    let terms = Vec::from_iter(numbers.into_iter().map(|(n, number)| number / (n * (n - 1.0))));
    let stirling = (z - 0.5) * (logarithm - 1.0) + (horner(1.0 / (z * z), &terms) / z + (TAU.ln() - 1.0) / 2.0);
    let direct = is_large.select(stirling, near_two + is_small.select(-logarithm, logarithm));
    let sine = sin_pi(z - z.round_even()).abs();
    let reflected = sine.gt(0.0).select(log(PI / (z * sine)) - direct, f64::INFINITY);
    x.ne(x).select(x, is_reflected.select(reflected, direct))
}

pub(super) fn digamma(x: Value) -> Value {
    const ROOT: f64 = 1.461_632_144_968_362_2;
    const ROOT_REMAINDER: f64 = 9.549_995_429_965_697e-17;
    let Bernoulli { asymptotic, numbers } = Bernoulli::of(x.writer);
    let root = by_type(x, f64::from(ROOT as f32), ROOT);
    let z = x.le(0.0).select(1.0 - x, x);
    let steps = z.floor() - 1.0;
    let distance = (z - z.floor() - (root - 1.0)) - ((ROOT - root) + ROOT_REMAINDER);
    let near_root = distance * series(distance, 2.0 - ROOT, |k| (-1_f64).powi(k) * hurwitz(k + 2, ROOT));
    let falling = (1..asymptotic as u8 - 1).map(f64::from).map(|k| steps.ge(k).select(1.0 / (z - k), 0.0));
    let small = falling.fold(near_root - steps.lt(0.0).select(1.0 / z, 0.0), |sum, term| sum + term);

    let (terms, inverse_square) = (Vec::from_iter(numbers.into_iter().map(|(n, number)| number / n)), 1.0 / (z * z));
    let large = log(z) - (0.5 / z + horner(inverse_square, &terms) * inverse_square);
    let (direct, fraction) = (z.lt(asymptotic).select(small, large), x - x.round_even());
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
