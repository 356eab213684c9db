//! Products in blocks as their definition, for processors with no narrow products.

use std::borrow::Cow;

use super::driver::expand;
use crate::{Op, Program};

/// Writes out each [`Op::BlockDot`].
pub fn expand_block_dots(program: &Program) -> Cow<'_, Program> {
    expand(program, &|op| matches!(op, Op::BlockDot(_)), &|_, instruction, operands| match instruction.op {
        Op::BlockDot(format) => Some(vec![format.expanded(operands[0], &operands[1..])]),
        _ => None,
    })
}
