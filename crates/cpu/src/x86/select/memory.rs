//! Instructions that load and store.

use std::ops::Range;

use iced_x86::Code::*;

use super::{BLOCK_BYTES, Selector, anywhere, block, full, half, read, update, write};
use crate::vector::{Address, Cells, Type, ValueId};
use crate::x86::Isa;
use crate::x86::machine::{Class, Machine, Operand, Virtual};

impl Selector<'_> {
    pub(super) fn load_one(&mut self, target: Virtual, address: Address, size: usize) {
        let memory = self.memory(address, 0);
        let code = match size {
            8 => return self.push(VEX_Vbroadcastsd_ymm_m64, &[write(target), memory]),
            4 => return self.push(VEX_Vbroadcastss_ymm_m32, &[write(target), memory]),
            2 => VEX_Vpbroadcastw_ymm_xmmm16,
            _ => VEX_Vpbroadcastb_ymm_xmmm8,
        };
        let repeated = self.temporary(code, full, &[memory]);
        self.push(VEX_Vpsrld_ymm_ymm_imm8, &[write(target), read(repeated), Operand::Byte(32 - 8 * size as u8)]);
    }

    pub(super) fn load(&mut self, target: Virtual, cells: &Cells) {
        let Cells { address, size, ref lanes } = *cells;
        let (dwords, memory) = (dwords(cells), self.memory(address, 0));
        let (whole, lower) = match size {
            1 => (VEX_Vpmovzxbd_ymm_xmmm64, VEX_Vpmovzxbd_xmm_xmmm32),
            2 => (VEX_Vpmovzxwd_ymm_xmmm128, VEX_Vpmovzxwd_xmm_xmmm64),
            _ => (VEX_Vmovups_ymm_ymmm256, VEX_Vmovups_xmm_xmmm128),
        };
        if dwords == (0..self.isa.dwords()) {
            self.push(whole, &[write(target), memory]);
        } else if dwords == (0..self.isa.dwords() / 2) {
            self.push(lower, &[half(write(target)), memory]);
        } else if self.isa == Isa::Avx512 {
            let mask = self.constant_mask(|dword| dwords.contains(&dword));
            self.push(whole, &[write(target), memory, Operand::WhereElseZero(mask)]);
        } else if size >= 4 {
            let mask = self.dwords(|dword| if dwords.contains(&dword) { u32::MAX } else { 0 });
            self.push(VEX_Vmaskmovps_ymm_ymm_m256, &[write(target), read(mask), memory]);
        } else {
            let insert = if size == 1 { VEX_Vpinsrb_xmm_xmm_r32m8_imm8 } else { VEX_Vpinsrw_xmm_xmm_r32m16_imm8 };
            let mut packed = self.constant(|_| 0);
            for lane in lanes.clone() {
                let memory = self.memory(address, lane * size);
                packed = self.temporary(insert, block, &[block(read(packed)), memory, Operand::Byte(lane as u8)]);
            }
            self.push(whole, &[write(target), block(anywhere(packed))]);
        }
    }

    /// The instruction clears its mask as it goes, so it gets a copy.
    pub(super) fn gather(&mut self, target: Virtual, ty: Type, address: Address, offsets: ValueId, mask: ValueId) {
        let pending = self.fresh(if self.isa == Isa::Avx512 { Class::Mask } else { Class::Vector });
        let (code, lanes) = match (self.isa, ty.size()) {
            (Isa::Avx512, 4) => (EVEX_Vgatherdps_zmm_k1_vm32z, Operand::Where(pending)),
            (Isa::Avx512, _) => (EVEX_Vgatherdpd_zmm_k1_vm32y, Operand::Where(pending)),
            (Isa::Avx2, _) => (VEX_Vgatherdps_ymm_vm32y_ymm, update(pending)),
        };
        let (zero, memory, offsets) = (self.constant(|_| 0), self.memory(address, 0), self.register(offsets));
        self.copy(pending, mask);
        self.selected.code.push(Machine::Move { to: target, from: zero });
        self.push(code, &[update(target), memory, lanes, Operand::Offsets(offsets, ty.size() as u8)]);
    }

    /// AVX2's masked store is microcoded on some processors. AVX-512's is not, but a later load has to wait for it.
    pub(super) fn store(&mut self, cells: &Cells, value: ValueId) {
        let (value, bytes) = (self.register(value), cells.bytes());
        let one_piece = cells.pieces().count() == 1 && (bytes.start == 0 || bytes.len() <= BLOCK_BYTES);
        if self.isa == Isa::Avx512 && (!one_piece || cells.size < 4 && cells.lanes.len() == self.isa.dwords()) {
            return self.store_masked(cells, value);
        }
        let packed = if cells.size < 4 { self.pack(value, cells.size) } else { value };
        self.store_in_pieces(cells, packed);
    }

    fn store_masked(&mut self, cells: &Cells, value: Virtual) {
        let (dwords, memory) = (dwords(cells), self.memory(cells.address, 0));
        let code = match cells.size {
            1 => EVEX_Vpmovdb_xmmm128_k1z_zmm,
            2 => EVEX_Vpmovdw_ymmm256_k1z_zmm,
            _ => EVEX_Vmovups_zmmm512_k1z_zmm,
        };
        if dwords.len() == self.isa.dwords() {
            return self.push(code, &[memory, read(value)]);
        }
        let mask = self.constant_mask(|dword| dwords.contains(&dword));
        self.push(code, &[memory, read(value), Operand::Where(mask)]);
    }

    fn store_in_pieces(&mut self, cells: &Cells, value: Virtual) {
        for bytes in cells.pieces() {
            let (piece, memory) = (bytes.len(), self.memory(cells.address, bytes.start));
            let extract = match piece {
                1 => VEX_Vpextrb_r32m8_xmm_imm8,
                2 => VEX_Vpextrw_r32m16_xmm_imm8,
                4 => VEX_Vpextrd_rm32_xmm_imm8,
                _ => VEX_Vpextrq_rm64_xmm_imm8,
            };
            if piece == self.isa.vector_bytes() {
                self.push(VEX_Vmovups_ymmm256_ymm, &[memory, read(value)]);
            } else if piece > BLOCK_BYTES {
                self.push(EVEX_Vmovups_ymmm256_k1z_ymm, &[memory, half(read(value))]);
            } else {
                let source = self.block_holding(value, bytes.start);
                match (piece, bytes.start % BLOCK_BYTES) {
                    (BLOCK_BYTES, _) => self.push(VEX_Vmovups_xmmm128_xmm, &[memory, source]),
                    (8, 0) => self.push(VEX_Vmovsd_m64_xmm, &[memory, source]),
                    (4, 0) => self.push(VEX_Vmovss_m32_xmm, &[memory, source]),
                    (_, offset) => self.push(extract, &[memory, source, Operand::Byte((offset / piece) as u8)]),
                }
            }
        }
    }
}

/// The 32-bit lanes that some cells fill in a register.
fn dwords(cells: &Cells) -> Range<usize> {
    let width = cells.size.div_ceil(4);
    cells.lanes.start * width..cells.lanes.end * width
}
