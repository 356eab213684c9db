//! A program's checks, and how near two arrays must be for each kind.

use std::fmt;
use std::ops::RangeInclusive;

use einloom_core::{Array, Scalar};
use einloom_graph::ValueId;

use crate::error::{Result, fault};

/// One check in a program.
pub(crate) struct Assertion {
    /// The actual value and the expected one.
    pub sides: [ValueId; 2],
    pub tolerance: Tolerance,
    pub offset: usize,
}

/// Integers and bools must always be equal. A complex number is held to it part by part.
pub(crate) enum Tolerance {
    /// Equal as numbers: the zeros are, and NaNs are not.
    Exact,
    /// This many floats apart.
    Ulps(RangeInclusive<u64>),
    /// At most this far apart.
    Absolute(f64),
}

impl Tolerance {
    /// Compares two arrays of one type.
    pub fn check(&self, actual: &Array, expected: &Array) -> Result<()> {
        let admits = |x: Scalar, y: Scalar| parts(x).into_iter().zip(parts(y)).all(|(x, y)| self.admits(x, y));
        if let (Some(x), Some(y)) = (actual.as_splat(), expected.as_splat())
            && admits(x, y)
        {
            return Ok(());
        }
        let pairs = actual.elements().zip(expected.elements());
        let mut misses = pairs.zip(actual.shape().indices()).filter(|((x, y), _)| !admits(*x, *y));
        let Some(((x, y), index)) = misses.next() else { return Ok(()) };
        let (count, total) = (1 + misses.count(), actual.shape().numel());
        Err(fault!("{count} of {total} elements are not {self}: at {index:?}, found {x} but expected {y}"))
    }

    fn admits(&self, x: Scalar, y: Scalar) -> bool {
        let (left, right) = (x.to_f64(), y.to_f64());
        match self {
            _ if !x.dtype().is_float() => x == y,
            Tolerance::Exact => left == right,
            _ if !(left.is_finite() && right.is_finite()) => left == right || (left.is_nan() && right.is_nan()),
            Tolerance::Ulps(range) => u64::try_from(rank(x).abs_diff(rank(y))).is_ok_and(|ulps| range.contains(&ulps)),
            Tolerance::Absolute(bound) => (left - right).abs() <= *bound,
        }
    }
}

fn parts(value: Scalar) -> impl IntoIterator<Item = Scalar> {
    let part = value.dtype().real();
    (0..value.dtype().size() / part.size())
        .map(move |at| Scalar::from_bits(part, value.bits() >> (8 * part.size() * at)))
}

/// How many floats lie between zero and this one, with its sign.
fn rank(value: Scalar) -> i128 {
    let sign = if value.to_f64().is_sign_negative() { 1 << (value.dtype().bits() - 1) } else { 0 };
    let magnitude = (value.bits() ^ sign) as i128;
    if sign == 0 { magnitude } else { -magnitude }
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Tolerance::Exact => f.write_str("equal"),
            Tolerance::Ulps(range) if *range.start() == 0 => write!(f, "within {} ULP", range.end()),
            Tolerance::Ulps(range) => write!(f, "{} to {} ULP apart", range.start(), range.end()),
            Tolerance::Absolute(bound) => write!(f, "within {bound}"),
        }
    }
}
