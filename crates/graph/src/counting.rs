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
    let is_one = |value| match definition(body, value).map(|found| &found.op) {
        Some(Op::Constant(array)) => array.as_splat().and_then(integer) == Some(1),
        _ => false,
    };
    definition(body, body.outputs()[position]).is_some_and(|Instruction { op, operands, .. }| {
        *op == Op::Binary(Binary::Add) && operands[0] == body.inputs()[position] && is_one(operands[1])
    })
}

fn definition(region: &Program, value: ValueId) -> Option<&Instruction> {
    region.instructions().iter().find(|instruction| instruction.results.contains(&value))
}

fn integer(value: Scalar) -> Option<i128> {
    value.dtype().is_integer().then(|| value.to_integer())
}
