//! The functions of `einloom_maths`, and the remainder, in the vector IR.

mod remainder;

use einloom_core::DType;
use einloom_graph::{Binary, Unary};
use einloom_maths::{BinaryOp, Op, Register, UnaryOp, Writer};

use crate::elementwise::{Function, call_where};
use crate::vector::{self, Type, Value, ValueId};

pub(crate) fn unary(function: Unary, x: Value) -> Value {
    let writer = Like(x);
    let usual = writer.value(einloom_maths::unary(&writer, function, register(x)));
    let is_rare = match function {
        Unary::Sin | Unary::Cos | Unary::Tan => x.abs().gt(einloom_maths::largest_angle(&writer)),
        // Reflection cancels near the roots, so it is better done in doubles.
        Unary::Lgamma | Unary::Digamma => x.lt(0.0),
        _ => return usual,
    };
    call_where(is_rare, Function::Unary(function), dtype(x), &[x], usual)
}

pub(crate) fn binary<'b>(function: Binary, x: Value<'b>, y: Value<'b>) -> Value<'b> {
    if function == Binary::Rem {
        return remainder::remainder(x, y);
    }
    let usual = Like(x).value(einloom_maths::binary(&Like(x), function, register(x), register(y)));
    let largest = f64::from(einloom_maths::LARGEST_EXPONENT);
    let is_low = match function {
        Binary::Zeta => x.gt(1.0) & x.le(largest),
        // Further out, its zeta function may be subnormal where it is not.
        Binary::Polygamma => x.ge(0.0) & x.lt(largest) & x.eq(x.floor()) & y.lt(1e7),
        _ => return usual,
    };
    call_where(!(is_low & y.gt(0.0) & y.lt(f64::INFINITY)), Function::Binary(function), dtype(x), &[x, y], usual)
}

fn dtype(float: Value) -> DType {
    if float.ty() == Type::F32 { DType::F32 } else { DType::F64 }
}

/// Writes floats of the same type as this one, beside it.
struct Like<'b>(Value<'b>);

impl<'b> Like<'b> {
    fn value(&self, register: Register) -> Value<'b> {
        self.0.builder.value(ValueId(register.0 as u32))
    }
}

fn register(value: Value) -> Register {
    Register(value.id.0 as usize)
}

impl Writer for Like<'_> {
    fn is_single(&self) -> bool {
        self.0.ty() == Type::F32
    }

    fn has_fma(&self) -> bool {
        true
    }

    fn write(&self, op: Op) -> Register {
        let (float, value) = (self.0, |register| self.value(register));
        register(match op {
            Op::Float(number) => float.splat(number),
            Op::Integer(bits) => float.builder.bits(float.ty().integer(), bits as u64),
            Op::Unary(UnaryOp::ToBits, x) => value(x).to_bits(),
            Op::Unary(UnaryOp::ToFloat, x) => value(x).bitcast(float.ty()),
            Op::Unary(UnaryOp::Abs, x) => value(x).abs(),
            Op::Unary(UnaryOp::Floor, x) => value(x).floor(),
            Op::Unary(UnaryOp::RoundEven, x) => value(x).unary(vector::Unary::RoundEven),
            Op::Unary(UnaryOp::Sqrt, x) => value(x).sqrt(),
            Op::Unary(UnaryOp::IsSignNegative, x) => value(x).to_bits().lt(0),
            Op::Unary(UnaryOp::Not, x) => !value(x),
            Op::Binary(function, x, y) => value(x).binary(instruction(function), value(y)),
            Op::MulAdd(x, y, z) => value(x).mul_add(value(y), value(z)),
            Op::Select(mask, x, y) => value(mask).select(value(x), value(y)),
        })
    }
}

fn instruction(function: BinaryOp) -> vector::Binary {
    match function {
        BinaryOp::Add => vector::Binary::Add,
        BinaryOp::Sub => vector::Binary::Sub,
        BinaryOp::Mul => vector::Binary::Mul,
        BinaryOp::Div => vector::Binary::Div,
        BinaryOp::And => vector::Binary::And,
        BinaryOp::Or => vector::Binary::Or,
        BinaryOp::Xor => vector::Binary::Xor,
        BinaryOp::ShiftLeft => vector::Binary::ShiftLeft,
        BinaryOp::ShiftRight => vector::Binary::ShiftRight,
        BinaryOp::Min => vector::Binary::Min,
        BinaryOp::Max => vector::Binary::Max,
        BinaryOp::Equal => vector::Binary::Equal,
        BinaryOp::Unequal => vector::Binary::Unequal,
        BinaryOp::Less => vector::Binary::Less,
        BinaryOp::LessOrEqual => vector::Binary::LessOrEqual,
    }
}
