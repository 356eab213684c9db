//! The parts of floats, by way of their bits.

use super::{Type, Value};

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
}
