//! Transcendental functions, written once in the vector IR for `f32` and `f64`.

use einloom_graph::{Binary, Unary};

use crate::vector::Value;

/// `function(x)`, or `None` if it has no vector code.
pub(crate) fn unary(_function: Unary, _x: Value) -> Option<Value> {
    None
}

/// `function(x, y)`, or `None` if it has no vector code.
pub(crate) fn binary<'b>(_function: Binary, _x: Value<'b>, _y: Value<'b>) -> Option<Value<'b>> {
    None
}
