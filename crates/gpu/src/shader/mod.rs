//! A small IR of scalars and structured control flow, which knows no shading language. It is what one thread does.
#![expect(missing_docs, reason = "most names say it all")]

mod builder;
mod floats;
mod operators;
mod words;

pub use builder::{Builder, Variable};
use einloom_core::{DType, Kind};
use einloom_graph::Comparison;
use einloom_schedule::gpu::VECTOR;
pub use operators::{Operand, Value};

/// The code of one kernel, and how it is launched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    /// The arrays in the device's memory.
    pub parameters: Vec<Parameter>,
    /// The type and the length of each array that a workgroup's threads share. They hold anything at first.
    pub shared: Vec<(Type, usize)>,
    /// The threads in a workgroup.
    pub threads: usize,
    /// How many workgroups run: at least one, and at most `i32::MAX`.
    pub workgroups: usize,
    /// The type of each value and variable, by its id.
    pub types: Vec<Type>,
    /// The statements.
    pub body: Vec<Statement>,
}

/// An array in the device's memory, which starts at the start of its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Parameter {
    /// Its elements, which are never complex.
    pub dtype: DType,
    /// How many there are.
    pub len: usize,
    /// Whether the kernel writes any.
    pub is_written: bool,
}

/// What a language promises of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Floats {
    /// Every op is correctly rounded, [`Op::MulAdd`] rounds once, and subnormals are kept.
    Ieee,
    /// Quotients and square roots may be a few ULP off, [`Op::MulAdd`] may round twice, and subnormals may be taken for zero.
    Loose,
}

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Type {
    /// What holds a real dtype. Narrow integers are extended by their own sign, and 16-bit floats stay as their bits.
    pub fn of(dtype: DType) -> Type {
        match (dtype, dtype.kind()) {
            (DType::Bool, _) => Type::Bool,
            (DType::F32, _) => Type::F32,
            (DType::F64, _) => Type::F64,
            (DType::I64, _) => Type::I64,
            (DType::U64, _) => Type::U64,
            (_, Kind::Signed) => Type::I32,
            _ => Type::U32,
        }
    }

    /// The bytes that it takes in a workgroup's memory.
    pub fn size(self) -> usize {
        if matches!(self, Type::I64 | Type::U64 | Type::F64) { 8 } else { 4 }
    }

    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }
}

/// A value or a variable. It can be read in the rest of the block that defines it, and in the blocks inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(pub usize);

/// An array, by its position in the shader's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// One of the parameters. Its elements are loaded as [`Type::of`] their dtype. Stores to different elements never
    /// disturb each other, however narrow those are.
    Global(usize),
    /// One of the shared arrays.
    Shared(usize),
}

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// The same bits, as another type of the same width. Not for bools.
    Bitcast,
    /// Between numbers, as `as` does, except that a float which does not fit an integer gives anything.
    Convert,
    /// The `F32` that equals the `f16` whose bits are in a `U32`. Only for [`Floats::Ieee`].
    FromHalf,
    /// The bits of the `f16` nearest to an `F32`, in a `U32`. Only for [`Floats::Ieee`].
    ToHalf,
    /// Flips a bool, or every bit of an integer.
    Not,
    /// The square root.
    Sqrt,
    /// Rounds down.
    Floor,
    /// Rounds up.
    Ceil,
    /// The number of one bits in a `U32`.
    Popcount,
    /// The number of zero bits above the highest one of a `U32`.
    LeadingZeros,
}

/// A function of two values of one type. Integers wrap. Floats are rounded: no compiler may fuse or reorder these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// `x + y`.
    Add,
    /// `x - y`.
    Sub,
    /// `x * y`.
    Mul,
    /// `x / y`. An integer's divisor is not zero, and its quotient fits.
    Div,
    /// `x % y`, of integers, on the terms of `Div`.
    Rem,
    /// The lesser of two integers.
    Min,
    /// The greater of two integers.
    Max,
    /// Of bools or integers.
    And,
    /// Of bools or integers.
    Or,
    /// Of bools or integers.
    Xor,
    /// The count is less than the width.
    ShiftLeft,
    /// It fills with the sign of a signed type. The count is less than the width.
    ShiftRight,
}

/// How a value is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits.
    Constant(u64),
    /// This thread's position in its workgroup, as an `I32`.
    Thread,
    /// This workgroup's position, as an `I32`.
    Workgroup,
    /// A function of one value.
    Unary(Unary, ValueId),
    /// A function of two.
    Binary(Binary, ValueId, ValueId),
    /// A relation between two numbers. Only `Ne` holds of a NaN.
    Compare(Comparison, ValueId, ValueId),
    /// `x * y + z` of floats, rounded once or twice, whichever is quicker. A chain of these is a sum, which a compiler
    /// may reorder; any other op in between keeps it from that.
    MulAdd(ValueId, ValueId, ValueId),
    /// `(condition, on_true, on_false)`.
    Select(ValueId, ValueId, ValueId),
    /// A `U32` as another thread of the subgroup has it: the one whose position differs in these bits. All threads get here.
    Shuffle(ValueId, usize),
    /// The element at an `I32` or `I64` position, which is inside the array.
    Load(Memory, ValueId),
    /// What a variable holds now.
    Get(ValueId),
}

/// A step of a thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    /// Defines a value.
    Let(ValueId, Op),
    /// Defines values as neighbouring elements of a word or less each, from a position that is a multiple of their number.
    LoadVector([ValueId; VECTOR], Memory, ValueId),
    /// Defines a variable, with its first value.
    Declare(ValueId, ValueId),
    /// Gives a variable a new value.
    Set(ValueId, ValueId),
    /// Stores `(array, position, value)`.
    Store(Memory, ValueId, ValueId),
    /// Runs a block if a bool holds.
    When(ValueId, Vec<Statement>),
    /// Runs a block for each value of a counter in `start..end`.
    For {
        /// The value that counts.
        counter: ValueId,
        /// Its first value.
        start: ValueId,
        /// The value after its last.
        end: ValueId,
        /// The block.
        body: Vec<Statement>,
    },
    /// Runs a block, and again for as long as a bool that it defines holds.
    Repeat(Vec<Statement>, ValueId),
    /// Waits for the workgroup's other threads, which all get here, and then sees what they stored in either memory.
    Barrier,
}
