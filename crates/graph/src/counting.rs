//! Recognises the loops whose number of turns is known beforehand.

use einloom_core::Scalar;

use crate::{Binary, Comparison, Instruction, Op, Program, ValueId};

/// How a loop counts.
#[derive(Clone, Copy, Debug)]
pub struct Counting {
    /// The number of its turns.
    pub turns: usize,
    /// The position of the operand that counts.
    pub counter: usize,
    /// That operand's value at first.
    pub first: i128,
}

/// How a well-typed loop counts, if it is `for (i = known; i < known; i += 1)`. `initial` gives the value
/// that the operand at a position starts with, where that is known.
pub fn counting(condition: &Program, body: &Program, initial: impl Fn(usize) -> Option<Scalar>) -> Option<Counting> {
    let position = |region: &Program, value: ValueId| region.inputs().iter().position(|&input| input == value);
    let at_start = |position: usize| integer(initial(position)?);
    let fixed = |region: &Program, value: ValueId| match &definition(region, value).map(|found| &found.op) {
        Some(Op::Constant(array)) => integer(array.as_splat()?),
        _ => position(region, value).filter(|&at| body.inputs()[at] == body.outputs()[at]).and_then(at_start),
    };

    let test = definition(condition, condition.outputs()[0]).filter(|test| test.op == Op::Compare(Comparison::Lt))?;
    let (counter, limit) = (position(condition, test.operands[0])?, fixed(condition, test.operands[1])?);
    let step = definition(body, body.outputs()[counter]).filter(|step| step.op == Op::Binary(Binary::Add))?;
    let counts = step.operands[0] == body.inputs()[counter] && fixed(body, step.operands[1]) == Some(1);
    let first = at_start(counter)?;
    let turns = isize::try_from((limit - first).max(0)).ok()?.unsigned_abs();
    counts.then_some(Counting { turns, counter, first })
}

/// Whether a loop's body adds the constant one to the integers at this position.
pub(crate) fn counts_up(body: &Program, position: usize) -> bool {
    increment(body, body.inputs()[position], body.outputs()[position]).and_then(integer) == Some(1)
}

/// The constant integer that `new` is more than `old`, if there is one.
pub(crate) fn increment(body: &Program, old: ValueId, new: ValueId) -> Option<Scalar> {
    let sum = definition(body, new).filter(|sum| sum.op == Op::Binary(Binary::Add) && sum.operands[0] == old)?;
    splat(body, sum.operands[1]).filter(|step| step.dtype().is_integer())
}

/// The one value of all elements of a constant.
pub(crate) fn splat(region: &Program, value: ValueId) -> Option<Scalar> {
    if let Op::Constant(array) = &definition(region, value)?.op { array.as_splat() } else { None }
}

pub(crate) fn definition(region: &Program, value: ValueId) -> Option<&Instruction> {
    region.instructions().iter().find(|instruction| instruction.results.contains(&value))
}

fn integer(value: Scalar) -> Option<i128> {
    value.dtype().is_integer().then(|| value.to_integer())
}
