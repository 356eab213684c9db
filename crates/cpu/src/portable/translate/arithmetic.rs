//! Arithmetic on vectors.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8X16, I16X8, I32X4};
use cranelift_codegen::ir::{self, InstBuilder};
use einloom_loops::Products;

use super::{Translator, type_of};
use crate::portable::ON_X86;
use crate::vector::{Binary, Narrow, Type, Unary, ValueId};

impl Translator<'_> {
    pub(super) fn unary(&mut self, function: Unary, to: Type, x: ValueId) -> ir::Value {
        let (from, x) = (self.ty(x), self.get(x));
        match function {
            Unary::Bitcast => self.cast(type_of(to), x),
            Unary::Convert => self.convert(from, to, x),
            Unary::FromHalf => self.widen_half(x),
            Unary::ToHalf => self.round_to_half(x),
            Unary::Sqrt => self.ins().sqrt(x),
            Unary::Floor => self.ins().floor(x),
            Unary::Ceil => self.ins().ceil(x),
            Unary::Truncate => self.ins().trunc(x),
            Unary::RoundEven => self.ins().nearest(x),
            Unary::Popcount => self.popcount(type_of(to), x),
        }
    }

    /// Cranelift counts the bits of bytes. Their counts are added up in each lane's highest byte.
    fn popcount(&mut self, ty: ir::Type, x: ir::Value) -> ir::Value {
        let bytes = self.cast(I8X16, x);
        let counts = self.ins().popcnt(bytes);
        let mut counts = self.cast(ty, counts);
        for distance in [8, 16, 32].into_iter().filter(|&distance| distance < ty.lane_bits()) {
            let shifted = self.ins().ishl_imm_u(counts, i64::from(distance));
            counts = self.ins().iadd(counts, shifted);
        }
        self.ins().ushr_imm_u(counts, i64::from(ty.lane_bits() - 8))
    }

    pub(super) fn binary(&mut self, function: Binary, x: ValueId, y: ValueId) -> ir::Value {
        if let Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned = function {
            return self.shift(function, x, y);
        }
        let (ty, x, y) = (self.ty(x), self.get(x), self.get(y));
        match (function, ty.is_float()) {
            (Binary::And, _) => self.ins().band(x, y),
            (Binary::Or, _) => self.ins().bor(x, y),
            (Binary::Xor, _) => self.ins().bxor(x, y),

            (Binary::Add, true) => self.ins().fadd(x, y),
            (Binary::Sub, true) => self.ins().fsub(x, y),
            (Binary::Mul, true) => self.ins().fmul(x, y),
            (Binary::Div, true) => self.ins().fdiv(x, y),
            // Cranelift's own extremes treat NaN otherwise. On x86, it makes one instruction of this form.
            (Binary::Min | Binary::Max, true) => {
                let (lesser, greater) = if function == Binary::Min { (x, y) } else { (y, x) };
                let takes_x = self.ins().fcmp(FloatCC::LessThan, lesser, greater);
                self.blend(takes_x, x, y)
            }
            (Binary::Equal, true) => self.ins().fcmp(FloatCC::Equal, x, y),
            (Binary::Less, true) => self.ins().fcmp(FloatCC::LessThan, x, y),
            (Binary::LessOrEqual, true) => self.ins().fcmp(FloatCC::LessThanOrEqual, x, y),
            (Binary::Unequal, true) => self.ins().fcmp(FloatCC::NotEqual, x, y),

            (Binary::Add, false) => self.ins().iadd(x, y),
            (Binary::Sub, false) => self.ins().isub(x, y),
            (Binary::Mul, false) if ty == Type::I64 => {
                let [x, y] = [x, y].map(|factor| {
                    let lower_halves = self.narrow(factor, I32X4);
                    self.ins().uwiden_low(lower_halves)
                });
                self.ins().imul(x, y)
            }
            (Binary::Mul, false) => self.ins().imul(x, y),
            (Binary::PickBytes, _) => {
                let [bytes, names] = [x, y].map(|lanes| self.cast(I8X16, lanes));
                let picked = self.ins().swizzle(bytes, names);
                self.cast(self.type_of(x), picked)
            }
            (Binary::Narrow(function, width), _) => {
                let [left, right] = [x, y].map(|lanes| self.cast(if width == 1 { I8X16 } else { I16X8 }, lanes));
                let result = match function {
                    Narrow::Add => self.ins().iadd(left, right),
                    Narrow::Sub => self.ins().isub(left, right),
                    Narrow::Mul => self.ins().imul(left, right),
                    Narrow::Min => self.ins().umin(left, right),
                    Narrow::Max => self.ins().umax(left, right),
                };
                self.cast(self.type_of(x), result)
            }
            (Binary::Min, false) => self.ins().smin(x, y),
            (Binary::Max, false) => self.ins().smax(x, y),
            (Binary::Equal, false) => self.ins().icmp(IntCC::Equal, x, y),
            (Binary::Less, false) => self.ins().icmp(IntCC::SignedLessThan, x, y),
            _ => unreachable!("{ty:?} has no {function:?}"),
        }
    }

    /// Cranelift has no op for these, but knows the trees that its instructions compute.
    pub(super) fn add_products(&mut self, kind: Products, operands: [ValueId; 3]) -> ir::Value {
        let [x, y, sum] = operands.map(|operand| self.get(operand));
        let [x, y] = [x, y].map(|words| self.cast(if kind == Products::Halves { I16X8 } else { I8X16 }, words));
        let widened = |this: &mut Self, lanes| [this.ins().swiden_low(lanes), this.ins().swiden_high(lanes)];
        let x = match kind {
            Products::Bytes | Products::BytePairs => [self.ins().uwiden_low(x), self.ins().uwiden_high(x)],
            Products::Halves | Products::SignedBytes => widened(self, x),
        };
        let y = widened(self, y);
        let mut products = [0, 1].map(|half| self.ins().imul(x[half], y[half]));
        if let Products::Bytes | Products::SignedBytes = kind {
            products = products.map(|products| {
                let [low, high] = widened(self, products);
                self.ins().iadd_pairwise(low, high)
            });
        }
        let products = self.ins().iadd_pairwise(products[0], products[1]);
        let sum = self.cast(self.type_of(products), sum);
        let sum = self.ins().iadd(products, sum);
        self.cast(I32X4, sum)
    }

    /// Cranelift shifts all lanes by one count, which it takes modulo their width.
    fn shift(&mut self, function: Binary, x: ValueId, counts: ValueId) -> ir::Value {
        let (ty, vector) = (type_of(self.ty(x)), self.get(x));
        let (last, signed) = (u64::from(ty.lane_bits() - 1), function == Binary::ShiftRightSigned);
        let shift = |this: &mut Self, x, count| match function {
            Binary::ShiftLeft => this.ins().ishl(x, count),
            Binary::ShiftRight => this.ins().ushr(x, count),
            _ => this.ins().sshr(x, count),
        };
        if let Some(count) = self.literal(counts).filter(|&count| count <= last) {
            let count = self.word(count as i64);
            return shift(self, vector, count);
        }

        let count = |this: &mut Self, lane: u32| {
            let (count, last) = (this.lane(counts, lane as usize), this.ins().iconst(ty.lane_type(), last as i64));
            if signed { this.ins().umin(count, last) } else { count }
        };
        let shifted = if self.is_uniform(counts) {
            let count = count(self, 0);
            shift(self, vector, count)
        } else {
            (0..ty.lane_count()).fold(vector, |vector, lane| {
                let (element, count) = (self.lane(x, lane as usize), count(self, lane));
                let shifted = shift(self, element, count);
                self.ins().insertlane(vector, shifted, lane as u8)
            })
        };
        if signed {
            return shifted;
        }
        let (counts, high_bits, zero) = (self.get(counts), self.constant(ty, &[!last]), self.constant(ty, &[0]));
        let excess = self.ins().band(counts, high_bits);
        let within = self.ins().icmp(IntCC::Equal, excess, zero);
        self.ins().band(shifted, within)
    }

    pub(super) fn mul_add(&mut self, operands: [ValueId; 3]) -> ir::Value {
        let [x, y, z] = operands.map(|operand| self.get(operand));
        if self.isa.has_native_fma() { self.ins().fma(x, y, z) } else { self.call_mul_add([x, y, z]) }
    }

    /// On x86, Cranelift's fused instruction overwrites a factor, so that an accumulator would cost two copies.
    pub(super) fn add_product(&mut self, operands: [ValueId; 3]) -> ir::Value {
        if !ON_X86 {
            return self.mul_add(operands);
        }
        let [x, y, z] = operands.map(|operand| self.get(operand));
        let product = self.ins().fmul(x, y);
        self.ins().fadd(z, product)
    }

    pub(super) fn select(&mut self, mask: ValueId, x: ValueId, y: ValueId) -> ir::Value {
        let (mask, on_true) = (self.get(mask), self.get(x));
        if self.literal(y) == Some(0) {
            let mask = self.cast(self.type_of(on_true), mask);
            return self.ins().band(mask, on_true);
        }
        let on_false = self.get(y);
        self.blend(mask, on_true, on_false)
    }

    /// `x` where a mask of the same width holds, and `y` elsewhere.
    pub(super) fn blend(&mut self, mask: ir::Value, x: ir::Value, y: ir::Value) -> ir::Value {
        let mask = self.cast(self.type_of(x), mask);
        self.ins().bitselect(mask, x, y)
    }
}
