//! The functions of `einloom_maths`, in the shader IR.

use einloom_graph::{Binary, Unary};
use einloom_maths::{BinaryOp, Op, Register, UnaryOp, Writer};

use crate::shader::{Floats, Type, Value, ValueId};

pub(super) fn unary(function: Unary, x: Value) -> Value {
    x.written(einloom_maths::unary(&x, function, Register(x.id.0)))
}

pub(super) fn binary<'b>(function: Binary, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let result = einloom_maths::binary(&x, function, Register(x.id.0), Register(y.id.0));
    x.written(result)
}

pub(super) fn zeta_tail(operands: [Value; 3]) -> Value {
    operands[0].written(einloom_maths::zeta_tail(&operands[0], operands.map(|x| Register(x.id.0))))
}

impl<'b> Value<'b> {
    fn written(self, register: Register) -> Value<'b> {
        Value { id: ValueId(register.0), ..self }
    }
}

/// A float writes others of its type, beside it.
impl Writer for Value<'_> {
    fn is_single(&self) -> bool {
        self.ty() == Type::F32
    }

    fn has_fma(&self) -> bool {
        self.builder.floats == Floats::Ieee
    }

    fn write(&self, op: Op) -> Register {
        let result = match op {
            Op::Float(number) => self.splat(number),
            Op::Integer(bits) => self.builder.bits(self.ty().unsigned(), bits as u64),
            Op::Unary(function, x) => apply(function, self.written(x), self.ty()),
            Op::Binary(function, x, y) => combine(function, self.written(x), self.written(y)),
            Op::MulAdd(x, y, z) => {
                // Passing through its bits takes the addend out of any chain that a compiler could reorder.
                let addend = self.written(z).to_bits().bitcast(self.ty());
                self.written(x).mul_add(self.written(y), addend)
            }
            Op::Select(mask, x, y) => self.written(mask).select(self.written(x), self.written(y)),
        };
        Register(result.id.0)
    }
}

fn apply(function: UnaryOp, x: Value, float: Type) -> Value {
    match function {
        UnaryOp::ToBits => x.to_bits(),
        UnaryOp::ToFloat => x.bitcast(float),
        UnaryOp::Abs => x.abs(),
        UnaryOp::Floor => x.floor(),
        UnaryOp::RoundEven => x.round_even(),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::IsSignNegative => x.sign_bit().ne(0),
        UnaryOp::Not => !x,
    }
}

fn combine<'b>(function: BinaryOp, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    match function {
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor if x.ty().is_float() => {
            combine(function, x.to_bits(), y.to_bits()).bitcast(x.ty())
        }
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x * y,
        BinaryOp::Div => x / y,
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::ShiftLeft => x << y,
        BinaryOp::ShiftRight => x >> y,
        BinaryOp::Min => x.lt(y).select(x, y),
        BinaryOp::Max => x.gt(y).select(x, y),
        BinaryOp::Equal => x.eq(y),
        BinaryOp::Unequal => x.ne(y),
        BinaryOp::Less => x.lt(y),
        BinaryOp::LessOrEqual => x.le(y),
    }
}
