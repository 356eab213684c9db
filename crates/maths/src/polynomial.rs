//! Polynomials whose degree suits the type that they are evaluated in.

use super::format::by_type;
use super::value::Value;

/// Coefficients for each type, lowest power first.
pub(super) struct Polynomial {
    /// For `f32` and `f64`, what is subtracted from the argument first.
    pub centres: [f64; 2],
    pub single: &'static [f32],
    pub double: &'static [f64],
}

impl Polynomial {
    pub fn at<'b>(&self, x: Value<'b>) -> Value<'b> {
        let centre = by_type(x, self.centres[0], self.centres[1]);
        let x = if centre == 0.0 { x } else { x - centre };
        let coefficients: Vec<f64> = by_type(x, self.single.iter().map(|&c| c.into()).collect(), self.double.into());
        horner(x, &coefficients)
    }
}

/// A power series, for arguments up to `reach`, with the terms that are not lost beside the first.
pub(super) fn series(x: Value, reach: f64, coefficient: impl Fn(i32) -> f64) -> Value {
    let negligible = coefficient(0).abs() * by_type(x, f32::EPSILON.into(), f64::EPSILON) / 4.0;
    let if_felt = |power| Some(coefficient(power)).filter(|number| number.abs() * reach.powi(power) >= negligible);
    horner(x, &Vec::from_iter((0..).map_while(if_felt)))
}

/// Horner's rule, for coefficients with the lowest power first.
pub(super) fn horner<'b>(x: Value<'b>, coefficients: &[f64]) -> Value<'b> {
    let highest_first = coefficients.iter().rev().map(|&coefficient| x.splat(coefficient));
    highest_first.reduce(|sum, coefficient| sum.mul_add(x, coefficient)).expect("a polynomial has terms")
}
