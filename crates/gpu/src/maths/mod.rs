//! Transcendental functions of `f32` and `f64`.

use einloom_graph::{Binary, Unary};

use crate::shader::Value;

pub(crate) fn unary(function: Unary, _: Value) -> Value {
    unimplemented!("{} on a GPU", function.name())
}

pub(crate) fn binary<'b>(function: Binary, _: Value<'b>, _: Value<'b>) -> Value<'b> {
    unimplemented!("{} on a GPU", function.name())
}
