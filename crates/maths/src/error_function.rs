//! The error function, its complement and its inverse.

use super::exponential::{exp, precise_exp};
use super::format::by_type;
use super::logarithm::log;
use super::pair::{Pair, residual};
use super::tables::{ERF, ERF_INV, ERF_INV_TAIL, ERF_TAIL, ERFC};
use super::value::Value;

pub(super) fn erf(x: Value) -> Value {
    // From here on, the result rounds to one.
    let size = x.splat(by_type(x, 4.0, 6.0)).min(x.abs());
    let (middle, tail) = (size.mul_add(ERF.at(size * size), size), 1.0 - exp(ERF_TAIL.at(size)));
    size.lt(1.0).select(middle, tail) | x.sign_bit()
}

/// `e^-x² / (1 + 2x)` is within a third of the result for every positive `x`, and a polynomial gives the rest.
pub(super) fn erfc(x: Value) -> Value {
    // From here on, the result rounds to zero.
    let size = x.splat(by_type(x, 11.0, 28.0)).min(x.abs());
    let (power, gaussian) = precise_exp(Pair::product(-size, size));
    let (t, one) = (size / (size + 3.0), x.splat(1.0));
    let factor = gaussian * Pair::ordered_sum(one, t * ERFC.at(t)) / Pair::sum(size + size, one);
    let upper_tail = power.times(factor.rounded());
    x.lt(0.0).select(2.0 - upper_tail, upper_tail)
}

/// In terms of `w = -log(1 - x²)`, whose root the result approaches in the tails.
pub(super) fn erf_inv(x: Value) -> Value {
    /// More than any finite root, so that the polynomial stays finite at `x = 1`.
    const BEYOND: f64 = 6.5;
    let size = x.abs();
    let w = -log(residual(-size, size, x.splat(1.0)));
    let root = w.sqrt();
    let (middle, tail) = (size.mul_add(ERF_INV.at(w), size), root + ERF_INV_TAIL.at(root.min(BEYOND)));
    w.lt(5.0).select(middle, tail) | x.sign_bit()
}
