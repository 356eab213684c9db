//! Values with operators, so that each function reads like its maths.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use crate::{BinaryOp, Op, Register, UnaryOp, Writer};

/// A float, an integer or a mask.
#[derive(Clone, Copy)]
pub(crate) struct Value<'b> {
    pub writer: &'b dyn Writer,
    pub register: Register,
}

/// A value, or the literal of a float or an integer.
pub(crate) trait Operand: Copy {
    fn register(self, writer: &dyn Writer) -> Register;
}

impl Operand for Value<'_> {
    fn register(self, _: &dyn Writer) -> Register {
        self.register
    }
}

impl Operand for f64 {
    fn register(self, writer: &dyn Writer) -> Register {
        writer.write(Op::Float(self))
    }
}

impl Operand for i64 {
    fn register(self, writer: &dyn Writer) -> Register {
        writer.write(Op::Integer(self))
    }
}

impl<'b> Value<'b> {
    /// A literal, in the same code as this value.
    pub fn splat(self, literal: impl Operand) -> Value<'b> {
        Value { register: literal.register(self.writer), ..self }
    }

    /// See [`Writer::has_fma`].
    pub fn mul_add(self, y: impl Operand, z: impl Operand) -> Value<'b> {
        self.write(Op::MulAdd(self.register, y.register(self.writer), z.register(self.writer)))
    }

    /// `on_true` where this mask holds, and `on_false` elsewhere.
    pub fn select(self, on_true: Value<'b>, on_false: impl Operand) -> Value<'b> {
        self.write(Op::Select(self.register, on_true.register, on_false.register(self.writer)))
    }

    /// Limits a float to `low..=high`, and keeps NaN.
    pub fn clamp(self, low: f64, high: f64) -> Value<'b> {
        self.splat(high).min(self.splat(low).max(self))
    }

    pub fn gt(self, other: impl Operand) -> Value<'b> {
        self.splat(other).lt(self)
    }

    pub fn ge(self, other: impl Operand) -> Value<'b> {
        self.splat(other).le(self)
    }

    /// A zero with the sign of this float.
    pub fn sign_bit(self) -> Value<'b> {
        self & -0.0
    }

    fn binary(self, function: BinaryOp, other: impl Operand) -> Value<'b> {
        self.write(Op::Binary(function, self.register, other.register(self.writer)))
    }

    fn write(self, op: Op) -> Value<'b> {
        Value { register: self.writer.write(op), ..self }
    }
}

impl Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self ^ -0.0
    }
}

impl Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.write(Op::Unary(UnaryOp::Not, self.register))
    }
}

macro_rules! ops {
    (unary: $($unary:ident $unary_op:ident),*; binary: $($binary:ident $binary_op:ident),*;
     operators: $($operator:ident $method:ident $op:ident),*;) => {
        impl Value<'_> {
            $(pub fn $unary(self) -> Self {
                self.write(Op::Unary(UnaryOp::$unary_op, self.register))
            })*

            $(pub fn $binary(self, other: impl Operand) -> Self {
                self.binary(BinaryOp::$binary_op, other)
            })*
        }

        $(impl<T: Operand> $operator<T> for Value<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<'b> $operator<Value<'b>> for f64 {
            type Output = Value<'b>;

            fn $method(self, other: Value<'b>) -> Value<'b> {
                other.splat(self).binary(BinaryOp::$op, other)
            }
        })*
    };
}

ops! {
    unary: to_bits ToBits, to_float ToFloat, abs Abs, floor Floor, round_even RoundEven, sqrt Sqrt,
        is_sign_negative IsSignNegative;
    binary: min Min, max Max, eq Equal, ne Unequal, lt Less, le LessOrEqual;
    operators: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div,
        BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl ShiftLeft, Shr shr ShiftRight;
}
