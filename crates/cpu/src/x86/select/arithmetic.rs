//! Instructions for arithmetic on vectors.

use einloom_loops::Products;
use iced_x86::Code::*;

use super::{Selector, anywhere, full, half, read, update, write};
use crate::vector::{Binary, Narrow, Type, Unary, ValueId};
use crate::x86::Isa;
use crate::x86::machine::{Class, Operand, Virtual};

/// In a rounding mode: raise no exception.
const QUIETLY: u8 = 8;

impl Selector<'_> {
    pub(super) fn unary(&mut self, function: Unary, target: Virtual, to: Type, x: ValueId) {
        let (from, x) = (self.ty(x), self.register(x));
        let rounding = |mode: u8| {
            let code = if to == Type::F32 { VEX_Vroundps_ymm_ymmm256_imm8 } else { VEX_Vroundpd_ymm_ymmm256_imm8 };
            (code, [write(target), anywhere(x), Operand::Byte(mode | QUIETLY)])
        };
        let (code, operands) = match function {
            Unary::RoundEven => rounding(0),
            Unary::Floor => rounding(1),
            Unary::Ceil => rounding(2),
            Unary::Truncate => rounding(3),
            Unary::Sqrt => {
                let code = if to == Type::F32 { VEX_Vsqrtps_ymm_ymmm256 } else { VEX_Vsqrtpd_ymm_ymmm256 };
                return self.push(code, &[write(target), anywhere(x)]);
            }
            Unary::FromHalf => {
                let packed = match self.isa {
                    Isa::Avx2 => self.pack(x, 2),
                    Isa::Avx512 => self.temporary(EVEX_Vpmovdw_ymmm256_k1z_zmm, half, &[read(x)]),
                };
                return self.push(VEX_Vcvtph2ps_ymm_xmmm128, &[write(target), half(anywhere(packed))]);
            }
            Unary::ToHalf => {
                let packed = self.temporary(VEX_Vcvtps2ph_xmmm128_ymm_imm8, half, &[read(x), Operand::Byte(0)]);
                return self.push(VEX_Vpmovzxwd_ymm_xmmm128, &[write(target), half(anywhere(packed))]);
            }
            Unary::Popcount => return self.popcount(target, to, x),
            Unary::Convert => return self.convert(target, to, x, from),
            Unary::Bitcast => unreachable!("a bitcast needs no instruction"),
        };
        self.push(code, &operands);
    }

    /// Without an instruction for it, each half of a byte looks its count up, and those are added across the lane.
    fn popcount(&mut self, target: Virtual, ty: Type, x: Virtual) {
        if self.isa.counts_bits() {
            let code =
                if ty == Type::I32 { EVEX_Vpopcntd_zmm_k1z_zmmm512b32 } else { EVEX_Vpopcntq_zmm_k1z_zmmm512b64 };
            return self.push(code, &[write(target), anywhere(x)]);
        }
        let (table, nibble) = (self.constant(|byte| (byte % 16).count_ones() as u8), self.constant(|_| 0xf));
        let upper = self.temporary(VEX_Vpsrld_ymm_ymm_imm8, full, &[read(x), Operand::Byte(4)]);
        let [low, high] = [x, upper].map(|bits| {
            let bits = self.temporary(VEX_Vpand_ymm_ymm_ymmm256, full, &[read(bits), anywhere(nibble)]);
            self.temporary(VEX_Vpshufb_ymm_ymm_ymmm256, full, &[read(table), anywhere(bits)])
        });
        let bytes = self.temporary(VEX_Vpaddd_ymm_ymm_ymmm256, full, &[read(low), anywhere(high)]);
        if ty == Type::I64 {
            let zero = self.constant(|_| 0);
            return self.push(VEX_Vpsadbw_ymm_ymm_ymmm256, &[write(target), read(bytes), anywhere(zero)]);
        }
        let [byte_ones, word_ones] = [self.constant(|_| 1), self.dwords(|_| 0x1_0001)];
        let words = self.temporary(VEX_Vpmaddubsw_ymm_ymm_ymmm256, full, &[read(bytes), anywhere(byte_ones)]);
        self.push(VEX_Vpmaddwd_ymm_ymm_ymmm256, &[write(target), read(words), anywhere(word_ones)]);
    }

    fn convert(&mut self, target: Virtual, to: Type, x: Virtual, from: Type) {
        let code = match (from, to) {
            (Type::I32, Type::F32) => VEX_Vcvtdq2ps_ymm_ymmm256,
            (Type::I32, Type::F64) => VEX_Vcvtdq2pd_ymm_xmmm128,
            (Type::F32, Type::I32) => VEX_Vcvttps2dq_ymm_ymmm256,
            (Type::F64, Type::I32) => VEX_Vcvttpd2dq_xmm_ymmm256,
            (Type::F32, Type::F64) => VEX_Vcvtps2pd_ymm_xmmm128,
            (Type::F64, Type::F32) => VEX_Vcvtpd2ps_xmm_ymmm256,
            (Type::I32, Type::I64) | (Type::Mask32, Type::Mask64) => VEX_Vpmovsxdq_ymm_xmmm128,
            (Type::I64, Type::I32) | (Type::Mask64, Type::Mask32) => {
                let dwords = self.isa.dwords();
                let lower_halves = self.dwords(|lane| (2 * lane % dwords) as u32);
                return self.push(VEX_Vpermd_ymm_ymm_ymmm256, &[write(target), read(lower_halves), anywhere(x)]);
            }
            _ => unreachable!("{from:?} does not convert to {to:?}"),
        };
        let width = |own: Type, other: Type| if own.size() < other.size() { half } else { full };
        self.push(code, &[width(to, from)(write(target)), width(from, to)(anywhere(x))]);
    }

    pub(super) fn binary(&mut self, function: Binary, target: Virtual, x: ValueId, y: ValueId) {
        use Type::{F32, F64, I32, I64};
        let (ty, count) = (self.ty(x), self.literals[y.index()].map(|bits| Operand::Byte(bits.min(255) as u8)));
        let (x, y) = (self.register(x), self.register(y));
        if let Some(count) = count {
            let code = match (function, ty) {
                (Binary::ShiftLeft, I32) => Some(VEX_Vpslld_ymm_ymm_imm8),
                (Binary::ShiftLeft, I64) => Some(VEX_Vpsllq_ymm_ymm_imm8),
                (Binary::ShiftRight, I32) => Some(VEX_Vpsrld_ymm_ymm_imm8),
                (Binary::ShiftRight, I64) => Some(VEX_Vpsrlq_ymm_ymm_imm8),
                (Binary::ShiftRightSigned, I32) => Some(VEX_Vpsrad_ymm_ymm_imm8),
                _ => None,
            };
            if let Some(code) = code {
                return self.push(code, &[write(target), read(x), count]);
            }
        }
        let code = match (function, ty) {
            (Binary::Add, F32) => VEX_Vaddps_ymm_ymm_ymmm256,
            (Binary::Add, F64) => VEX_Vaddpd_ymm_ymm_ymmm256,
            (Binary::Add, I32) => VEX_Vpaddd_ymm_ymm_ymmm256,
            (Binary::Add, I64) => VEX_Vpaddq_ymm_ymm_ymmm256,
            (Binary::Sub, F32) => VEX_Vsubps_ymm_ymm_ymmm256,
            (Binary::Sub, F64) => VEX_Vsubpd_ymm_ymm_ymmm256,
            (Binary::Sub, I32) => VEX_Vpsubd_ymm_ymm_ymmm256,
            (Binary::Sub, I64) => VEX_Vpsubq_ymm_ymm_ymmm256,
            (Binary::Mul, F32) => VEX_Vmulps_ymm_ymm_ymmm256,
            (Binary::Mul, F64) => VEX_Vmulpd_ymm_ymm_ymmm256,
            (Binary::Mul, I32) => VEX_Vpmulld_ymm_ymm_ymmm256,
            (Binary::Mul, I64) => VEX_Vpmuludq_ymm_ymm_ymmm256,
            (Binary::PickBytes, I32) => VEX_Vpshufb_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Add, 1), I32) => VEX_Vpaddb_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Add, 2), I32) => VEX_Vpaddw_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Sub, 1), I32) => VEX_Vpsubb_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Sub, 2), I32) => VEX_Vpsubw_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Mul, 2), I32) => VEX_Vpmullw_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Min, 1), I32) => VEX_Vpminub_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Min, 2), I32) => VEX_Vpminuw_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Max, 1), I32) => VEX_Vpmaxub_ymm_ymm_ymmm256,
            (Binary::Narrow(Narrow::Max, 2), I32) => VEX_Vpmaxuw_ymm_ymm_ymmm256,
            (Binary::Div, F32) => VEX_Vdivps_ymm_ymm_ymmm256,
            (Binary::Div, F64) => VEX_Vdivpd_ymm_ymm_ymmm256,
            (Binary::Min, F32) => VEX_Vminps_ymm_ymm_ymmm256,
            (Binary::Min, F64) => VEX_Vminpd_ymm_ymm_ymmm256,
            (Binary::Min, I32) => VEX_Vpminsd_ymm_ymm_ymmm256,
            (Binary::Max, F32) => VEX_Vmaxps_ymm_ymm_ymmm256,
            (Binary::Max, F64) => VEX_Vmaxpd_ymm_ymm_ymmm256,
            (Binary::Max, I32) => VEX_Vpmaxsd_ymm_ymm_ymmm256,
            (Binary::And, F32 | F64) => VEX_Vandps_ymm_ymm_ymmm256,
            (Binary::And, _) => VEX_Vpand_ymm_ymm_ymmm256,
            (Binary::Or, F32 | F64) => VEX_Vorps_ymm_ymm_ymmm256,
            (Binary::Or, _) => VEX_Vpor_ymm_ymm_ymmm256,
            (Binary::Xor, F32 | F64) => VEX_Vxorps_ymm_ymm_ymmm256,
            (Binary::Xor, _) => VEX_Vpxor_ymm_ymm_ymmm256,
            (Binary::ShiftLeft, I32) => VEX_Vpsllvd_ymm_ymm_ymmm256,
            (Binary::ShiftLeft, I64) => VEX_Vpsllvq_ymm_ymm_ymmm256,
            (Binary::ShiftRight, I32) => VEX_Vpsrlvd_ymm_ymm_ymmm256,
            (Binary::ShiftRight, I64) => VEX_Vpsrlvq_ymm_ymm_ymmm256,
            (Binary::ShiftRightSigned, I32) => VEX_Vpsravd_ymm_ymm_ymmm256,
            (Binary::Equal, I32) => VEX_Vpcmpeqd_ymm_ymm_ymmm256,
            (Binary::Equal, I64) => VEX_Vpcmpeqq_ymm_ymm_ymmm256,
            (Binary::Less, I32) => {
                return self.push(VEX_Vpcmpgtd_ymm_ymm_ymmm256, &[write(target), read(y), anywhere(x)]);
            }
            (Binary::Less, I64) => {
                return self.push(VEX_Vpcmpgtq_ymm_ymm_ymmm256, &[write(target), read(y), anywhere(x)]);
            }
            (Binary::Equal | Binary::Less | Binary::LessOrEqual | Binary::Unequal, F32 | F64) => {
                return self.compare(function, ty, target, x, y);
            }
            _ => unreachable!("{ty:?} has no {function:?}"),
        };
        self.push(code, &[write(target), read(x), anywhere(y)]);
    }

    fn compare(&mut self, function: Binary, ty: Type, target: Virtual, x: Virtual, y: Virtual) {
        // Each predicate, and its mirror image.
        let (predicate, mirrored) = match function {
            Binary::Equal => (0, 0),
            Binary::Less => (1, 14),
            Binary::LessOrEqual => (2, 13),
            _ => (4, 4),
        };
        let (x, y, predicate) = if self.is_constant(x) { (y, x, mirrored) } else { (x, y, predicate) };
        let code = if ty == Type::F32 { VEX_Vcmpps_ymm_ymm_ymmm256_imm8 } else { VEX_Vcmppd_ymm_ymm_ymmm256_imm8 };
        self.push(code, &[write(target), read(x), anywhere(y), Operand::Byte(predicate)]);
    }

    /// The instruction overwrites one operand, and can read one from memory: so it overwrites a factor if the addend is
    /// a constant, as in a polynomial, and otherwise the addend.
    pub(super) fn mul_add(&mut self, target: Virtual, x: ValueId, y: ValueId, z: ValueId) {
        let single = self.ty(x) == Type::F32;
        let (x, y) = if self.literals[x.index()].is_some() { (y, x) } else { (x, y) };
        let [factor, other, addend] = [x, y, z].map(|value| self.register(value));
        if self.is_constant(addend) {
            self.copy(target, x);
            let code = if single { VEX_Vfmadd213ps_ymm_ymm_ymmm256 } else { VEX_Vfmadd213pd_ymm_ymm_ymmm256 };
            self.push(code, &[update(target), read(other), anywhere(addend)]);
        } else {
            self.copy(target, z);
            let code = if single { VEX_Vfmadd231ps_ymm_ymm_ymmm256 } else { VEX_Vfmadd231pd_ymm_ymm_ymmm256 };
            self.push(code, &[update(target), read(factor), anywhere(other)]);
        }
    }

    pub(super) fn add_products(&mut self, kind: Products, target: Virtual, [x, y, sum]: [ValueId; 3]) {
        let factors = [read(self.register(x)), anywhere(self.register(y))];
        let (multiply, add) = match (kind, self.isa.products()) {
            (Products::Halves | Products::Bytes, Products::Bytes) => {
                let code =
                    if kind == Products::Bytes { VEX_Vpdpbusd_ymm_ymm_ymmm256 } else { VEX_Vpdpwssd_ymm_ymm_ymmm256 };
                self.copy(target, sum);
                return self.push(code, &[update(target), factors[0], factors[1]]);
            }
            (Products::Halves, _) => (VEX_Vpmaddwd_ymm_ymm_ymmm256, VEX_Vpaddd_ymm_ymm_ymmm256),
            (Products::BytePairs, _) => (VEX_Vpmaddubsw_ymm_ymm_ymmm256, VEX_Vpaddw_ymm_ymm_ymmm256),
            _ => unreachable!("this processor has no products of {kind:?}"),
        };
        if self.literals[sum.index()] == Some(0) {
            return self.push(multiply, &[write(target), factors[0], factors[1]]);
        }
        let (products, sum) = (self.temporary(multiply, full, &factors), self.register(sum));
        self.push(add, &[write(target), read(products), anywhere(sum)]);
    }

    pub(super) fn blend(&mut self, target: Virtual, mask: ValueId, x: ValueId, y: ValueId) {
        let zero = [x, y].map(|value| self.literals[value.index()] == Some(0));
        let [mask, x, y] = [mask, x, y].map(|value| self.register(value));
        match (zero, self.selected.classes[mask.index()]) {
            ([_, true], _) => self.push(VEX_Vandps_ymm_ymm_ymmm256, &[write(target), read(mask), anywhere(x)]),
            ([true, _], _) => self.push(VEX_Vandnps_ymm_ymm_ymmm256, &[write(target), read(mask), anywhere(y)]),
            (_, Class::Constant(entry)) => {
                let bytes = self.selected.constants[entry].clone();
                self.blend_dwords(target, y, x, |dword| bytes[4 * dword] != 0);
            }
            _ => self.push(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, &[write(target), read(y), anywhere(x), read(mask)]),
        }
    }

    fn is_constant(&self, register: Virtual) -> bool {
        matches!(self.selected.classes[register.index()], Class::Constant(_))
    }
}
