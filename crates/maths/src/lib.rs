//! Transcendental functions, written once for `f32` and `f64` and for every back end. `docs/reference/maths.md` has their
//! error bounds.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

mod error_function;
mod exponential;
mod format;
mod gamma;
mod logarithm;
mod pair;
mod polynomial;
mod special;
mod tables;
mod trigonometry;
mod value;
mod writer;
mod zeta;

use einloom_graph::{Binary, Unary};

pub use crate::gamma::Bernoulli;
pub use crate::trigonometry::largest_angle;
use crate::value::Value;
pub use crate::writer::{BinaryOp, Op, Register, UnaryOp, Writer};
pub use crate::zeta::LARGEST_EXPONENT;

/// Writes a transcendental function of `x`. Angles beyond [`largest_angle`] are left to the caller.
pub fn unary(writer: &dyn Writer, function: Unary, x: Register) -> Register {
    let x = Value { writer, register: x };
    let result = match function {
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
        Unary::Lgamma => gamma::lgamma(x),
        Unary::Digamma => gamma::digamma(x),
        Unary::Cbrt => special::cbrt(x),
        Unary::BesselI1e => special::bessel_i1e(x),
        _ => unreachable!("{} is not transcendental", function.name()),
    };
    result.register
}

/// Writes a function of two floats. `zeta` and `polygamma` hold only at positive points, up to [`LARGEST_EXPONENT`].
pub fn binary(writer: &dyn Writer, function: Binary, x: Register, y: Register) -> Register {
    let [x, y] = [x, y].map(|register| Value { writer, register });
    match function {
        Binary::Pow => logarithm::pow(x, y).register,
        Binary::Atan2 => trigonometry::atan2(x, y).register,
        Binary::Zeta => zeta::zeta(x, y).register,
        Binary::Polygamma => zeta::polygamma(x, y).register,
        _ => unreachable!("{} is left to the back ends", function.name()),
    }
}

/// Writes `ζ(s, base)` from `[s, base, base^(1 - s)]`, for a base that exceeds `s` by [`Bernoulli::asymptotic`].
pub fn zeta_tail(writer: &dyn Writer, operands: [Register; 3]) -> Register {
    let [s, base, power] = operands.map(|register| Value { writer, register });
    zeta::tail(s, base, power).register
}
