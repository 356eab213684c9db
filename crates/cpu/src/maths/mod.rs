//! Transcendental functions, written once in the vector IR for `f32` and `f64`. `docs/maths.md` has their error bounds.

mod exponential;
mod format;
mod logarithm;
mod polynomial;
mod tables;

use einloom_graph::{Binary, Unary};

use crate::vector::Value;

/// `function(x)`, or `None` if it has no vector code.
pub(crate) fn unary(function: Unary, x: Value) -> Option<Value> {
    Some(match function {
        Unary::Exp => exponential::exp(x),
        Unary::Tanh => exponential::tanh(x),
        Unary::Log => logarithm::log(x),
        _ => return None,
    })
}

/// `function(x, y)`, or `None` if it has no vector code.
pub(crate) fn binary<'b>(_function: Binary, _x: Value<'b>, _y: Value<'b>) -> Option<Value<'b>> {
    None
}
