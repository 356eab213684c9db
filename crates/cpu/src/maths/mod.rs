//! Transcendental functions, written once in the vector IR for `f32` and `f64`. `docs/maths.md` has their error bounds.

mod error_function;
mod exponential;
mod format;
mod logarithm;
mod pair;
mod polynomial;
mod remainder;
mod tables;
mod trigonometry;

use einloom_graph::{Binary, Unary};

use crate::vector::Value;

/// `function(x)`, or `None` if it has no vector code.
pub(crate) fn unary(function: Unary, x: Value) -> Option<Value> {
    Some(match function {
        Unary::Exp => exponential::exp(x),
        Unary::Expm1 => exponential::expm1(x),
        Unary::Logistic => exponential::logistic(x),
        Unary::Sinh => exponential::sinh(x),
        Unary::Cosh => exponential::cosh(x),
        Unary::Tanh => exponential::tanh(x),
        Unary::Log => logarithm::log(x),
        Unary::Log1p => logarithm::log1p(x),
        Unary::Asinh => logarithm::asinh(x),
        Unary::Acosh => logarithm::acosh(x),
        Unary::Atanh => logarithm::atanh(x),
        Unary::Sin => trigonometry::sin(x),
        Unary::Cos => trigonometry::cos(x),
        Unary::Tan => trigonometry::tan(x),
        Unary::Asin => trigonometry::asin(x),
        Unary::Acos => trigonometry::acos(x),
        Unary::Atan => trigonometry::atan(x),
        Unary::Erf => error_function::erf(x),
        Unary::Erfc => error_function::erfc(x),
        Unary::ErfInv => error_function::erf_inv(x),
        _ => return None,
    })
}

/// `function(x, y)`, or `None` if it has no vector code.
pub(crate) fn binary<'b>(function: Binary, x: Value<'b>, y: Value<'b>) -> Option<Value<'b>> {
    match function {
        Binary::Pow => Some(logarithm::pow(x, y)),
        Binary::Rem => Some(remainder::remainder(x, y)),
        Binary::Atan2 => Some(trigonometry::atan2(x, y)),
        _ => None,
    }
}
