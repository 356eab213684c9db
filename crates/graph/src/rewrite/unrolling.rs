//! Writes out a short counted loop of elementwise work, such as the rounds of a hash, so that it fuses into one pass.

use std::borrow::Cow;

use super::driver::expand;
use crate::{Op, Program, counting};

/// The most turns, and the most instructions in all of them.
const MAX_TURNS: usize = 8;
const MAX_INSTRUCTIONS: usize = 512;
/// Carries with fewer elements stay in cache from turn to turn.
const MIN_ELEMENTS: usize = 256;

/// Replaces each such loop of a simplified program by its turns.
pub fn unroll_short_loops(program: &Program) -> Cow<'_, Program> {
    let is_large = |body: &Program| body.input_types().any(|ty| ty.shape.numel() >= MIN_ELEMENTS);
    let concerns = |op: &Op| matches!(op, Op::While { body, .. } if is_large(body) && is_elementwise(body));
    expand(program, &concerns, &|_, instruction, operands| {
        let Op::While { condition, body } = &instruction.op else { return None };
        let turns = counting(condition, body, |position| operands[position].as_constant())?.turns;
        (turns <= MAX_TURNS && turns * body.instructions().len() <= MAX_INSTRUCTIONS)
            .then(|| (0..turns).fold(operands.to_vec(), |carries, _| operands[0].emitter.inline(body, &carries)))
    })
}

/// Whether a body does nothing else but pick scalars and spread them.
fn is_elementwise(body: &Program) -> bool {
    body.instructions().iter().all(|step| match step.op {
        Op::Constant(_) | Op::Broadcast { .. } | Op::Bitcast(_) => true,
        Op::Slice { .. } | Op::Reshape(_) => body.ty(step.results[0]).shape.numel() == 1,
        ref op => op.is_elementwise(),
    })
}
