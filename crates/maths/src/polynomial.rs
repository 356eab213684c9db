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
    /// Horner's rule.
    pub fn at<'b>(&self, x: Value<'b>) -> Value<'b> {
        let centre = by_type(x, self.centres[0], self.centres[1]);
        let x = if centre == 0.0 { x } else { x - centre };
        let coefficients: Vec<f64> = by_type(x, self.single.iter().map(|&c| c.into()).collect(), self.double.into());
        let highest_first = coefficients.into_iter().rev().map(|coefficient| x.splat(coefficient));
        highest_first.reduce(|sum, coefficient| sum.mul_add(x, coefficient)).expect("a polynomial has terms")
    }
}
