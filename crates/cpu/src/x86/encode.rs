//! Instructions over physical registers, and their bytes: the constant pool, then the frame's set-up, then the code.

use std::fmt;

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, R12, R13, R14, R15, RAX, RBP, RBX, RDI, RIP, RSI, RSP};
use iced_x86::{Encoder, Formatter, Instruction, IntelFormatter, OpKind};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Isa;
use super::machine::Bytes;
use crate::elementwise::Callout;
use crate::executable::call_out_address;

/// The words that the System V convention has a function preserve.
const PRESERVED: [Register; 6] = [RBX, R12, R13, R14, R15, RBP];
/// A frame grows by at most this between touches, so that it cannot step over a guard page.
const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) enum Physical {
    Register(Register),
    /// The lanes that the instruction works on, and whether it clears the others.
    Mask {
        register: Register,
        zeroing: bool,
    },
    Memory(Register, i32),
    /// The index of a memory operand, and its scale.
    Offsets(Register, u8),
    /// A vector's room in the frame.
    Slot(usize),
    /// An entry of the pool.
    Constant(usize),
    Byte(u8),
    Immediate(i32),
    Wide(i64),
}

#[derive(Debug)]
pub(super) enum Item {
    Instruction(Code, SmallVec<[Physical; 4]>),
    Label(usize),
    Jump(Code, usize),
    Call(usize),
}

/// A function after register allocation. Its code holds the addresses of its callouts.
pub(super) struct Assembly {
    pub isa: Isa,
    pub items: Vec<Item>,
    pub slots: usize,
    pub constants: Vec<Bytes>,
    pub callouts: Box<[Callout]>,
}

impl Assembly {
    /// The bytes, which may be placed at any address, and where among them the code starts.
    pub fn encode(&self) -> (Vec<u8>, usize) {
        let (mut encoder, entry) = (Encoder::new(64), self.constants.len() * self.isa.vector_bytes());
        encoder.set_buffer(self.constants.concat());
        let (mut end, mut labels, mut jumps) = (entry, FxHashMap::default(), Vec::new());
        self.walk(|line| match line {
            Line::Label(label) => drop(labels.insert(label, end)),
            Line::Instruction(instruction, label) => {
                end += encoder
                    .encode(&instruction, end as u64)
                    .unwrap_or_else(|error| panic!("{:?}: {error}", instruction.code()));
                jumps.extend(label.map(|label| (end, label)));
            }
        });
        let mut bytes = encoder.take_buffer();
        for (end, label) in jumps {
            bytes[end - 4..end].copy_from_slice(&(labels[&label] as i32 - end as i32).to_le_bytes());
        }
        (bytes, entry)
    }

    fn walk(&self, mut visit: impl FnMut(Line)) {
        use Physical::{Immediate, Memory, Register as Word, Slot, Wide};
        let plain = |code, operands: &[Physical]| Line::Instruction(instruction(self.isa, code, operands), None);

        PRESERVED.iter().for_each(|&register| visit(plain(Push_r64, &[Word(register)])));
        visit(plain(Mov_r64_rm64, &[Word(RBP), Word(RSP)]));
        visit(plain(And_rm64_imm32, &[Word(RSP), Immediate(-(self.isa.vector_bytes() as i32))]));
        let frame = self.slots * self.isa.vector_bytes();
        for _ in 0..frame / PAGE_BYTES {
            visit(plain(Sub_rm64_imm32, &[Word(RSP), Immediate(PAGE_BYTES as i32)]));
            visit(plain(Mov_rm64_r64, &[Memory(RSP, 0), Word(RAX)]));
        }
        visit(plain(Sub_rm64_imm32, &[Word(RSP), Immediate((frame % PAGE_BYTES) as i32)]));

        for item in &self.items {
            match *item {
                Item::Instruction(code, ref operands) => visit(plain(code, operands)),
                Item::Label(label) => visit(Line::Label(label)),
                Item::Jump(code, label) => {
                    visit(Line::Instruction(
                        Instruction::with_branch(code, 0).expect("the code is a jump"),
                        Some(label),
                    ));
                }
                Item::Call(callout) => {
                    let callout = std::ptr::from_ref(&self.callouts[callout]).expose_provenance();
                    let function = match self.isa {
                        Isa::Avx2 => call_out_address::<{ Isa::Avx2.vector_bytes() }>(),
                        Isa::Avx512 => call_out_address::<{ Isa::Avx512.vector_bytes() }>(),
                    };
                    visit(plain(Mov_r64_imm64, &[Word(RDI), Wide(callout as i64)]));
                    visit(plain(Lea_r64_m, &[Word(RSI), Slot(0)]));
                    visit(plain(Mov_r64_imm64, &[Word(RAX), Wide(function as i64)]));
                    visit(plain(VEX_Vzeroupper, &[]));
                    visit(plain(Call_rm64, &[Word(RAX)]));
                }
            }
        }

        visit(plain(VEX_Vzeroupper, &[]));
        visit(plain(Mov_r64_rm64, &[Word(RSP), Word(RBP)]));
        PRESERVED.iter().rev().for_each(|&register| visit(plain(Pop_r64, &[Word(register)])));
        visit(plain(Retnq, &[]));
    }
}

enum Line {
    Label(usize),
    /// With the label that it jumps to.
    Instruction(Instruction, Option<usize>),
}

fn instruction(isa: Isa, code: Code, operands: &[Physical]) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(isa.opcode(code));
    for (position, &operand) in (0..).zip(operands) {
        let mut memory = |base: Register, displacement: i64| {
            instruction.set_memory_base(base);
            instruction.set_memory_displacement64(displacement as u64);
            // The encoder widens a displacement that does not fit in a byte.
            instruction.set_memory_displ_size(u32::from(displacement != 0));
            OpKind::Memory
        };
        let kind = match operand {
            Physical::Memory(base, displacement) => memory(base, displacement.into()),
            Physical::Slot(slot) => memory(RSP, (slot * isa.vector_bytes()) as i64),
            // For this base, the encoder takes the target's address, and the pool is at address zero.
            Physical::Constant(entry) => memory(RIP, (entry * isa.vector_bytes()) as i64),
            Physical::Register(register) => {
                instruction.set_op_register(position, register);
                OpKind::Register
            }
            Physical::Mask { register, zeroing } => {
                instruction.set_op_mask(register);
                instruction.set_zeroing_masking(zeroing);
                continue;
            }
            Physical::Offsets(register, scale) => {
                instruction.set_memory_index(register);
                instruction.set_memory_index_scale(scale.into());
                continue;
            }
            Physical::Byte(value) => {
                instruction.set_immediate8(value);
                OpKind::Immediate8
            }
            Physical::Immediate(value) => {
                instruction.set_immediate32to64(value.into());
                OpKind::Immediate32to64
            }
            Physical::Wide(value) => {
                instruction.set_immediate64(value as u64);
                OpKind::Immediate64
            }
        };
        instruction.set_op_kind(position, kind);
    }
    instruction
}

impl fmt::Display for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
        formatter.options_mut().set_space_after_operand_separator(true);
        self.walk(|line| {
            match line {
                Line::Label(label) => text += &format!(".L{label}:"),
                Line::Instruction(instruction, label) => {
                    text += "    ";
                    match label {
                        Some(label) => {
                            formatter.format_mnemonic(&instruction, &mut text);
                            text += &format!(" .L{label}");
                        }
                        None => formatter.format(&instruction, &mut text),
                    }
                }
            }
            text.push('\n');
        });
        f.write_str(&text)
    }
}
