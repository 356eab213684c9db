//! Conversions between types of lanes. Cranelift has none for vectors of `f16`, so those are done on the bits.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32X4, F64X2, I32X4, I64X2};
use cranelift_codegen::ir::{self, InstBuilder};

use super::Translator;
use crate::vector::Type;

/// The bits of fraction that an `f32` has beyond an `f16`'s.
const EXTRA_BITS: i64 = 13;
/// The lowest bit of an `f32`'s exponent, and the difference between the two types' biases.
const EXPONENT: u32 = 1 << 23;
const REBIAS: u32 = 127 - 15;
/// The last place of this `f32` is that of a subnormal `f16`.
const ALIGNER: f32 = 0.5;

const HALF_SIGN: u32 = 0x8000;
const HALF_INFINITY: u32 = 0x7c00;
const HALF_NAN: u32 = 0x7e00;
const HALF_LEAST_NORMAL: u32 = 0x0400;

impl Translator<'_> {
    pub(super) fn convert(&mut self, from: Type, to: Type, x: ir::Value) -> ir::Value {
        match (from, to) {
            (Type::I32, Type::F32) => self.ins().fcvt_from_sint(F32X4, x),
            (Type::I32, Type::F64) => {
                let wide = self.ins().swiden_low(x);
                self.ins().fcvt_from_sint(F64X2, wide)
            }
            (Type::F32, Type::I32) => self.ins().fcvt_to_sint_sat(I32X4, x),
            // On x86, Cranelift has this conversion in no other form.
            (Type::F64, Type::I32) => {
                let (wide, zero) = (self.ins().fcvt_to_sint_sat(I64X2, x), self.constant(I64X2, &[0]));
                self.ins().snarrow(wide, zero)
            }
            (Type::F32, Type::F64) => self.ins().fvpromote_low(x),
            (Type::F64, Type::F32) => self.ins().fvdemote(x),
            (Type::I32, Type::I64) | (Type::Mask32, Type::Mask64) => self.ins().swiden_low(x),
            (Type::I64, Type::I32) | (Type::Mask64, Type::Mask32) => self.narrow(x, I32X4),
            _ => unreachable!("{from:?} does not convert to {to:?}"),
        }
    }

    /// No step meets a subnormal `f32`, on which some processors are slow.
    pub(super) fn widen_half(&mut self, half: ir::Value) -> ir::Value {
        let size = self.with(half, HALF_SIGN - 1, |this, x, y| this.ins().band(x, y));

        // Rebiasing twice gives infinity and NaN their exponent, and a product then scales only the rest back.
        let placed = self.shifted(size, EXTRA_BITS);
        let high = self.with(placed, 2 * REBIAS * EXPONENT, |this, x, y| this.ins().iadd(x, y));
        let high = self.cast(F32X4, high);
        let normal = self.with(high, (127 - REBIAS) * EXPONENT, |this, x, y| this.ins().fmul(x, y));

        let aligned = self.with(size, ALIGNER.to_bits(), |this, x, y| this.ins().bor(x, y));
        let aligned = self.cast(F32X4, aligned);
        let subnormal = self.with(aligned, ALIGNER.to_bits(), |this, x, y| this.ins().fsub(x, y));

        let is_normal = self.exceeds(size, HALF_LEAST_NORMAL - 1);
        let magnitude = self.blend(is_normal, normal, subnormal);
        let sign = self.ins().bxor(half, size);
        let sign = self.shifted(sign, 16);
        let sign = self.cast(F32X4, sign);
        self.ins().bor(magnitude, sign)
    }

    pub(super) fn round_to_half(&mut self, x: ir::Value) -> ir::Value {
        let bits = self.cast(I32X4, x);
        let size = self.with(bits, u32::MAX >> 1, |this, x, y| this.ins().band(x, y));

        // Just under half of the last place is added, and one more if that place is odd, so that ties go to even.
        let kept = self.shifted(size, -EXTRA_BITS);
        let odd = self.with(kept, 1, |this, x, y| this.ins().band(x, y));
        let nudged = self.ins().iadd(size, odd);
        let nudge = ((1u32 << (EXTRA_BITS - 1)) - 1).wrapping_sub(REBIAS * EXPONENT);
        let nudged = self.with(nudged, nudge, |this, x, y| this.ins().iadd(x, y));
        let normal = self.shifted(nudged, -EXTRA_BITS);
        let normal = self.with(normal, HALF_INFINITY, |this, x, y| this.ins().smin(x, y));

        let magnitude = self.cast(F32X4, size);
        let aligned = self.with(magnitude, ALIGNER.to_bits(), |this, x, y| this.ins().fadd(x, y));
        let aligned = self.cast(I32X4, aligned);
        let subnormal = self.with(aligned, ALIGNER.to_bits(), |this, x, y| this.ins().isub(x, y));

        let payload = self.with(kept, HALF_LEAST_NORMAL - 1, |this, x, y| this.ins().band(x, y));
        let nan = self.with(payload, HALF_NAN, |this, x, y| this.ins().bor(x, y));

        let is_normal = self.exceeds(size, (REBIAS + 1) * EXPONENT - 1);
        let number = self.blend(is_normal, normal, subnormal);
        let is_nan = self.exceeds(size, f32::INFINITY.to_bits());
        let magnitude = self.blend(is_nan, nan, number);
        let sign = self.ins().bxor(bits, size);
        let sign = self.shifted(sign, -16);
        self.ins().bor(magnitude, sign)
    }

    /// `op` of `x` and a constant of its type.
    fn with(&mut self, x: ir::Value, bits: u32, op: fn(&mut Self, ir::Value, ir::Value) -> ir::Value) -> ir::Value {
        let y = self.constant(self.type_of(x), &[bits.into()]);
        op(self, x, y)
    }

    fn exceeds(&mut self, x: ir::Value, limit: u32) -> ir::Value {
        self.with(x, limit, |this, x, y| this.ins().icmp(IntCC::SignedGreaterThan, x, y))
    }

    /// `x` shifted left, or right by a negative count.
    fn shifted(&mut self, x: ir::Value, left: i64) -> ir::Value {
        let count = self.word(left.abs());
        if left > 0 { self.ins().ishl(x, count) } else { self.ins().ushr(x, count) }
    }
}
