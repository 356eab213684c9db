//! Functions and arguments too rare to earn vector code. Generated code calls back for them, lane by lane.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Unary, scalar};

use super::{lane_bits, lane_type};
use crate::vector::{Builder, Op, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Unary(Unary),
    Binary(Binary),
    /// Whether this thread is to stop, whatever the operand is.
    IsInterrupted,
}

/// A function to apply to the first few lanes of some registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Callout {
    function: Function,
    dtype: DType,
    lanes: usize,
}

fn call<'b>(function: Function, dtype: DType, operands: &[Value<'b>]) -> Value<'b> {
    let builder = operands[0].builder;
    let callout = Callout { function, dtype, lanes: builder.lanes() };
    builder.pure(Op::Call(callout, operands.iter().map(|operand| operand.id).collect()), lane_type(builder, dtype))
}

/// An `I32` whose first lane is one if this thread's loops are to stop, and otherwise zero.
pub(crate) fn is_interrupted(builder: &Builder) -> Value<'_> {
    let callout = Callout { function: Function::IsInterrupted, dtype: DType::I32, lanes: 1 };
    builder.pinned(Op::Call(callout, [builder.bits(Type::I32, 0).id][..].into()), Type::I32)
}

/// `usual`, except in the lanes of `rare`, which take `function` of the `operands`. Calls only if there are any.
pub(crate) fn call_where<'b>(
    rare: Value<'b>,
    function: Function,
    dtype: DType,
    operands: &[Value<'b>],
    usual: Value<'b>,
) -> Value<'b> {
    let builder = usual.builder;
    let result = builder.variable(usual);
    builder.when(builder.pure(Op::Any(rare.id), Type::Word), || {
        builder.set(result, rare.select(call(function, dtype, operands), builder.get(result)));
    });
    builder.get(result)
}

impl Callout {
    /// Fills the lanes of `result` from those of the operands, the second of which a unary function ignores.
    pub fn apply(&self, operands: [&[u8]; 2], result: &mut [u8]) {
        let (size, width) = (self.dtype.size(), self.dtype.size().max(4));
        for (lane, bytes) in result.chunks_exact_mut(width).take(self.lanes).enumerate() {
            let operand = |position: usize| Scalar::from_bytes(self.dtype, &operands[position][lane * width..][..size]);
            let value = match self.function {
                Function::Unary(function) => scalar::unary(function, operand(0)),
                Function::Binary(function) => scalar::binary(function, operand(0), operand(1)),
                Function::IsInterrupted => Scalar::new(i32::from(einloom_runtime::is_interrupted())),
            };
            bytes.copy_from_slice(&lane_bits(value).to_le_bytes()[..width]);
        }
    }
}
