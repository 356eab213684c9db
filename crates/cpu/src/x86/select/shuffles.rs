//! Instructions that move lanes between registers.

use iced_x86::Code::*;
use smallvec::SmallVec;

use super::{BLOCK_BYTES, Selector, anywhere, block, full, half, read, update, write};
use crate::vector::{Type, ValueId};
use crate::x86::Isa;
use crate::x86::machine::{Machine, Operand, Virtual};

/// The 32-bit lanes in a block.
const BLOCK: usize = BLOCK_BYTES / 4;

/// For each 32-bit lane, the one that it takes.
type Pattern = SmallVec<[usize; 16]>;

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, target: Virtual, sources: [Virtual; 2], pattern: &[u8]) {
        let dwords = self.isa.dwords();
        let width = dwords / pattern.len();
        let pattern: Pattern =
            (0..dwords).map(|dword| usize::from(pattern[dword / width]) * width + dword % width).collect();
        let source = |dword: usize| pattern[dword] / dwords;

        if (0..dwords).all(|dword| pattern[dword] % dwords == dword) {
            return self.blend_dwords(target, sources[0], sources[1], |dword| source(dword) == 1);
        }
        // These instructions take two things from one register and then two from another: lanes, or whole blocks.
        let in_pairs = |code, picks: [usize; 4], unit: usize| {
            let [a, b, c, d] = picks.map(|pick| pick / dwords);
            let operands =
                [write(target), read(sources[a]), anywhere(sources[c]), control(picks.map(|pick| pick / unit))];
            (a == b && c == d).then(|| Machine::Instruction(code, operands.into()))
        };
        let single = match (keeps_blocks(&pattern), self.isa) {
            (true, Isa::Avx2) => {
                let control = Operand::Byte((pattern[0] / BLOCK + 16 * (pattern[BLOCK] / BLOCK)) as u8);
                let operands = [write(target), read(sources[0]), anywhere(sources[1]), control];
                Some(Machine::Instruction(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, operands.into()))
            }
            (true, Isa::Avx512) => {
                let firsts = std::array::from_fn(|each| pattern[each * BLOCK]);
                in_pairs(EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8, firsts, BLOCK)
            }
            (false, _) => {
                within_blocks(&pattern).and_then(|picks| in_pairs(VEX_Vshufps_ymm_ymm_ymmm256_imm8, picks, 1))
            }
        };
        match (single, self.isa) {
            (Some(instruction), _) => self.selected.code.push(instruction),
            (None, Isa::Avx2) => {
                let [first, second] = [0, 1].map(|side| {
                    let own = |dword| if source(dword) == side { pattern[dword] % dwords } else { dword };
                    self.permute(sources[side], own)
                });
                self.blend_dwords(target, first, second, |dword| source(dword) == 1);
            }
            (None, Isa::Avx512) => {
                let indices = read(self.dwords(|dword| pattern[dword] as u32));
                if (0..dwords).all(|dword| source(dword) == source(0)) {
                    self.push(VEX_Vpermd_ymm_ymm_ymmm256, &[write(target), indices, anywhere(sources[source(0)])]);
                } else {
                    self.selected.code.push(Machine::Move { to: target, from: sources[0] });
                    self.push(EVEX_Vpermt2d_zmm_k1z_zmm_zmmm512b32, &[update(target), indices, anywhere(sources[1])]);
                }
            }
        }
    }

    fn permute(&mut self, x: Virtual, source: impl Fn(usize) -> usize) -> Virtual {
        let pattern: Pattern = (0..self.isa.dwords()).map(source).collect();
        if pattern.iter().copied().eq(0..pattern.len()) {
            x
        } else if let Some(picks) = within_blocks(&pattern) {
            self.temporary(VEX_Vpshufd_ymm_ymmm256_imm8, full, &[anywhere(x), control(picks)])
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
        let (code, choice) = match self.isa {
            Isa::Avx2 => {
                let control = (0..self.isa.dwords()).map(|dword| u8::from(takes_second(dword)) << dword).sum();
                (VEX_Vblendps_ymm_ymm_ymmm256_imm8, Operand::Byte(control))
            }
            Isa::Avx512 => (EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32, Operand::Where(self.constant_mask(takes_second))),
        };
        self.push(code, &[write(target), read(x), anywhere(y), choice]);
    }

    pub(super) fn broadcast(&mut self, target: Virtual, ty: Type, word: ValueId) {
        let word = self.register(word);
        let first = self.temporary(VEX_Vmovq_xmm_rm64, block, &[anywhere(word)]);
        let code = if ty.size() == 4 { VEX_Vpbroadcastd_ymm_xmmm32 } else { VEX_Vpbroadcastq_ymm_xmmm64 };
        self.push(code, &[write(target), block(anywhere(first))]);
    }

    /// An operand that reads the block of `vector` that has this byte.
    pub(super) fn block_holding(&mut self, vector: Virtual, byte: usize) -> Operand {
        block(read(match (byte / BLOCK_BYTES) as u8 {
            0 => vector,
            number => self.temporary(VEX_Vextractf128_xmmm128_ymm_imm8, block, &[read(vector), Operand::Byte(number)]),
        }))
    }

    /// The low `size` bytes of each 32-bit lane, side by side. AVX2 has no instruction for that.
    pub(super) fn pack(&mut self, x: Virtual, size: usize) -> Virtual {
        match (self.isa, size) {
            (Isa::Avx512, 1) => return self.temporary(EVEX_Vpmovdb_xmmm128_k1z_zmm, block, &[read(x)]),
            (Isa::Avx512, _) => return self.temporary(EVEX_Vpmovdw_ymmm256_k1z_zmm, half, &[read(x)]),
            (Isa::Avx2, _) => {}
        }
        let bytes = self.constant(|byte| (byte % 16 / size * 4 + byte % size) as u8 % 16);
        let halves = self.temporary(VEX_Vpshufb_ymm_ymm_ymmm256, full, &[read(x), anywhere(bytes)]);
        self.permute(halves, |dword| dword / size % 2 * BLOCK + dword % size)
    }
}

/// Whether a pattern moves only whole blocks.
fn keeps_blocks(pattern: &[usize]) -> bool {
    (0..pattern.len()).all(|dword| pattern[dword] == pattern[dword / BLOCK * BLOCK] / BLOCK * BLOCK + dword % BLOCK)
}

/// What the first block takes, if a pattern moves lanes alike within every block.
fn within_blocks(pattern: &[usize]) -> Option<[usize; BLOCK]> {
    let picks: [usize; BLOCK] = std::array::from_fn(|dword| pattern[dword]);
    let alike = (0..pattern.len()).all(|dword| pattern[dword] == picks[dword % BLOCK] + dword / BLOCK * BLOCK);
    (alike && picks.iter().all(|pick| pick % pattern.len() < BLOCK)).then_some(picks)
}

/// The byte that makes four choices of one in four.
fn control(picks: [usize; 4]) -> Operand {
    Operand::Byte((0..4).map(|each| ((picks[each] % 4) << (2 * each)) as u8).sum())
}
