//! Instructions for AVX-512's mask registers. They hold a bit for each lane, whatever its width.

use iced_x86::Code::{self, *};

use super::{Selector, anywhere, full, read, write};
use crate::vector::{Binary, Op, Type, Unary, ValueId};
use crate::x86::Isa;
use crate::x86::machine::{Class, Operand, Virtual};

impl Selector<'_> {
    /// Whether values of this type live in mask registers.
    pub(super) fn is_mask(&self, ty: Type) -> bool {
        ty.is_mask() && self.isa == Isa::Avx512
    }

    pub(super) fn mask_op(&mut self, target: Virtual, ty: Type, op: &Op) {
        match *op {
            Op::Binary(function, x, y) if self.ty(x).is_mask() => {
                let code = match function {
                    Binary::And => VEX_Kandw_kr_kr_kr,
                    Binary::Or => VEX_Korw_kr_kr_kr,
                    Binary::Xor => VEX_Kxorw_kr_kr_kr,
                    _ => unreachable!("masks have no {function:?}"),
                };
                let (x, y) = (self.register(x), self.register(y));
                self.push(code, &[write(target), read(x), read(y)]);
            }
            Op::Binary(comparison, x, y) => self.binary(comparison, target, x, y),
            Op::Select(mask, x, y) => {
                let [mask, x, y] = [mask, x, y].map(|value| self.register(value));
                let (x, y) = (self.logic(VEX_Kandw_kr_kr_kr, mask, x), self.logic(VEX_Kandnw_kr_kr_kr, mask, y));
                self.push(VEX_Korw_kr_kr_kr, &[write(target), read(x), read(y)]);
            }
            Op::Unary(Unary::Bitcast, x) => {
                let x = self.register(x);
                self.compress(target, ty, x);
            }
            _ => {
                let lanes = self.fresh(Class::Vector);
                self.vector_op(lanes, ty, op);
                self.compress(target, ty, lanes);
            }
        }
    }

    fn logic(&mut self, code: Code, x: Virtual, y: Virtual) -> Virtual {
        let target = self.fresh(Class::Mask);
        self.push(code, &[write(target), read(x), read(y)]);
        target
    }

    /// Sets a mask to the top bit of each lane.
    fn compress(&mut self, target: Virtual, ty: Type, lanes: Virtual) {
        let code = if ty.size() == 4 { EVEX_Vpmovd2m_kr_zmm } else { EVEX_Vpmovq2m_kr_zmm };
        self.push(code, &[write(target), read(lanes)]);
    }

    /// A value in a vector register. A mask fills each lane with its bit.
    pub(super) fn vector(&mut self, value: ValueId) -> Virtual {
        let (ty, register) = (self.ty(value), self.register(value));
        if !self.is_mask(ty) {
            return register;
        }
        let code = if ty.size() == 4 { EVEX_Vpmovm2d_zmm_kr } else { EVEX_Vpmovm2q_zmm_kr };
        self.temporary(code, full, &[read(register)])
    }

    /// The constant mask of these lanes.
    pub(super) fn constant_mask(&mut self, holds: impl Fn(usize) -> bool) -> Virtual {
        let bits: u16 = (0..self.isa.dwords()).map(|lane| u16::from(holds(lane)) << lane).sum();
        self.pooled(Class::ConstantMask, |byte| bits.to_le_bytes()[byte % 2])
    }

    /// `x` where a mask register holds, and `y` elsewhere.
    pub(super) fn blend_by_mask(&mut self, target: Virtual, mask: ValueId, x: ValueId, y: ValueId) {
        let (single, zeroes) = (self.ty(x).size() == 4, self.literals[y.index()] == Some(0));
        let [mask, x, y] = [mask, x, y].map(|value| self.register(value));
        if zeroes {
            let code = if single { EVEX_Vmovups_zmm_k1z_zmmm512 } else { EVEX_Vmovupd_zmm_k1z_zmmm512 };
            self.push(code, &[write(target), anywhere(x), Operand::WhereElseZero(mask)]);
        } else {
            let code =
                if single { EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32 } else { EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64 };
            self.push(code, &[write(target), read(y), anywhere(x), Operand::Where(mask)]);
        }
    }
}
