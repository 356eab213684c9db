//! The circular functions and their inverses.

use std::f64::consts::FRAC_2_PI;

use super::format::{aligner, by_type, half_pi, odd};
use super::pair::{Pair, residual};
use super::tables::{ATAN, COS, SIN};
use super::value::Value;
use crate::Writer;

/// The greatest size of an angle that `sin`, `cos` and `tan` can reduce, with their three floats of `π/2`.
pub fn largest_angle(writer: &dyn Writer) -> f64 {
    (1_u64 << if writer.is_single() { 17 } else { 40 }) as f64
}

/// The nearest whole number of quarter turns to an angle.
#[derive(Clone, Copy)]
struct Quarters<'b> {
    n: Value<'b>,
    /// An integer whose low bits are those of `n`.
    bits: Value<'b>,
}

impl<'b> Quarters<'b> {
    fn of(x: Value<'b>) -> Quarters<'b> {
        let aligned = x.mul_add(FRAC_2_PI, aligner(x));
        Quarters { n: aligned - aligner(x), bits: aligned.to_bits() }
    }

    fn is_even(self) -> Value<'b> {
        (self.bits & 1).eq(0)
    }

    /// The sine and cosine of what is left of `x`. A program that needs both of one angle computes them once.
    fn sin_cos_of_rest(self, x: Value<'b>) -> (Value<'b>, Value<'b>) {
        let r = half_pi(x).into_iter().fold(x, |r, part| residual(self.n, x.splat(-part), r));
        let square = r * r;
        // Adding zero keeps the sign of `sin -0.0`.
        (r.mul_add(square, 0.0).mul_add(SIN.at(square), r), COS.at(square).mul_add(square, 1.0))
    }
}

/// `value`, negated for each half turn in a count of quarter turns.
fn turned<'b>(value: Value<'b>, quarters: Value<'b>) -> Value<'b> {
    value ^ (quarters << by_type(value, 30, 62)).to_float().sign_bit()
}

pub(super) fn sin(x: Value) -> Value {
    let quarters = Quarters::of(x);
    let (sin, cos) = quarters.sin_cos_of_rest(x);
    turned(quarters.is_even().select(sin, cos), quarters.bits)
}

pub(super) fn cos(x: Value) -> Value {
    let quarters = Quarters::of(x);
    let (sin, cos) = quarters.sin_cos_of_rest(x);
    turned(quarters.is_even().select(cos, sin), quarters.bits + 1)
}

/// A quotient adds up the errors of the sine and the cosine, so this works in pairs.
pub(super) fn tan(x: Value) -> Value {
    let (quarters, [first, second, third]) = (Quarters::of(x), half_pi(x));
    let r = Pair::from(residual(quarters.n, x.splat(-first), x)) + Pair::product(quarters.n, x.splat(-second));
    let Pair { high, low } = r.plus_small(quarters.n * -third).normalized();
    let square = high * high;
    let sin = Pair::ordered_sum(high, (high * square).mul_add(SIN.at(square), low));
    let cos = Pair::ordered_sum(x.splat(1.0), square.mul_add(COS.at(square), -(high * low)));
    let is_even = quarters.is_even();
    let quotient = Pair::select(is_even, sin, -cos) / Pair::select(is_even, cos, sin);
    x.eq(0.0).select(x, quotient.rounded())
}

/// The angle of a point in the upper half plane, from its abscissa and the ratio of its shorter leg to its longer.
fn angle<'b>(x: Value<'b>, is_steep: Value<'b>, ratio: Pair<'b>) -> Value<'b> {
    let (is_left, [first, second, _]) = (x.is_sign_negative(), half_pi(x));
    let quarters = is_steep.select(x.splat(1.0), is_left.select(x.splat(2.0), 0.0));
    let Pair { high, low } = Pair::select(is_steep ^ is_left, -ratio, ratio);
    let square = high * high;
    // The slope of `atan` is near enough to `1 - square / 2`.
    let small = low.mul_add(square.mul_add(-0.5, 1.0), quarters * second);
    Pair::ordered_sum(quarters * first, high).plus_small((high * square).mul_add(ATAN.at(square), small)).rounded()
}

pub(super) fn atan2<'b>(y: Value<'b>, x: Value<'b>) -> Value<'b> {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.gt(run);
    let quotient = is_steep.select(run, rise) / is_steep.select(rise, run);
    // Two zeros, or two infinities, have no quotient.
    let ratio = rise.eq(run).select(run.gt(0.0).select(x.splat(1.0), 0.0), quotient);
    angle(x, is_steep, ratio.into()) | y.sign_bit()
}

pub(super) fn atan(x: Value) -> Value {
    atan2(x, x.splat(1.0))
}

/// `√(1 - x²)`.
fn other_leg(x: Value) -> Pair {
    (Pair::product(-x, x) + 1.0).normalized().sqrt()
}

/// The angle of a point on the upper half of the unit circle.
fn angle_on_circle<'b>(x: Value<'b>, rise: Pair<'b>, run: Pair<'b>) -> Value<'b> {
    let is_steep = rise.high.gt(run.high);
    angle(x, is_steep, Pair::select(is_steep, run, rise) / Pair::select(is_steep, rise, run))
}

pub(super) fn asin(x: Value) -> Value {
    odd(x, |size| angle_on_circle(size, size.into(), other_leg(size)))
}

pub(super) fn acos(x: Value) -> Value {
    angle_on_circle(x, other_leg(x), x.abs().into())
}
