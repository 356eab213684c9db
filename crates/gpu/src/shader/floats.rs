//! Functions of floats, many by way of their bits.

use std::ops::{Div, Neg, Sub};

use super::{Type, Unary, Value};

impl Type {
    /// The unsigned integer of the same width.
    pub fn unsigned(self) -> Type {
        if self.size() == 8 { Type::U64 } else { Type::U32 }
    }

    /// The signed integer of the same width.
    pub fn signed(self) -> Type {
        if self.size() == 8 { Type::I64 } else { Type::I32 }
    }

    /// The bits below a float's exponent.
    pub fn fraction_bits(self) -> i64 {
        if self == Type::F32 { 23 } else { 52 }
    }

    /// The gap between one and the next float.
    pub fn epsilon(self) -> f64 {
        1.0 / (1_u64 << self.fraction_bits()) as f64
    }
}

impl<'b> Value<'b> {
    /// A number's bits, as an unsigned integer.
    pub fn to_bits(self) -> Value<'b> {
        self.bitcast(self.ty().unsigned())
    }

    /// Only the top one of a float's bits, as an unsigned integer.
    pub fn sign_bit(self) -> Value<'b> {
        self.to_bits() & self.splat(-0.0).to_bits()
    }

    /// The magnitude of a float.
    pub fn abs(self) -> Value<'b> {
        (self.to_bits() & !self.splat(-0.0).to_bits()).bitcast(self.ty())
    }

    pub fn with_sign_of(self, other: Value<'b>) -> Value<'b> {
        (self.abs().to_bits() | other.sign_bit()).bitcast(self.ty())
    }

    pub fn is_nan(self) -> Value<'b> {
        self.ne(self)
    }

    pub fn floor(self) -> Value<'b> {
        self.unary(Unary::Floor)
    }

    /// The nearest whole number, or the even one of two. Mesa's own is wrong for doubles on some processors.
    pub fn round_even(self) -> Value<'b> {
        // From here on, floats are whole.
        let (size, whole) = (self.abs(), 1.0 / self.ty().epsilon());
        size.lt(whole).select((size + whole) - whole, size).with_sign_of(self)
    }

    pub fn sqrt(self) -> Value<'b> {
        self.unary(Unary::Sqrt)
    }
}

impl<'b> Neg for Value<'b> {
    type Output = Value<'b>;

    /// Flips the sign of a float.
    fn neg(self) -> Value<'b> {
        (self.to_bits() ^ self.splat(-0.0).to_bits()).bitcast(self.ty())
    }
}

impl<'b> Sub<Value<'b>> for f64 {
    type Output = Value<'b>;

    fn sub(self, other: Value<'b>) -> Value<'b> {
        other.splat(self) - other
    }
}

impl<'b> Div<Value<'b>> for f64 {
    type Output = Value<'b>;

    fn div(self, other: Value<'b>) -> Value<'b> {
        other.splat(self) / other
    }
}
