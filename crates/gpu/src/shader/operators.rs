//! Values with operators, so that code in the IR reads like its maths.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Not, Rem, Shl, Shr, Sub};

use einloom_graph::Comparison;

use super::{Binary, Builder, Op, Type, Unary, ValueId};

/// A value of the shader that is being written.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    pub builder: &'b Builder,
    pub id: ValueId,
}

/// A value, or a literal that takes the type of the other operand: an `f64` is a number, and an `i64` is bits.
pub trait Operand<'b>: Copy {
    fn like(self, other: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn like(self, other: Value<'b>) -> Value<'b> {
        debug_assert_eq!(self.ty(), other.ty());
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn like(self, other: Value<'b>) -> Value<'b> {
        debug_assert!(other.ty().is_float());
        other.splat(if other.ty() == Type::F32 { (self as f32).to_bits().into() } else { self.to_bits() as i64 })
    }
}

impl<'b> Operand<'b> for i64 {
    fn like(self, other: Value<'b>) -> Value<'b> {
        other.builder.bits(other.ty(), self as u64)
    }
}

impl<'b> Value<'b> {
    pub fn ty(self) -> Type {
        self.builder.ty(self.id)
    }

    /// A literal of this value's type.
    pub fn splat(self, literal: impl Operand<'b>) -> Value<'b> {
        literal.like(self)
    }

    pub fn as_constant(self) -> Option<u64> {
        self.builder.as_constant(self.id)
    }

    pub fn unary(self, function: Unary) -> Value<'b> {
        self.builder.pure(Op::Unary(function, self.id), self.ty())
    }

    pub fn bitcast(self, ty: Type) -> Value<'b> {
        match self.as_constant() {
            _ if ty == self.ty() => self,
            Some(bits) => self.builder.bits(ty, bits),
            None => self.builder.pure(Op::Unary(Unary::Bitcast, self.id), ty),
        }
    }

    /// See [`Unary::Convert`].
    pub fn convert(self, ty: Type) -> Value<'b> {
        if ty == self.ty() { self } else { self.builder.pure(Op::Unary(Unary::Convert, self.id), ty) }
    }

    pub fn binary(self, function: Binary, other: impl Operand<'b>) -> Value<'b> {
        use Binary::*;
        let (ty, other) = (self.ty(), other.like(self));
        let commutes = matches!(function, Add | Mul | And | Or | Xor);
        let (x, y) = if commutes && self.as_constant().is_some() { (other, self) } else { (self, other) };
        let known = |value: Value| value.as_constant().filter(|_| !ty.is_float());
        match (function, known(x), known(y)) {
            (Add | Sub | Or | Xor | ShiftLeft | ShiftRight, _, Some(0)) | (Mul | Div, _, Some(1)) => x,
            (Mul | And, _, Some(0)) => y,
            (And, _, Some(1)) if ty == Type::Bool => x,
            (Or, _, Some(1)) if ty == Type::Bool => y,
            (Rem, _, Some(1)) | (Div | Rem, Some(0), _) => x.splat(0),
            (Add, Some(x), Some(y)) => self.builder.bits(ty, x.wrapping_add(y)),
            (Sub, Some(x), Some(y)) => self.builder.bits(ty, x.wrapping_sub(y)),
            (Mul, Some(x), Some(y)) => self.builder.bits(ty, x.wrapping_mul(y)),
            _ => self.builder.pure(Op::Binary(function, x.id, y.id), ty),
        }
    }

    pub fn compare(self, comparison: Comparison, other: impl Operand<'b>) -> Value<'b> {
        self.builder.pure(Op::Compare(comparison, self.id, other.like(self).id), Type::Bool)
    }

    /// See [`Op::MulAdd`].
    pub fn mul_add(self, y: impl Operand<'b>, z: impl Operand<'b>) -> Value<'b> {
        self.builder.pure(Op::MulAdd(self.id, y.like(self).id, z.like(self).id), self.ty())
    }

    /// `on_true` where this bool holds, and `on_false` elsewhere.
    pub fn select(self, on_true: Value<'b>, on_false: impl Operand<'b>) -> Value<'b> {
        let on_false = on_false.like(on_true);
        match self.as_constant() {
            Some(0) => on_false,
            Some(_) => on_true,
            None => self.builder.pure(Op::Select(self.id, on_true.id, on_false.id), on_true.ty()),
        }
    }

    /// The lesser of two integers.
    pub fn min(self, other: impl Operand<'b>) -> Value<'b> {
        self.binary(Binary::Min, other)
    }

    /// The greater of two integers.
    pub fn max(self, other: impl Operand<'b>) -> Value<'b> {
        self.binary(Binary::Max, other)
    }
}

macro_rules! comparisons {
    ($($method:ident $comparison:ident,)*) => {
        impl<'b> Value<'b> {$(
            pub fn $method(self, other: impl Operand<'b>) -> Value<'b> {
                self.compare(Comparison::$comparison, other)
            }
        )*}
    };
}

comparisons! { eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge, }

macro_rules! operators {
    ($($operator:ident $method:ident $function:ident,)*) => {$(
        impl<'b, T: Operand<'b>> $operator<T> for Value<'b> {
            type Output = Value<'b>;

            fn $method(self, other: T) -> Value<'b> {
                self.binary(Binary::$function, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    Div div Div,
    Rem rem Rem,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}

impl<'b> Not for Value<'b> {
    type Output = Value<'b>;

    fn not(self) -> Value<'b> {
        self.as_constant().map_or_else(|| self.unary(Unary::Not), |bits| self.builder.bits(self.ty(), !bits))
    }
}
