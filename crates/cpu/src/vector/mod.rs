//! A small IR of vector registers, words and structured loops, which knows no instruction set.
//!
//! Every vector is one full register. Where a nest has 64-bit values, its 32-bit ones use only their lower half, so
//! that lane `i` means the same point in all of them.

mod builder;
mod interleave;
mod operators;
mod prune;

use std::ops::Range;

pub(crate) use builder::{Builder, Counter, Variable};
use einloom_loops::Products;
pub(crate) use operators::Value;
use smallvec::SmallVec;

use crate::elementwise::Callout;

/// Fewer lanes than this are as quickly loaded one by one.
pub(crate) const GATHERED_LANES: usize = 8;

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(pub u32);

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// A pointer or a signed index, outside the vector registers.
    Word,
    F32,
    F64,
    I32,
    I64,
    /// A truth for each 32-bit lane.
    Mask32,
    /// A truth for each 64-bit lane.
    Mask64,
}

impl Type {
    /// The bytes in a lane.
    pub fn size(self) -> usize {
        match self {
            Type::F32 | Type::I32 | Type::Mask32 => 4,
            Type::Word | Type::F64 | Type::I64 | Type::Mask64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    pub fn is_mask(self) -> bool {
        matches!(self, Type::Mask32 | Type::Mask64)
    }

    /// The integers of the same width.
    pub fn integer(self) -> Type {
        if self.size() == 4 { Type::I32 } else { Type::I64 }
    }

    /// The masks of the same width.
    pub fn mask(self) -> Type {
        if self.size() == 4 { Type::Mask32 } else { Type::Mask64 }
    }

    /// A lane with every bit set.
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.size())
    }
}

/// A word, and a displacement from it in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub base: ValueId,
    pub displacement: i32,
}

/// Consecutive elements in memory, the first of them for lane zero. Only those of `lanes` are touched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cells {
    pub address: Address,
    /// The bytes in an element. Narrower ones than a lane are zero-extended on loads, and truncated on stores.
    pub size: usize,
    pub lanes: Range<usize>,
}

impl Cells {
    /// Those that are touched, counted from the address.
    pub fn bytes(&self) -> Range<usize> {
        self.lanes.start * self.size..self.lanes.end * self.size
    }

    /// The bytes in the fewest runs that are each a power of two long, and start at a multiple of their length.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let Range { mut start, end } = self.bytes();
        std::iter::from_fn(move || {
            let length = 1 << (end - start).checked_ilog2()?.min(start.trailing_zeros());
            start += length;
            Some(start - length..start)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    /// The same register, as another type.
    Bitcast,
    /// Between the widths of floats, of signed integers or of masks, or between `I32` and floats. Floats truncate to
    /// integers, and give anything where they do not fit.
    Convert,
    /// `F32` from the bits of an `f16`.
    FromHalf,
    /// The bits of the nearest `f16` to an `F32`.
    ToHalf,
    Sqrt,
    Floor,
    Ceil,
    Truncate,
    RoundEven,
    /// How many bits of an integer are set.
    Popcount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    /// Of `I64` lanes, only the lower halves are multiplied, as unsigned.
    Mul,
    /// Of `I32` lanes: each byte takes the one that `y` names in its own 16 of `x`, or zero for a name of all ones.
    PickBytes,
    /// Of `I32` lanes, taken as unsigned ones of this many bytes.
    Narrow(Narrow, usize),
    /// Floats only.
    Div,
    /// `if x < y { x } else { y }`. Not for `I64`.
    Min,
    /// `if x > y { x } else { y }`. Not for `I64`.
    Max,
    And,
    Or,
    Xor,
    /// Counts are unsigned, and from the width on shift everything out.
    ShiftLeft,
    ShiftRight,
    /// Not for `I64`.
    ShiftRightSigned,
    Equal,
    /// Signed, for integers.
    Less,
    /// Floats only.
    LessOrEqual,
    /// Floats only, and true of NaN.
    Unequal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Narrow {
    Add,
    Sub,
    /// Not for bytes.
    Mul,
    Min,
    Max,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// One of the function's three words: its arguments, its coordinates and its scratch memory.
    Parameter(usize),
    /// The bits of each lane, or one entry for all of them.
    Constant(SmallVec<[u64; 1]>),
    Copy(ValueId),
    Unary(Unary, ValueId),
    /// Words take `Add`, `Or`, and with a constant on the right, `Mul` and `ShiftRightSigned`.
    Binary(Binary, ValueId, ValueId),
    /// `x * y + z`, rounded once.
    MulAdd(ValueId, ValueId, ValueId),
    /// `x * y + z` as a step of a sum. A back end rounds it once or twice, whichever is faster, but always alike.
    /// Between words, `y` is a constant: -1, 2, 4 or 8.
    AddProduct(ValueId, ValueId, ValueId),
    /// `(kind, x, y, sum)`, of `I32` lanes. A back end takes the kind of its target, and `Halves`.
    AddProducts(Products, ValueId, ValueId, ValueId),
    /// `(condition, on_true, on_false)`. Between words, the condition is a word that is true unless negative.
    Select(ValueId, ValueId, ValueId),
    /// For each lane, which lane of the two vectors, laid end to end, it takes.
    Shuffle(ValueId, ValueId, SmallVec<[u8; 16]>),
    /// `(table, indices)`: for each lane, the 32-bit lane of the table that the low bits of its index name. There must be at least
    /// [`GATHERED_LANES`].
    Permute(ValueId, ValueId),
    /// A word in every lane.
    Broadcast(ValueId),
    /// A lane of integers as a word, sign-extended.
    Lane(ValueId, usize),
    /// A word that is negative unless some lane of a mask holds, be it one that means nothing.
    Any(ValueId),
    /// Other lanes than those of the cells hold anything.
    Load(Cells),
    /// A whole register of `F32`, from as many `f16`.
    LoadHalves(Address),
    /// One element of this many bytes, in every lane; or a word.
    LoadOne(Address, usize),
    /// `(address, offsets, mask)`: where the mask holds, the element that is so many past the address, and zero elsewhere.
    /// The offsets are `I32`. There must be at least [`GATHERED_LANES`].
    Gather(Address, ValueId, ValueId),
    /// A function that is computed in Rust.
    Call(Callout, SmallVec<[ValueId; 2]>),
}

impl Op {
    pub fn operands(&self) -> SmallVec<[ValueId; 3]> {
        match *self {
            Op::Parameter(_) | Op::Constant(_) => SmallVec::new(),
            Op::Copy(x) | Op::Unary(_, x) | Op::Broadcast(x) | Op::Lane(x, _) | Op::Any(x) => {
                SmallVec::from_slice(&[x])
            }
            Op::Load(Cells { address, .. }) | Op::LoadHalves(address) | Op::LoadOne(address, _) => {
                SmallVec::from_slice(&[address.base])
            }
            Op::Binary(_, x, y) | Op::Shuffle(x, y, _) | Op::Permute(x, y) => SmallVec::from_slice(&[x, y]),
            Op::MulAdd(x, y, z) | Op::AddProduct(x, y, z) | Op::AddProducts(_, x, y, z) | Op::Select(x, y, z) => {
                SmallVec::from_slice(&[x, y, z])
            }
            Op::Gather(address, offsets, mask) => SmallVec::from_slice(&[address.base, offsets, mask]),
            Op::Call(_, ref operands) => SmallVec::from_slice(operands),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Statement {
    /// Sets a register. Most are set once; variables are set again inside loops.
    Set(ValueId, Op),
    Store(Cells, ValueId),
    /// Asks for a line to be brought near. Any address will do.
    Prefetch(Address),
    /// Runs the body as many times as a word says, which is at least once.
    Repeat(ValueId, Vec<Statement>),
    /// Runs the statements, and again for as long as they leave the word other than zero.
    RepeatWhile(ValueId, Vec<Statement>),
    /// Runs the body unless a word is negative.
    When(ValueId, Vec<Statement>),
}

/// The code of one kernel.
#[derive(Debug)]
pub(crate) struct Function {
    /// The type of each register.
    pub types: Vec<Type>,
    pub body: Vec<Statement>,
}
