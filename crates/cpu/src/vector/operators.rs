//! Values with operators, so that code in the vector IR reads like its maths.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use einloom_loops::Products;

use super::{Binary, Builder, Op, Type, Unary, ValueId};

/// A register of the function that is being written.
#[derive(Clone, Copy)]
pub(crate) struct Value<'b> {
    pub builder: &'b Builder,
    pub id: ValueId,
}

/// A value, or a literal that takes the type of the other operand: an `f64` is a number, and an `i64` is bits.
pub(crate) trait Operand<'b>: Copy {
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
        other
            .builder
            .bits(other.ty(), if other.ty() == Type::F32 { (self as f32).to_bits().into() } else { self.to_bits() })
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

    /// The bits that every lane is known to hold.
    pub fn as_constant(self) -> Option<u64> {
        self.builder
            .inspect(self.id, |op| if let Op::Constant(bits) = op { (bits.len() == 1).then(|| bits[0]) } else { None })
    }

    pub fn unary(self, function: Unary) -> Value<'b> {
        self.unary_to(function, self.ty())
    }

    pub fn unary_to(self, function: Unary, ty: Type) -> Value<'b> {
        self.builder.pure(Op::Unary(function, self.id), ty)
    }

    /// The same register as another type.
    pub fn bitcast(self, ty: Type) -> Value<'b> {
        match self.as_constant() {
            _ if ty == self.ty() => self,
            Some(bits) if ty.size() == self.ty().size() => self.builder.bits(ty, bits),
            _ => self.unary_to(Unary::Bitcast, ty),
        }
    }

    pub fn to_bits(self) -> Value<'b> {
        self.bitcast(self.ty().integer())
    }

    /// See [`Unary::Convert`].
    pub fn convert(self, ty: Type) -> Value<'b> {
        if ty == self.ty() {
            return self;
        }
        if ty.is_mask() {
            let lanes =
                self.builder.inspect(self.id, |op| if let Op::Constant(bits) = op { Some(bits.clone()) } else { None });
            let source =
                self.builder.inspect(self.id, |op| if let Op::Unary(Unary::Convert, x) = *op { Some(x) } else { None });
            if let Some(lanes) = lanes {
                return self.builder.lane_bits(ty, |lane| if lanes[lane % lanes.len()] == 0 { 0 } else { u64::MAX });
            } else if let Some(source) = source {
                return self.builder.value(source);
            }
        }
        self.unary_to(Unary::Convert, ty)
    }

    pub fn binary(self, function: Binary, other: impl Operand<'b>) -> Value<'b> {
        let (ty, other) = (self.ty(), other.like(self));
        let commutes = matches!(function, Binary::Add | Binary::Mul | Binary::And | Binary::Or | Binary::Xor);
        // Constants go on the right, where an instruction can read them from memory.
        let (x, y) = if commutes && self.as_constant().is_some() { (other, self) } else { (self, other) };
        match (function, y.as_constant()) {
            (Binary::And, Some(0)) => y,
            (Binary::And, Some(bits)) if bits == ty.ones() => x,
            (Binary::Or, Some(bits)) if bits == ty.ones() => y,
            (Binary::Or | Binary::Xor | Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned, Some(0)) => {
                x
            }
            (Binary::Add, Some(0)) if !ty.is_float() => x,
            (Binary::Add, Some(bits)) if !ty.is_float() && x.as_constant().is_some() => {
                self.builder.bits(ty, x.as_constant().map_or(bits, |other| other.wrapping_add(bits)))
            }
            (Binary::Mul, Some(1)) if ty == Type::Word => x,
            (Binary::Equal | Binary::Less | Binary::LessOrEqual | Binary::Unequal, _) => {
                self.builder.pure(Op::Binary(function, x.id, y.id), ty.mask())
            }
            _ => self.builder.pure(Op::Binary(function, x.id, y.id), ty),
        }
    }

    /// `self * y + z`, rounded once.
    pub fn mul_add(self, y: impl Operand<'b>, z: impl Operand<'b>) -> Value<'b> {
        self.builder.pure(Op::MulAdd(self.id, y.like(self).id, z.like(self).id), self.ty())
    }

    /// `self + x * y`: see [`Op::AddProduct`].
    pub fn add_product(self, x: Value<'b>, y: Value<'b>) -> Value<'b> {
        self.builder.pure(Op::AddProduct(x.id, y.id, self.id), self.ty())
    }

    /// `F32` from the bits of `f16`, which need not go through whole lanes if they come from memory.
    pub fn widened_halves(self) -> Value<'b> {
        let whole = 0..self.builder.capacity(Type::F32);
        let load = self.builder.inspect(self.id, |op| match op {
            Op::Load(cells) if cells.size == 2 && cells.lanes == whole => Some(Op::LoadHalves(cells.address)),
            _ => None,
        });
        self.builder.pure(load.unwrap_or(Op::Unary(Unary::FromHalf, self.id)), Type::F32)
    }

    /// `self` plus the products of the fields of `x` and `y`.
    pub fn add_products(self, kind: Products, x: Value<'b>, y: Value<'b>) -> Value<'b> {
        self.builder.pure(Op::AddProducts(kind, x.id, y.id, self.id), self.ty())
    }

    /// `on_true` where this mask, of any width, holds, and `on_false` elsewhere.
    pub fn select(self, on_true: Value<'b>, on_false: impl Operand<'b>) -> Value<'b> {
        let (ty, on_false) = (on_true.ty(), on_false.like(on_true));
        if ty == Type::Word {
            return self.builder.pure(Op::Select(self.id, on_true.id, on_false.id), ty);
        }
        let mask = self.convert(ty.mask());
        match mask.as_constant() {
            Some(0) => on_false,
            Some(_) => on_true,
            None if on_true.id == on_false.id => on_true,
            None => self.builder.pure(Op::Select(mask.id, on_true.id, on_false.id), ty),
        }
    }

    /// Lane `i` takes lane `source(i)` of `self` and `other` laid end to end.
    pub fn shuffle(self, other: Value<'b>, source: impl Fn(usize) -> usize) -> Value<'b> {
        let pattern = (0..self.builder.capacity(self.ty())).map(|lane| source(lane) as u8).collect();
        self.builder.pure(Op::Shuffle(self.id, other.id, pattern), self.ty())
    }

    /// `self` if it is less than `other`, else `other`, NaN or not.
    pub fn min(self, other: impl Operand<'b>) -> Value<'b> {
        let other = other.like(self);
        match self.ty() {
            Type::I64 => self.lt(other).select(self, other),
            Type::Word => other.add_product(self, self.splat(-1)).select(self, other),
            _ => self.binary(Binary::Min, other),
        }
    }

    /// `self` if it is greater than `other`, else `other`, NaN or not.
    pub fn max(self, other: impl Operand<'b>) -> Value<'b> {
        let other = other.like(self);
        match self.ty() {
            Type::I64 => self.gt(other).select(self, other),
            Type::Word => self.add_product(other, self.splat(-1)).select(self, other),
            _ => self.binary(Binary::Max, other),
        }
    }

    pub fn eq(self, other: impl Operand<'b>) -> Value<'b> {
        self.binary(Binary::Equal, other)
    }

    pub fn ne(self, other: impl Operand<'b>) -> Value<'b> {
        if self.ty().is_float() { self.binary(Binary::Unequal, other) } else { !self.eq(other) }
    }

    pub fn lt(self, other: impl Operand<'b>) -> Value<'b> {
        self.binary(Binary::Less, other)
    }

    pub fn le(self, other: impl Operand<'b>) -> Value<'b> {
        if self.ty().is_float() { self.binary(Binary::LessOrEqual, other) } else { !self.gt(other) }
    }

    pub fn gt(self, other: impl Operand<'b>) -> Value<'b> {
        other.like(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<'b>) -> Value<'b> {
        other.like(self).le(self)
    }

    pub fn is_nan(self) -> Value<'b> {
        self.ne(self)
    }

    /// Only the top bit of each lane.
    pub fn sign_bit(self) -> Value<'b> {
        self & self.top_bit()
    }

    /// The magnitude of a float.
    pub fn abs(self) -> Value<'b> {
        self & !self.top_bit()
    }

    pub fn floor(self) -> Value<'b> {
        self.unary(Unary::Floor)
    }

    pub fn sqrt(self) -> Value<'b> {
        self.unary(Unary::Sqrt)
    }

    /// Shifts integers right, filling with their sign.
    pub fn shift_right_signed(self, count: impl Operand<'b>) -> Value<'b> {
        if self.ty() != Type::I64 {
            return self.binary(Binary::ShiftRightSigned, count);
        }
        let sign = self.lt(0).select(self.splat(-1), 0);
        ((self ^ sign) >> count) ^ sign
    }

    pub fn top_bit(self) -> i64 {
        1 << (8 * self.ty().size() - 1)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $function:ident,)*) => {$(
        impl<'b, T: Operand<'b>> $operator<T> for Value<'b> {
            type Output = Value<'b>;

            fn $method(self, other: T) -> Value<'b> {
                self.binary(Binary::$function, other)
            }
        }

        impl<'b> $operator<Value<'b>> for f64 {
            type Output = Value<'b>;

            fn $method(self, other: Value<'b>) -> Value<'b> {
                other.splat(self).binary(Binary::$function, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Sub,
    Mul mul Mul,
    Div div Div,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}

impl<'b> Neg for Value<'b> {
    type Output = Value<'b>;

    fn neg(self) -> Value<'b> {
        if self.ty().is_float() { self ^ self.top_bit() } else { self.splat(0) - self }
    }
}

impl<'b> Not for Value<'b> {
    type Output = Value<'b>;

    fn not(self) -> Value<'b> {
        self.as_constant().map_or_else(|| self ^ -1, |bits| self.builder.bits(self.ty(), !bits))
    }
}
