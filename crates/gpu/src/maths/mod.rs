//! Transcendental functions of `f32` and `f64`: the language's where it has accurate ones, and otherwise those that the
//! CPU has. A GPU cannot call back into Rust, so what the CPU calls back for is written out here.

mod angles;
mod shared;
mod zeta;

use einloom_graph::{Binary, Unary};

use crate::shader::{Maths, Value};

pub(crate) fn unary(function: Unary, x: Value) -> Value {
    match (function, c_name(function).filter(|_| x.builder.maths == Maths::Native)) {
        (_, Some(name)) => x.call(name, None),
        (Unary::Sin | Unary::Cos | Unary::Tan, _) => angles::circular(function, x),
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
