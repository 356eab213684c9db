//! Gives a mask that arrives as bools the two edges that enclose its true cells, as comparisons of counters. Those change
//! nothing, but they bound the loops of what the mask hides.

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::{Axes, DType};

use super::replay;
use crate::expression::{Emitter, Expr};
use crate::{Binary, Comparison, Instruction, Op, Program, Unary, ValueId};

/// A filler this low hides a score from a softmax, unless the other scores are about as low.
pub const LOW_FILLER: f64 = -1000.0;
/// Along fewer cells than this, finding the edges costs about what they might save.
const MIN_EXTENT: usize = 256;
/// The edges of a mask with no true cell.
const FAR: usize = 1 << 24;

/// The program with edges on the bools that choose between scores and a low filler.
pub fn bound_masks(program: &Program) -> Cow<'_, Program> {
    if !has_long_mask(program) {
        return Cow::Borrowed(program);
    }
    let (hiding, emitter) = (hiding(program), Emitter::default());
    let bounded = |value: ValueId, x| if hiding[value.index()] && is_long(program, value) { with_edges(x) } else { x };
    let inputs = Vec::from_iter(program.inputs().iter().map(|&input| emitter.input(program.ty(input))));
    let arguments = Vec::from_iter(program.inputs().iter().zip(&inputs).map(|(&input, &x)| bounded(input, x)));
    let mut outputs = replay(program, &arguments, |Instruction { op, results, .. }, operands| {
        let op = op.map_regions(|region| Arc::new(bound_masks(region).into_owned()));
        results.iter().zip(emitter.apply_many(op, operands)).map(|(&result, x)| bounded(result, x)).collect()
    });
    // What a loop passes on must be seen to stay the same.
    for (output, value) in outputs.iter_mut().zip(program.outputs()) {
        *output = program.inputs().binary_search(value).map_or(*output, |position| inputs[position]);
    }
    Cow::Owned(emitter.finish(&outputs))
}

fn is_long(program: &Program, value: ValueId) -> bool {
    let ty = program.ty(value);
    ty.dtype == DType::Bool && ty.shape.last() >= Some(&MIN_EXTENT) && ty.shape.iter().all(|&extent| extent < FAR)
}

/// Without an exponential there is no softmax, and too little to skip.
fn has_long_mask(program: &Program) -> bool {
    let has_exponential = program.instructions().iter().any(|instruction| instruction.op == Op::Unary(Unary::Exp));
    program.instructions().iter().any(|Instruction { op, operands, .. }| match op {
        Op::Select => has_exponential && is_long(program, operands[0]),
        _ => op.is_control() && op.regions().into_iter().any(|region| has_long_mask(region)),
    })
}

/// For each value, whether it is one of the bools that must all be true for a score to escape a low filler. Only one
/// bound is taken for each end, so scores that a comparison of counters masks are left to that. A mask that is
/// computed from floats gets none, since its edges would need all of those at once.
fn hiding(program: &Program) -> Vec<bool> {
    let is_view = |op: &Op| matches!(op, Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_));
    let [mut low, mut counted, mut measured, mut hiding] = [(); 4].map(|()| vec![false; program.value_count()]);
    for Instruction { op, operands, results } in program.instructions() {
        let Some(&result) = results.first() else { continue };
        let is_float = program.ty(result).dtype.is_float();
        low[result.index()] = match op {
            Op::Constant(array) => is_float && array.as_splat().is_some_and(|value| value.to_f64() <= LOW_FILLER),
            _ => (is_view(op) || matches!(op, Op::Convert(_))) && low[operands[0].index()],
        };
        let passes = is_view(op) || *op == Op::Select || op.is_elementwise() && !is_float;
        counted[result.index()] =
            matches!(op, Op::Iota { .. }) || passes && operands.iter().any(|x| counted[x.index()]);
        measured[result.index()] = is_float && !is_view(op)
            || matches!(op, Op::Dot(_) | Op::Reduce { .. })
            || passes && operands.iter().any(|x| measured[x.index()]);
    }
    for Instruction { op, operands, results } in program.instructions().iter().rev() {
        let Some(result) = results.first().map(|result| result.index()) else { continue };
        match op {
            Op::Select if counted[result] => counted[operands[1].index()] = true,
            Op::Select if low[operands[2].index()] => hiding[operands[0].index()] = true,
            _ if (is_view(op) || *op == Op::Binary(Binary::And)) && std::mem::take(&mut hiding[result]) => {
                operands.iter().for_each(|operand| hiding[operand.index()] = true);
            }
            _ => {}
        }
    }
    hiding.into_iter().zip(measured).map(|(hides, is_measured)| hides && !is_measured).collect()
}

/// The same bools. The edges of a matrix with many rows are diagonals, and otherwise each row has its own.
fn with_edges(mask: Expr<'_>) -> Expr<'_> {
    let (emitter, shape) = (mask.emitter, mask.shape());
    let last = shape.rank() - 1;
    let first = if last > 0 && shape[last - 1] >= MIN_EXTENT { last - 1 } else { last };
    let offset = (first..last).fold(emitter.indices(&shape, last), |column, row| column - emitter.indices(&shape, row));
    let axes = Axes::from_iter(first..=last);
    let edges = [(Binary::Max, Comparison::Le, -(FAR as f64)), (Binary::Min, Comparison::Ge, FAR as f64)];
    edges.into_iter().fold(mask, |bounded, (function, comparison, far)| {
        let fold = Op::Reduce { axes: axes.clone(), combiner: Program::combiner(function, DType::I32) };
        let edge = mask.select(offset, far).apply(fold, &[offset.scalar(far)]);
        offset.is(comparison, edge.repeat_along(&shape, &axes)) & bounded
    })
}
