//! Instruction selection: each op of the vector IR becomes one instruction, or a few.

mod arithmetic;
mod masks;
mod memory;
mod shuffles;
mod words;

use iced_x86::Code;
use rustc_hash::FxHashMap;

use super::Isa;
use super::machine::{Bytes, Class, Machine, Operand, Region, Selected, Use, Virtual};
use crate::vector::{Address, Function, Op, Statement, Type, Unary, ValueId};

/// Most shuffles work within blocks of this size, and an `xmm` register is the first of them.
const BLOCK_BYTES: usize = 16;

pub(super) fn select(function: &Function, isa: Isa) -> Selected {
    let values = function.types.len();
    let mut selector = Selector {
        isa,
        types: &function.types,
        registers: vec![None; values],
        literals: vec![None; values],
        pool: FxHashMap::default(),
        selected: Selected::default(),
    };
    selector.statements(&function.body);
    selector.selected
}

struct Selector<'a> {
    isa: Isa,
    types: &'a [Type],
    registers: Vec<Option<Virtual>>,
    /// The bits of constant words, and of constants that are the same in every lane.
    literals: Vec<Option<u64>>,
    /// The constants, by their register file and their bytes.
    pool: FxHashMap<(usize, Bytes), Virtual>,
    selected: Selected,
}

fn read(register: Virtual) -> Operand {
    Operand::Full(register, Use::Read)
}

fn anywhere(register: Virtual) -> Operand {
    Operand::Full(register, Use::ReadAnywhere)
}

fn write(register: Virtual) -> Operand {
    Operand::Full(register, Use::Write)
}

fn update(register: Virtual) -> Operand {
    Operand::Full(register, Use::Update)
}

/// The same operand, but only its lower half.
fn half(operand: Operand) -> Operand {
    if let Operand::Full(register, usage) = operand { Operand::Half(register, usage) } else { operand }
}

/// The same operand, but only its first block.
fn block(operand: Operand) -> Operand {
    if let Operand::Full(register, usage) = operand { Operand::Block(register, usage) } else { operand }
}

impl Selector<'_> {
    fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Set(value, op) => self.set(*value, op),
                Statement::Store(cells, value) => self.store(cells, *value),
                Statement::Prefetch(address) => {
                    let memory = self.memory(*address, 0);
                    self.push(Code::Prefetcht1_m8, &[memory]);
                }
                Statement::Repeat(count, body) => {
                    let left = self.fresh(Class::Word);
                    self.copy(left, *count);
                    self.selected.code.push(Machine::Enter(Region::Loop));
                    self.statements(body);
                    self.push(Code::Dec_rm64, &[update(left)]);
                    self.selected.code.push(Machine::Leave);
                }
                Statement::RepeatWhile(again, body) => {
                    self.selected.code.push(Machine::Enter(Region::Loop));
                    self.statements(body);
                    let again = self.register(*again);
                    self.push(Code::Test_rm64_r64, &[read(again), read(again)]);
                    self.selected.code.push(Machine::Leave);
                }
                Statement::When(test, body) => {
                    let test = self.register(*test);
                    self.push(Code::Test_rm64_r64, &[read(test), read(test)]);
                    self.selected.code.push(Machine::Enter(Region::Branch));
                    self.statements(body);
                    self.selected.code.push(Machine::Leave);
                }
            }
        }
    }

    fn set(&mut self, value: ValueId, op: &Op) {
        let ty = self.ty(value);
        let known = match *op {
            Op::Parameter(position) => self.fresh(Class::Parameter(position)),
            Op::Unary(Unary::Bitcast, x) if !self.is_mask(ty) => self.vector(x),
            Op::Unary(Unary::Convert, x) if self.is_mask(ty) => self.register(x),
            Op::Constant(ref bits) if self.is_mask(ty) => {
                let lanes = self.isa.vector_bytes() / ty.size();
                self.constant_mask(|lane| lane < lanes && bits[lane % bits.len()] != 0)
            }
            Op::Constant(ref bits) => {
                self.literals[value.index()] = (bits.len() == 1).then(|| bits[0]);
                if ty == Type::Word {
                    return;
                }
                self.constant(|byte| bits[byte / ty.size() % bits.len()].to_le_bytes()[byte % ty.size()])
            }
            _ => {
                let class = match ty {
                    Type::Word => Class::Word,
                    _ if self.is_mask(ty) => Class::Mask,
                    _ => Class::Vector,
                };
                let target = self.registers[value.index()].unwrap_or_else(|| self.fresh(class));
                match (op, class) {
                    (&Op::Copy(x), _) => self.copy(target, x),
                    (_, Class::Word) => self.word_op(target, op),
                    (_, Class::Mask) => self.mask_op(target, ty, op),
                    _ => self.vector_op(target, ty, op),
                }
                target
            }
        };
        self.registers[value.index()] = Some(known);
    }

    fn vector_op(&mut self, target: Virtual, ty: Type, op: &Op) {
        match *op {
            Op::Unary(function, x) => self.unary(function, target, ty, x),
            Op::Binary(function, x, y) => self.binary(function, target, x, y),
            Op::MulAdd(x, y, z) | Op::AddProduct(x, y, z) => self.mul_add(target, x, y, z),
            Op::AddProducts(kind, x, y, sum) => self.add_products(kind, target, [x, y, sum]),
            Op::Select(mask, x, y) if self.is_mask(self.ty(mask)) => self.blend_by_mask(target, mask, x, y),
            Op::Select(mask, x, y) => self.blend(target, mask, x, y),
            Op::Shuffle(x, y, ref pattern) => {
                let first = self.vector(x);
                let second = if y == x { first } else { self.vector(y) };
                self.shuffle(target, [first, second], pattern);
            }
            Op::Permute(table, indices) => {
                let (table, indices) = (self.vector(table), self.vector(indices));
                self.push(Code::VEX_Vpermd_ymm_ymm_ymmm256, &[write(target), read(indices), anywhere(table)]);
            }
            Op::Broadcast(word) => self.broadcast(target, ty, word),
            Op::Load(ref cells) => self.load(target, cells),
            Op::LoadHalves(address) => {
                let memory = self.memory(address, 0);
                self.push(Code::VEX_Vcvtph2ps_ymm_xmmm128, &[write(target), memory]);
            }
            Op::LoadOne(address, size) => self.load_one(target, address, size),
            Op::Gather(address, offsets, mask) => self.gather(target, ty, address, offsets, mask),
            Op::Call(callout, ref operands) => {
                for (position, &operand) in operands.iter().enumerate() {
                    let operand = self.vector(operand);
                    self.push(Code::VEX_Vmovups_ymmm256_ymm, &[Operand::Exchange(position), read(operand)]);
                }
                self.selected.code.push(Machine::Call(self.selected.callouts.len()));
                self.selected.callouts.push(callout);
                self.push(Code::VEX_Vmovups_ymm_ymmm256, &[write(target), Operand::Exchange(2)]);
            }
            Op::Parameter(_) | Op::Constant(_) | Op::Copy(_) | Op::Lane(..) | Op::Any(_) => {
                unreachable!("{op:?} gives no new vector")
            }
        }
    }

    fn ty(&self, value: ValueId) -> Type {
        self.types[value.index()]
    }

    fn fresh(&mut self, class: Class) -> Virtual {
        self.selected.classes.push(class);
        Virtual(self.selected.classes.len() as u32 - 1)
    }

    /// The register of a value. A constant word gets a new one each time, since setting it is as cheap as keeping it.
    fn register(&mut self, value: ValueId) -> Virtual {
        self.registers[value.index()].unwrap_or_else(|| {
            let register = self.fresh(Class::Word);
            self.copy(register, value);
            register
        })
    }

    fn copy(&mut self, to: Virtual, value: ValueId) {
        match self.registers[value.index()] {
            Some(from) if from == to => {}
            Some(from) => self.selected.code.push(Machine::Move { to, from }),
            None => {
                let bits = self.literals[value.index()].expect("a value is set before it is used") as i64;
                match i32::try_from(bits) {
                    Ok(small) => self.push(Code::Mov_rm64_imm32, &[write(to), Operand::Immediate(small)]),
                    Err(_) => self.push(Code::Mov_r64_imm64, &[write(to), Operand::Wide(bits)]),
                }
            }
        }
    }

    /// The constant with these bytes.
    fn constant(&mut self, byte: impl Fn(usize) -> u8) -> Virtual {
        self.pooled(Class::Constant, byte)
    }

    fn pooled(&mut self, class: fn(usize) -> Class, byte: impl Fn(usize) -> u8) -> Virtual {
        let class = class(self.selected.constants.len());
        let key = (class.file(), (0..self.isa.vector_bytes()).map(byte).collect());
        if let Some(&known) = self.pool.get(&key) {
            return known;
        }
        let register = self.fresh(class);
        self.selected.constants.push(key.1.clone());
        self.pool.insert(key, register);
        register
    }

    /// The constant with these 32-bit lanes.
    fn dwords(&mut self, dword: impl Fn(usize) -> u32) -> Virtual {
        self.constant(|byte| dword(byte / 4).to_le_bytes()[byte % 4])
    }

    fn memory(&mut self, address: Address, offset: usize) -> Operand {
        Operand::Memory(self.register(address.base), address.displacement + offset as i32)
    }

    fn push(&mut self, code: Code, operands: &[Operand]) {
        self.selected.code.push(Machine::Instruction(code, operands.into()));
    }

    /// An instruction into a new vector register, which `width` makes its first operand.
    fn temporary(&mut self, code: Code, width: fn(Operand) -> Operand, sources: &[Operand]) -> Virtual {
        let target = self.fresh(Class::Vector);
        let operands = std::iter::once(width(write(target))).chain(sources.iter().copied()).collect();
        self.selected.code.push(Machine::Instruction(code, operands));
        target
    }
}

/// The same operand, whole.
fn full(operand: Operand) -> Operand {
    operand
}
