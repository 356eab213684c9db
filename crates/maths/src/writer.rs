//! What is asked of a back end: a few ops, on floats of one type, on integers of the same width, and on masks.

/// A back end's number for a value.
#[derive(Clone, Copy, Debug)]
pub struct Register(pub usize);

/// Writes ops into a back end's IR.
pub trait Writer {
    /// Whether the floats are `f32`, and not `f64`.
    fn is_single(&self) -> bool;

    /// Whether [`Op::MulAdd`] rounds only once.
    fn has_fma(&self) -> bool;

    /// Writes an op, or finds an equal one that was written before.
    fn write(&self, op: Op) -> Register;
}

/// How a value is computed. No op may be fused with another, or reordered.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// The float nearest to this.
    Float(f64),
    /// The integer with the low bits of this.
    Integer(i64),
    /// A function of one value.
    Unary(UnaryOp, Register),
    /// A function of two values of one type.
    Binary(BinaryOp, Register, Register),
    /// `x * y + z`, of floats.
    MulAdd(Register, Register, Register),
    /// `(mask, on_true, on_false)`.
    Select(Register, Register, Register),
}

/// A function of one value.
#[derive(Clone, Copy, Debug)]
pub enum UnaryOp {
    /// A float's bits, as an integer.
    ToBits,
    /// The float with an integer's bits.
    ToFloat,
    /// The magnitude of a float.
    Abs,
    /// Rounds a float down.
    Floor,
    /// Rounds a float to the nearest whole one, with halves to even.
    RoundEven,
    /// The square root of a float.
    Sqrt,
    /// The mask of whether a float's sign bit is set.
    IsSignNegative,
    /// The opposite of a mask.
    Not,
}

/// A function of two values of one type.
#[derive(Clone, Copy, Debug)]
pub enum BinaryOp {
    /// Of floats, or of integers, which wrap.
    Add,
    /// Of floats, or of integers, which wrap.
    Sub,
    /// Of floats.
    Mul,
    /// Of floats.
    Div,
    /// Of masks, or of the bits of floats or integers.
    And,
    /// Of masks, or of the bits of floats or integers.
    Or,
    /// Of masks, or of the bits of floats or integers.
    Xor,
    /// Of integers.
    ShiftLeft,
    /// Of integers. It fills with zeros.
    ShiftRight,
    /// The first float if it is less than the second, else the second, NaN or not.
    Min,
    /// The first float if it is greater than the second, else the second, NaN or not.
    Max,
    /// The mask of `x == y`, of floats or integers.
    Equal,
    /// The mask of `x != y`, of floats.
    Unequal,
    /// The mask of `x < y`, of floats.
    Less,
    /// The mask of `x <= y`, of floats.
    LessOrEqual,
}
