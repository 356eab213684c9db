//! Numbers held as the sum of two floats, for the steps that need about twice the precision of one.

use std::ops::{Add, Div, Mul, Neg};

use super::format::{fraction_bits, least_normal};
use super::value::Value;

/// `x * y + z` with the product not rounded, for where the two nearly cancel.
pub(super) fn residual<'b>(x: Value<'b>, y: Value<'b>, z: Value<'b>) -> Value<'b> {
    if x.writer.has_fma() {
        return x.mul_add(y, z);
    }
    // Dekker's product: halves multiply exactly. Splitting by the bits cannot overflow.
    let [[x_high, x_low], [y_high, y_low]] = [x, y].map(|factor| {
        let high = (factor.to_bits() & (-1 << (fraction_bits(x) / 2 + 1))).to_float();
        [high, factor - high]
    });
    let excess = x * y - x_high * y_high - x_high * y_low - x_low * y_high - x_low * y_low;
    (x * y + z) - excess
}

/// `high + low`, where `low` is much the smaller. Where `high` is not finite, `low` means nothing.
#[derive(Clone, Copy)]
pub(super) struct Pair<'b> {
    pub high: Value<'b>,
    pub low: Value<'b>,
}

impl<'b> Pair<'b> {
    /// Exactly `x + y`.
    pub fn sum(x: Value<'b>, y: Value<'b>) -> Pair<'b> {
        let high = x + y;
        let from_y = high - x;
        Pair { high, low: (x - (high - from_y)) + (y - from_y) }
    }

    /// Exactly `x + y`, if `x` is zero or at least as large as `y`.
    pub fn ordered_sum(x: Value<'b>, y: Value<'b>) -> Pair<'b> {
        let high = x + y;
        Pair { high, low: (x - high) + y }
    }

    /// Exactly `x * y`.
    pub fn product(x: Value<'b>, y: Value<'b>) -> Pair<'b> {
        let high = x * y;
        Pair { high, low: residual(x, y, -high) }
    }

    pub fn select(mask: Value<'b>, on_true: Pair<'b>, on_false: Pair<'b>) -> Pair<'b> {
        Pair { high: mask.select(on_true.high, on_false.high), low: mask.select(on_true.low, on_false.low) }
    }

    pub fn plus_small(self, term: Value<'b>) -> Pair<'b> {
        Pair { high: self.high, low: self.low + term }
    }

    /// The same number, with `high` as the nearest float to it.
    pub fn normalized(self) -> Pair<'b> {
        Pair::ordered_sum(self.high, self.low)
    }

    pub fn rounded(self) -> Value<'b> {
        self.high + self.low
    }

    pub fn sqrt(self) -> Pair<'b> {
        let high = self.high.sqrt();
        let left = residual(-high, high, self.high) + self.low;
        Pair { high, low: left / (high + high).max(least_normal(high)) }
    }
}

impl<'b> From<Value<'b>> for Pair<'b> {
    fn from(high: Value<'b>) -> Pair<'b> {
        Pair { high, low: high.splat(0.0) }
    }
}

impl<'b> Neg for Pair<'b> {
    type Output = Pair<'b>;

    fn neg(self) -> Pair<'b> {
        Pair { high: -self.high, low: -self.low }
    }
}

impl<'b> Add for Pair<'b> {
    type Output = Pair<'b>;

    fn add(self, other: Pair<'b>) -> Pair<'b> {
        Pair::sum(self.high, other.high).plus_small(self.low + other.low)
    }
}

impl<'b> Add<f64> for Pair<'b> {
    type Output = Pair<'b>;

    fn add(self, other: f64) -> Pair<'b> {
        Pair::sum(self.high, self.high.splat(other)).plus_small(self.low)
    }
}

impl<'b> Mul for Pair<'b> {
    type Output = Pair<'b>;

    fn mul(self, other: Pair<'b>) -> Pair<'b> {
        let Pair { high, low } = Pair::product(self.high, other.high);
        Pair { high, low: self.high.mul_add(other.low, self.low.mul_add(other.high, low)) }
    }
}

impl<'b> Div for Pair<'b> {
    type Output = Pair<'b>;

    /// The divisor's reciprocal must be a normal number.
    fn div(self, other: Pair<'b>) -> Pair<'b> {
        let reciprocal = 1.0 / other.high;
        let high = self.high * reciprocal;
        let left = residual(-high, other.high, self.high) + (-high).mul_add(other.low, self.low);
        Pair { high, low: left * reciprocal }
    }
}
