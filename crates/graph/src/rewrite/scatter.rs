//! Keeps long sums that a scatter adds up from drifting.

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::{Axes, DType};

use super::replay;
use crate::autodiff::expression::Expr;
use crate::regions::{region, stacked};
use crate::{Binary, Instruction, Op, Program, Region};

/// With fewer windows than this, an `f32` keeps most of its digits even if they all meet in one cell.
const LONG: usize = 1 << 15;
/// The fewest windows in one part.
const PART: usize = 1 << 12;
/// The partial sums take at most one cell for so many that are added, which makes them cheap to clear and to add up.
const ADDED_PER_CELL: usize = 8;

/// Cuts each scatter that adds very many `f32` windows to a small array into parts, which are summed afterwards. One
/// at a time, twenty million ones would add up to 2^24.
pub fn split_long_scatters(program: &Program) -> Cow<'_, Program> {
    if !has_long_scatter(program) {
        return Cow::Borrowed(program);
    }
    let split = |region: &Region| Arc::new(split_long_scatters(region).into_owned());
    Cow::Owned(Arc::unwrap_or_clone(region(&Vec::from_iter(program.input_types().cloned()), |emitter, inputs| {
        replay(program, inputs, |step, operands| match (&step.op, parts(program, step)) {
            (Op::Scatter { axes, combiner }, Some(parts)) => vec![in_parts(axes, combiner, operands, parts)],
            (op, _) => emitter.apply_many(op.map_regions(split), operands),
        })
    })))
}

fn has_long_scatter(program: &Program) -> bool {
    let is_within = |op: &Op| op.is_control() && op.regions().into_iter().any(|region| has_long_scatter(region));
    program.instructions().iter().any(|step| parts(program, step).is_some() || is_within(&step.op))
}

/// How many parts to cut an instruction into, if it is such a scatter.
fn parts(program: &Program, Instruction { op, operands, .. }: &Instruction) -> Option<usize> {
    let Op::Scatter { axes, combiner } = op else { return None };
    let (target, updates) = (program.ty(operands[0]), program.ty(*operands.last()?));
    let adds = combiner.as_binary() == Some(Binary::Add) && target.dtype == DType::F32 && !axes.is_empty();
    let windows = Some(program.ty(operands[1]).shape.numel()).filter(|&windows| adds && windows >= LONG)?;
    let affordable = updates.shape.numel().checked_div(target.shape.numel())? / ADDED_PER_CELL;
    Some(affordable.min(windows / PART)).filter(|&parts| parts > 1)
}

/// The scatter, with each of at most so many runs of its windows added into an array of its own.
fn in_parts<'e>(axes: &Axes, combiner: &Region, operands: &[Expr<'e>], parts: usize) -> Expr<'e> {
    let (x, starts, updates) = (operands[0], &operands[1..=axes.len()], operands[axes.len() + 1]);
    let (emitter, batch) = (x.emitter, starts[0].shape());
    let numbers = emitter.indices(&[batch.numel()].into(), 0);
    // With runs of a power of two, a shift finds a window's part.
    let bits = batch.numel().div_ceil(parts).next_power_of_two().ilog2();
    let part = numbers.binary(Binary::ShiftRightLogical, f64::from(bits)).reshape(&batch);
    let parts = batch.numel().div_ceil(1 << bits);
    let windows = updates.reshape([&batch[..], &stacked(1, &updates.shape()[batch.rank()..])].concat());
    let axes = std::iter::once(0).chain(axes.iter().map(|axis| axis + 1)).collect();
    let zeros = emitter.full(&x.ty().with_shape(stacked(parts, &x.shape())), 0.0);
    let scatter = Op::Scatter { axes, combiner: combiner.clone() };
    x + zeros.apply(scatter, &[&[part], starts, &[windows]].concat()).sum(&[0])
}
