//! Transcendental functions of `f32` and `f64`: the language's where it has accurate ones, and otherwise those that the
//! CPU has. A GPU cannot call back into Rust, so what the CPU calls back for is written out here.

mod angles;
mod gamma;
mod shared;
mod special;
mod zeta;

use einloom_graph::{Binary, Unary};

use crate::shader::{Maths, Value};

pub(crate) fn unary(function: Unary, x: Value) -> Value {
    match (function, c_name(function).filter(|_| x.builder.maths == Maths::Native)) {
        (_, Some(name)) => x.call(name, None),
        (Unary::Sin | Unary::Cos | Unary::Tan, _) => angles::circular(function, x),
        (Unary::Cbrt, _) => special::cbrt(x),
        (Unary::BesselI1e, _) => special::bessel_i1e(x),
        (Unary::Lgamma, _) => gamma::lgamma(x),
        (Unary::Digamma, _) => gamma::digamma(x),
        _ => shared::unary(function, x),
    }
}

pub(crate) fn binary<'b>(function: Binary, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    match (function, x.builder.maths) {
        (Binary::Zeta, _) => zeta::zeta(x, y),
        (Binary::Polygamma, _) => zeta::polygamma(x, y),
        (Binary::Pow, Maths::Native) => x.call("pow", Some(y)),
        (Binary::Atan2, Maths::Native) => x.call("atan2", Some(y)),
        _ => shared::binary(function, x, y),
    }
}

/// The function's name in the maths library of CUDA, which is C's and a few more.
fn c_name(function: Unary) -> Option<&'static str> {
    use Unary::*;
    match function {
        ErfInv => Some("erfinv"),
        Exp | Expm1 | Log | Log1p | Cbrt | Erf | Erfc | Lgamma => Some(function.name()),
        Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh => Some(function.name()),
        _ => None,
    }
}

/// A power series, for arguments up to `reach`, with the terms that are not lost beside the first.
fn series(x: Value, reach: f64, coefficient: impl Fn(i32) -> f64) -> Value {
    let negligible = coefficient(0).abs() * x.ty().epsilon() / 4.0;
    let if_felt = |power| Some(coefficient(power)).filter(|number| number.abs() * reach.powi(power) >= negligible);
    polynomial(x, &Vec::from_iter((0..).map_while(if_felt)))
}

/// Horner's rule, for coefficients with the lowest power first.
fn polynomial<'b>(x: Value<'b>, coefficients: &[f64]) -> Value<'b> {
    let highest_first = coefficients.iter().rev().map(|&coefficient| x.splat(coefficient));
    highest_first.reduce(|sum, coefficient| sum.mul_add(x, coefficient)).expect("a polynomial has terms")
}
