//! Polynomials whose degree suits the type that they are evaluated in.

use crate::vector::{Type, Value};

/// Coefficients for each type, lowest power first.
pub(super) struct Polynomial {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

impl Polynomial {
    /// Horner's rule.
    pub fn at<'b>(&self, x: Value<'b>) -> Value<'b> {
        let coefficients: Vec<f64> =
            if x.ty() == Type::F32 { self.single.iter().map(|&c| c.into()).collect() } else { self.double.into() };
        let highest_first = coefficients.into_iter().rev().map(|coefficient| x.splat(coefficient));
        highest_first.reduce(|sum, coefficient| sum.mul_add(x, coefficient)).expect("a polynomial has terms")
    }
}
