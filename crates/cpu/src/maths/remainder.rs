//! The exact remainder of floats, with the sign of the dividend.

use einloom_graph::Binary;

use crate::elementwise::{Function, call_where};
use crate::vector::{Type, Value};

pub(super) fn remainder<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (size, step) = (x.abs(), y.abs());
    // While every whole number is a float, this is the true quotient or one more, and what it leaves is exact.
    let quotient = (size / step).floor();
    let left = (-quotient).mul_add(step, size);
    let left = size.lt(step).select(size, left.lt(0.0).select(left + step, left));
    let inexact = quotient.ge(if x.ty() == Type::F32 { 1_u64 << 24 } else { 1 << 53 } as f64);
    call_where(inexact, Function::Binary(Binary::Rem), super::dtype(x), &[x, y], left | x.sign_bit())
}
