//! Instructions that move lanes: between registers, and to and from memory.

use iced_x86::Code::*;

use super::{Selector, anywhere, full, half, read, write};
use crate::vector::{Address, Cells, Type, ValueId};
use crate::x86::VECTOR_BYTES;
use crate::x86::machine::{Operand, Virtual};

/// The 32-bit lanes in a register. Most shuffles work within each half of them.
const DWORDS: usize = 8;
const HALF: usize = 4;

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, target: Virtual, x: ValueId, y: ValueId, pattern: &[u8]) {
        let (width, sources) = (DWORDS / pattern.len(), [self.register(x), self.register(y)]);
        let pattern: [usize; DWORDS] =
            std::array::from_fn(|dword| usize::from(pattern[dword / width]) * width + dword % width);
        let source = |dword: usize| pattern[dword] / DWORDS;
        let moves = (0..DWORDS).any(|dword| pattern[dword] % DWORDS != dword);

        if moves && (0..DWORDS).all(|dword| pattern[dword] == pattern[dword / HALF * HALF] / HALF * HALF + dword % HALF)
        {
            let control = Operand::Byte((pattern[0] / HALF + 16 * (pattern[HALF] / HALF)) as u8);
            return self.push(
                VEX_Vperm2f128_ymm_ymm_ymmm256_imm8,
                &[write(target), read(sources[0]), anywhere(sources[1]), control],
            );
        }
        if let Some(control) =
            within_halves(&pattern).filter(|_| moves && source(0) == source(1) && source(2) == source(3))
        {
            let operands = [write(target), read(sources[source(0)]), anywhere(sources[source(2)]), control];
            return self.push(VEX_Vshufps_ymm_ymm_ymmm256_imm8, &operands);
        }
        let [first, second] = [0, 1].map(|side| {
            let own = std::array::from_fn(|dword| if source(dword) == side { pattern[dword] % DWORDS } else { dword });
            self.permute(sources[side], own)
        });
        self.blend_dwords(target, first, second, |dword| source(dword) == 1);
    }

    fn permute(&mut self, x: Virtual, pattern: [usize; DWORDS]) -> Virtual {
        if pattern.into_iter().eq(0..DWORDS) {
            x
        } else if let Some(control) = within_halves(&pattern) {
            self.temporary(VEX_Vpshufd_ymm_ymmm256_imm8, full, &[anywhere(x), control])
        } else {
            let indices = self.dwords(|dword| pattern[dword] as u32);
            self.temporary(VEX_Vpermd_ymm_ymm_ymmm256, full, &[read(indices), anywhere(x)])
        }
    }

    pub(super) fn blend_dwords(
        &mut self,
        target: Virtual,
        x: Virtual,
        y: Virtual,
        takes_second: impl Fn(usize) -> bool,
    ) {
        let control = (0..DWORDS).map(|dword| u8::from(takes_second(dword)) << dword).sum();
        self.push(VEX_Vblendps_ymm_ymm_ymmm256_imm8, &[write(target), read(x), anywhere(y), Operand::Byte(control)]);
    }

    pub(super) fn broadcast(&mut self, target: Virtual, ty: Type, word: ValueId) {
        let word = self.register(word);
        let first = self.temporary(VEX_Vmovq_xmm_rm64, half, &[anywhere(word)]);
        let code = if ty.size() == 4 { VEX_Vpbroadcastd_ymm_xmmm32 } else { VEX_Vpbroadcastq_ymm_xmmm64 };
        self.push(code, &[write(target), half(anywhere(first))]);
    }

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
        let (bytes, memory) = (lanes.start * size..lanes.end * size, self.memory(address, 0));
        let (widen, widen_half, insert) = match size {
            1 => (VEX_Vpmovzxbd_ymm_xmmm64, VEX_Vpmovzxbd_xmm_xmmm32, VEX_Vpinsrb_xmm_xmm_r32m8_imm8),
            2 => (VEX_Vpmovzxwd_ymm_xmmm128, VEX_Vpmovzxwd_xmm_xmmm64, VEX_Vpinsrw_xmm_xmm_r32m16_imm8),
            _ if bytes == (0..VECTOR_BYTES) => return self.push(VEX_Vmovups_ymm_ymmm256, &[write(target), memory]),
            _ if bytes == (0..VECTOR_BYTES / 2) => {
                return self.push(VEX_Vmovups_xmm_xmmm128, &[half(write(target)), memory]);
            }
            _ => {
                let mask = self.constant(|byte| if bytes.contains(&byte) { u8::MAX } else { 0 });
                return self.push(VEX_Vmaskmovps_ymm_ymm_m256, &[write(target), read(mask), memory]);
            }
        };
        if *lanes == (0..DWORDS) {
            self.push(widen, &[write(target), memory]);
        } else if *lanes == (0..HALF) {
            self.push(widen_half, &[half(write(target)), memory]);
        } else {
            let mut packed = self.constant(|_| 0);
            for lane in lanes.clone() {
                let memory = self.memory(address, lane * size);
                packed = self.temporary(insert, half, &[half(read(packed)), memory, Operand::Byte(lane as u8)]);
            }
            self.push(widen, &[write(target), half(anywhere(packed))]);
        }
    }

    /// Stores in the largest aligned pieces that fit: a masked store is microcoded on some processors.
    pub(super) fn store(&mut self, cells: &Cells, value: ValueId) {
        let Cells { address, size, ref lanes } = *cells;
        let value = self.register(value);
        let packed = if size < 4 { self.pack(value, size) } else { value };
        let mut start = lanes.start * size;
        while start < lanes.end * size {
            let piece = 1 << (lanes.end * size - start).ilog2().min(start.trailing_zeros());
            let memory = self.memory(address, start);
            let extract = match piece {
                1 => VEX_Vpextrb_r32m8_xmm_imm8,
                2 => VEX_Vpextrw_r32m16_xmm_imm8,
                4 => VEX_Vpextrd_rm32_xmm_imm8,
                _ => VEX_Vpextrq_rm64_xmm_imm8,
            };
            if piece == VECTOR_BYTES {
                self.push(VEX_Vmovups_ymmm256_ymm, &[memory, read(packed)]);
            } else {
                let source = half(read(self.half_holding(packed, start)));
                match (piece, start % 16) {
                    (16, _) => self.push(VEX_Vmovups_xmmm128_xmm, &[memory, source]),
                    (8, 0) => self.push(VEX_Vmovsd_m64_xmm, &[memory, source]),
                    (4, 0) => self.push(VEX_Vmovss_m32_xmm, &[memory, source]),
                    (_, offset) => self.push(extract, &[memory, source, Operand::Byte((offset / piece) as u8)]),
                }
            }
            start += piece;
        }
    }

    /// A register whose lower half is the half of `vector` that has this byte.
    pub(super) fn half_holding(&mut self, vector: Virtual, byte: usize) -> Virtual {
        if byte < 16 {
            vector
        } else {
            self.temporary(VEX_Vextractf128_xmmm128_ymm_imm8, half, &[read(vector), Operand::Byte(1)])
        }
    }

    /// The low `size` bytes of each 32-bit lane, side by side.
    pub(super) fn pack(&mut self, x: Virtual, size: usize) -> Virtual {
        let bytes = self.constant(|byte| (byte % 16 / size * 4 + byte % size) as u8 % 16);
        let halves = self.temporary(VEX_Vpshufb_ymm_ymm_ymmm256, full, &[read(x), anywhere(bytes)]);
        self.permute(halves, std::array::from_fn(|dword| dword / size % 2 * HALF + dword % size))
    }
}

/// The control byte for a pattern that moves lanes alike within both halves.
fn within_halves(pattern: &[usize; DWORDS]) -> Option<Operand> {
    let alike = (0..HALF).all(|dword| pattern[dword] % DWORDS < HALF && pattern[dword + HALF] == pattern[dword] + HALF);
    alike.then(|| Operand::Byte((0..HALF).map(|dword| ((pattern[dword] % HALF) << (2 * dword)) as u8).sum()))
}
