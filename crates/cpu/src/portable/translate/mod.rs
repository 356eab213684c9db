//! Writes a function of the vector IR in Cranelift's: loops become blocks, and each op one instruction, or a few.

mod addresses;
mod arithmetic;
mod calls;
mod conversions;
mod lanes;
mod memory;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32X4, F64X2, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self, Endianness, InstBuilder, MemFlagsData, StackSlot, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, FunctionBuilderContext, Variable};

use self::addresses::Anchor;
use super::VECTOR_BYTES;
use crate::elementwise::Callout;
use crate::vector::{Binary, Cells, Function, Op, Statement, Type, ValueId};

/// The function, and the callouts that it points into.
pub(super) fn translate(function: &Function, isa: &dyn TargetIsa) -> (ir::Function, Box<[Callout]>) {
    let (mut settings, mut callouts) = (vec![0; function.types.len()], Vec::new());
    survey(&function.body, &mut settings, &mut callouts);
    let callouts = callouts.into_boxed_slice();

    let mut translated = ir::Function::with_name_signature(UserFuncName::default(), calls::signature(isa, 3));
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut translated, &mut context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.seal_block(entry);
    let register = |(&settings, &ty): (&u32, &Type)| match settings {
        0 | 1 => Register::Unset,
        _ => Register::Variable(builder.declare_var(type_of(ty))),
    };
    let registers = settings.iter().zip(&function.types).map(register).collect();

    let mut translator = Translator {
        builder,
        isa,
        entry,
        types: &function.types,
        registers,
        callouts: &callouts,
        exchange: None,
        anchors: Vec::new(),
    };
    translator.statements(&function.body);
    translator.ins().return_(&[]);
    translator.builder.finalize(isa.frontend_config());
    (translated, callouts)
}

/// Counts the settings of each register, and lists the callouts.
fn survey(statements: &[Statement], settings: &mut [u32], callouts: &mut Vec<Callout>) {
    for statement in statements {
        match statement {
            Statement::Set(value, op) => {
                settings[value.index()] += 1;
                if let Op::Call(callout, _) = op
                    && !callouts.contains(callout)
                {
                    callouts.push(*callout);
                }
            }
            Statement::Store(..) | Statement::Prefetch(_) => {}
            Statement::Repeat(_, body) | Statement::RepeatWhile(_, body) | Statement::When(_, body) => {
                survey(body, settings, callouts);
            }
        }
    }
}

struct Translator<'a> {
    builder: FunctionBuilder<'a>,
    isa: &'a dyn TargetIsa,
    entry: ir::Block,
    types: &'a [Type],
    registers: Vec<Register>,
    callouts: &'a [Callout],
    /// The vectors that calls exchange, once there is a call.
    exchange: Option<StackSlot>,
    /// Those of the current block.
    anchors: Vec<Anchor>,
}

/// What a register of the vector IR has become.
#[derive(Clone, Copy)]
enum Register {
    Unset,
    Variable(Variable),
    /// A constant word is written anew at each use, where it can be part of an instruction.
    Word(i64),
    /// With the bits of its lanes, if they are all alike.
    Constant(ir::Value, Option<u64>),
    Value(ir::Value),
    /// A vector whose lanes are all alike, and the scalar that fills them, if that is at hand.
    Uniform(ir::Value, Option<ir::Value>),
}

/// Masks are integers with every bit alike.
fn type_of(ty: Type) -> ir::Type {
    match ty {
        Type::Word => I64,
        Type::F32 => F32X4,
        Type::F64 => F64X2,
        Type::I32 | Type::Mask32 => I32X4,
        Type::I64 | Type::Mask64 => I64X2,
    }
}

impl<'a> Translator<'a> {
    fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Set(value, op) => self.set(*value, op),
                Statement::Store(cells, value) => self.store(cells, *value),
                Statement::Prefetch(_) => unreachable!("prefetches have been dropped"),
                Statement::Repeat(count, body) => {
                    let (left, count) = (self.builder.declare_var(I64), self.get(*count));
                    self.builder.def_var(left, count);
                    self.repeat(body, |this| {
                        let (before, one) = (this.builder.use_var(left), this.word(1));
                        let after = this.ins().isub(before, one);
                        this.builder.def_var(left, after);
                        after
                    });
                }
                Statement::RepeatWhile(again, body) => self.repeat(body, |this| this.get(*again)),
                Statement::When(test, body) => {
                    let (holds, inside, after) =
                        (self.holds(*test), self.builder.create_block(), self.builder.create_block());
                    self.ins().brif(holds, inside, &[], after, &[]);
                    self.enter(inside);
                    self.statements(body);
                    self.ins().jump(after, &[]);
                    self.enter(after);
                }
            }
        }
    }

    /// Runs `body`, and again for as long as `again` is not zero after it.
    fn repeat(&mut self, body: &[Statement], again: impl FnOnce(&mut Self) -> ir::Value) {
        let (start, after) = (self.builder.create_block(), self.builder.create_block());
        self.ins().jump(start, &[]);
        self.switch_to(start);
        self.statements(body);
        let again = again(self);
        self.ins().brif(again, start, &[], after, &[]);
        self.builder.seal_block(start);
        self.enter(after);
    }

    /// Goes on in a block to which every jump has been written.
    fn enter(&mut self, block: ir::Block) {
        self.switch_to(block);
        self.builder.seal_block(block);
    }

    fn switch_to(&mut self, block: ir::Block) {
        self.builder.switch_to_block(block);
        self.anchors.clear();
    }

    fn set(&mut self, value: ValueId, op: &Op) {
        let ty = self.ty(value);
        let register = match *op {
            Op::Constant(ref bits) if ty == Type::Word => Register::Word(bits[0] as i64),
            Op::Constant(ref bits) => {
                Register::Constant(self.constant(type_of(ty), bits), (bits.len() == 1).then(|| bits[0]))
            }
            Op::Broadcast(word) => {
                let word = self.get(word);
                let lane = if ty.size() == 8 { word } else { self.ins().ireduce(ir::types::I32, word) };
                self.splat(ty, lane)
            }
            Op::LoadOne(address, size) if ty != Type::Word => {
                let lane = self.load_one(type_of(ty).lane_type(), address, size);
                self.splat(ty, lane)
            }
            _ if ty == Type::Word => Register::Value(self.word_op(op)),
            Op::Binary(_, x, y) if self.is_uniform(x) && self.is_uniform(y) => {
                Register::Uniform(self.vector_op(ty, op), None)
            }
            _ => Register::Value(self.vector_op(ty, op)),
        };
        match self.registers[value.index()] {
            Register::Variable(variable) => {
                let result = self.read(register);
                self.builder.def_var(variable, result);
            }
            _ => self.registers[value.index()] = register,
        }
    }

    fn vector_op(&mut self, ty: Type, op: &Op) -> ir::Value {
        match *op {
            Op::Copy(x) => self.get(x),
            Op::Unary(function, x) => self.unary(function, ty, x),
            Op::Binary(function, x, y) => self.binary(function, x, y),
            Op::MulAdd(x, y, z) => self.mul_add([x, y, z]),
            Op::AddProduct(x, y, z) => self.add_product([x, y, z]),
            Op::AddProducts(kind, x, y, sum) => self.add_products(kind, [x, y, sum]),
            Op::Select(mask, x, y) => self.select(mask, x, y),
            Op::Shuffle(x, y, ref pattern) => self.shuffle(x, y, pattern),
            Op::Load(ref cells) => self.load(type_of(ty), cells),
            Op::LoadHalves(address) => {
                let bits =
                    self.load(type_of(Type::I32), &Cells { address, size: 2, lanes: 0..VECTOR_BYTES / ty.size() });
                self.widen_half(bits)
            }
            Op::Gather(..) | Op::Permute(..) => unreachable!("these vectors have too few lanes for a gather"),
            Op::Call(callout, ref operands) => self.call_out(callout, type_of(ty), operands),
            _ => unreachable!("{op:?} computes no vector"),
        }
    }

    fn word_op(&mut self, op: &Op) -> ir::Value {
        match *op {
            Op::Parameter(position) => self.builder.block_params(self.entry)[position],
            Op::Copy(x) => self.get(x),
            Op::Binary(function, x, y) => {
                let (x, y) = (self.get(x), self.get(y));
                match function {
                    Binary::Add => self.ins().iadd(x, y),
                    Binary::Mul => self.ins().imul(x, y),
                    Binary::Or => self.ins().bor(x, y),
                    Binary::ShiftRightSigned => self.ins().sshr(x, y),
                    _ => unreachable!("words have no {function:?}"),
                }
            }
            Op::AddProduct(x, factor, sum) => {
                let (x, factor, sum) = (self.get(x), self.get(factor), self.get(sum));
                let product = self.ins().imul(x, factor);
                self.ins().iadd(sum, product)
            }
            Op::Select(test, x, y) => {
                let (holds, x, y) = (self.holds(test), self.get(x), self.get(y));
                self.ins().select(holds, x, y)
            }
            Op::LoadOne(address, size) => self.load_one(I64, address, size),
            Op::Lane(vector, lane) => {
                let (size, lane) = (self.ty(vector).size(), self.lane(vector, lane));
                if size == 8 { lane } else { self.ins().sextend(I64, lane) }
            }
            Op::Any(mask) => {
                let (mask, yes, no) = (self.get(mask), self.word(0), self.word(-1));
                let any = self.ins().vany_true(mask);
                self.ins().select(any, yes, no)
            }
            _ => unreachable!("{op:?} gives no word"),
        }
    }

    /// Whether a word is not negative.
    fn holds(&mut self, test: ValueId) -> ir::Value {
        let (test, zero) = (self.get(test), self.word(0));
        self.ins().icmp(IntCC::SignedGreaterThanOrEqual, test, zero)
    }

    fn ty(&self, value: ValueId) -> Type {
        self.types[value.index()]
    }

    fn get(&mut self, value: ValueId) -> ir::Value {
        self.read(self.registers[value.index()])
    }

    fn read(&mut self, register: Register) -> ir::Value {
        match register {
            Register::Unset => unreachable!("a value is set before it is used"),
            Register::Variable(variable) => self.builder.use_var(variable),
            Register::Word(word) => self.word(word),
            Register::Constant(value, _) | Register::Value(value) | Register::Uniform(value, _) => value,
        }
    }

    /// The bits that every lane is known to hold.
    fn literal(&self, value: ValueId) -> Option<u64> {
        if let Register::Constant(_, bits) = self.registers[value.index()] { bits } else { None }
    }

    fn is_uniform(&self, value: ValueId) -> bool {
        matches!(self.registers[value.index()], Register::Constant(_, Some(_)) | Register::Uniform(..))
    }

    fn splat(&mut self, ty: Type, lane: ir::Value) -> Register {
        Register::Uniform(self.ins().splat(type_of(ty), lane), Some(lane))
    }

    fn word(&mut self, value: i64) -> ir::Value {
        self.ins().iconst(I64, value)
    }

    /// The vector with these bits in each lane, or in all.
    fn constant(&mut self, ty: ir::Type, bits: &[u64]) -> ir::Value {
        let size = ty.lane_type().bytes() as usize;
        let bytes: [u8; VECTOR_BYTES] =
            std::array::from_fn(|byte| bits[byte / size % bits.len()].to_le_bytes()[byte % size]);
        let constant = self.builder.func.dfg.constants.insert(bytes[..].into());
        self.ins().vconst(ty, constant)
    }

    fn type_of(&self, value: ir::Value) -> ir::Type {
        self.builder.func.dfg.value_type(value)
    }

    /// The same bits as another type.
    fn cast(&mut self, ty: ir::Type, value: ir::Value) -> ir::Value {
        if self.type_of(value) == ty {
            return value;
        }
        self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn ins(&mut self) -> FuncInstBuilder<'_, 'a> {
        self.builder.ins()
    }
}
