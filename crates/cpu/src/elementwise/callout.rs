//! Functions too rare to earn vector code. Generated code calls back for them, lane by lane.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Unary, scalar};

use super::{lane_bits, lane_type};
use crate::vector::{Builder, Op, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Unary(Unary),
    Binary(Binary),
    Convert,
    /// Whether this thread is to stop, whatever the operand is.
    IsInterrupted,
}

/// A function to apply to the first few lanes of some registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Callout {
    function: Function,
    from: DType,
    to: DType,
    lanes: usize,
}

pub(super) fn call<'b>(function: Function, from: DType, to: DType, operands: &[Value<'b>]) -> Value<'b> {
    let builder = operands[0].builder;
    let callout = Callout { function, from, to, lanes: builder.lanes() };
    builder.pure(Op::Call(callout, operands.iter().map(|operand| operand.id).collect()), lane_type(builder, to))
}

/// An `I32` whose first lane is one if this thread's loops are to stop, and otherwise zero.
pub(crate) fn is_interrupted(builder: &Builder) -> Value<'_> {
    let callout = Callout { function: Function::IsInterrupted, from: DType::I32, to: DType::I32, lanes: 1 };
    builder.pinned(Op::Call(callout, [builder.bits(Type::I32, 0).id][..].into()), Type::I32)
}

/// `usual`, except in the lanes of `rare`, which take `function` of the float `operands`. Calls only if there are any.
pub(crate) fn call_where<'b>(
    rare: Value<'b>,
    function: Function,
    operands: &[Value<'b>],
    usual: Value<'b>,
) -> Value<'b> {
    let (builder, dtype) = (usual.builder, if usual.ty() == Type::F32 { DType::F32 } else { DType::F64 });
    let result = builder.variable(usual);
    builder.when(builder.pure(Op::Any(rare.id), Type::Word), || {
        builder.set(result, rare.select(call(function, dtype, dtype, operands), builder.get(result)));
    });
    builder.get(result)
}

impl Callout {
    /// Fills the lanes of `result` from those of the operands, the second of which a unary function ignores.
    pub fn apply(&self, operands: [&[u8]; 2], result: &mut [u8]) {
        let [from, to] = [self.from, self.to].map(|dtype| dtype.size().max(4));
        for (lane, bytes) in result.chunks_exact_mut(to).take(self.lanes).enumerate() {
            let operand =
                |position: usize| Scalar::from_bytes(self.from, &operands[position][lane * from..][..self.from.size()]);
            let value = match self.function {
                Function::Unary(function) => scalar::unary(function, operand(0)),
                Function::Binary(function) => scalar::binary(function, operand(0), operand(1)),
                Function::Convert => operand(0).convert(self.to),
                Function::IsInterrupted => Scalar::new(i32::from(einloom_runtime::is_interrupted())),
            };
            bytes.copy_from_slice(&lane_bits(value).to_le_bytes()[..to]);
        }
    }
}
