//! Transcendental functions of `f32` and `f64`: those that the CPU has, since no vendor's keep the same bounds. A GPU cannot
//! call back into Rust, so what the CPU calls back for is written out here.

mod angles;
mod shared;
mod zeta;

use einloom_graph::{Binary, Unary};

use crate::shader::Value;

pub(crate) fn unary(function: Unary, x: Value) -> Value {
    match function {
        Unary::Sin | Unary::Cos | Unary::Tan => angles::circular(function, x),
        // Far outside the domain, it takes an exact quotient to come to NaN.
        Unary::Atanh => x.abs().gt(1.0).select(x.splat(f64::NAN), shared::unary(function, x)),
        _ => shared::unary(function, x),
    }
}

pub(crate) fn binary<'b>(function: Binary, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    match function {
        Binary::Zeta => zeta::zeta(x, y),
        Binary::Polygamma => zeta::polygamma(x, y),
        _ => shared::binary(function, x, y),
    }
}
