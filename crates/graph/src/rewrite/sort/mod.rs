//! Takes apart a sort that goes by integer keys. The keys, and the moving of elements, become array ops, which compile.
//! A routine only puts integers in order: just the first few, if no more are read, as in a top-k.

mod keys;
mod unfolding;

use std::borrow::Cow;

use einloom_core::{Axes, DType, Shape};

use self::keys::Keys;
use self::unfolding::Unfolding;
use super::driver::expand;
use crate::expression::Expr;
use crate::regions::{region, types};
use crate::routines::Ordering;
use crate::{Binary, Comparison, Op, Program, ValueId};

/// Up to this length, comparing every element with every other is quicker than a call, and it fuses.
const SHORT_LINE: usize = 16;
/// To read fewer than one in so many elements is a selection, which is quicker than any whole sort.
const SELECTION: usize = 16;

/// Replaces each such sort of real operands. The result is for compiling only: it has no derivative, and cannot be exported.
pub fn sort_by_keys(program: &Program) -> Cow<'_, Program> {
    expand(program, &|op| matches!(op, Op::Sort { .. }), &|program, instruction, operands| {
        let Op::Sort { axis, less } = &instruction.op else { return None };
        let (shape, last) = (operands[0].shape(), operands[0].shape().rank() - 1);
        let (keys, len) = (Keys::of(less)?, shape[*axis]);
        i32::try_from(len).ok().filter(|_| shape.numel() > 0)?;

        let counts = Vec::from_iter(instruction.results.iter().map(|&result| extent_read(program, result, *axis)));
        let read = Vec::from_iter((0..counts.len()).filter(|&operand| counts[operand] > 0));
        let count = counts.into_iter().max().filter(|&count| count > 0)?;
        let moved = operands[0].move_axis(*axis, last).shape();
        let lines =
            Vec::from_iter(operands.iter().map(|x| x.move_axis(*axis, last).reshape([shape.numel() / len, len])));
        let mut results = operands.to_vec();
        for (&operand, first) in read.iter().zip(sorted(&keys, &lines, &read, count)) {
            let line = first.pad(1, 0, (len - count) as isize, first.scalar(0.0));
            results[operand] = line.reshape(moved.clone()).move_axis(last, *axis);
        }
        Some(results)
    })
}

/// How far along an axis a value is read.
fn extent_read(program: &Program, value: ValueId, axis: usize) -> usize {
    let whole = program.ty(value).shape[axis];
    let readers = program.instructions().iter().filter(|step| step.operands.contains(&value));
    let limits = readers.map(|step| if let Op::Slice { limit, .. } = &step.op { limit[axis] } else { whole });
    limits.chain(program.outputs().contains(&value).then_some(whole)).max().unwrap_or(0)
}

/// The first `count` columns of the operands that are `read`, once each row is in order.
fn sorted<'e>(keys: &Keys, operands: &[Expr<'e>], read: &[usize], count: usize) -> Vec<Expr<'e>> {
    let (integers, len) = (keys.at(operands), operands[0].shape()[1]);
    let wanted = Vec::from_iter(read.iter().map(|&operand| operands[operand]));
    if len <= SHORT_LINE {
        return by_counting(&integers, &wanted, count);
    }
    if let ([key], [x]) = (&integers[..], &wanted[..])
        && count >= len / SELECTION
        && let Some(unfolding) = Unfolding::guess(keys, &types(operands), read[0])
    {
        let both = [*key, *x];
        let ranked = region(&types(&both), |_, both| by_ranking(&both[..1], &both[1..], count));
        let direct = region(&types(&both), |_, both| {
            vec![unfolding.apply(both[0].apply(Ordering::Ascending.op(), &[]).slice(1, 0, count))]
        });
        return vec![unfolding.holds(*key, *x).convert(DType::I32).apply(Op::Case(vec![ranked, direct]), &both)];
    }
    by_ranking(&integers, &wanted, count)
}

fn by_ranking<'e>(keys: &[Expr<'e>], operands: &[Expr<'e>], count: usize) -> Vec<Expr<'e>> {
    let positions = keys[0].apply(Ordering::Ranking(count).op(), &keys[1..]);
    let starts = [positions.emitter.indices(&positions.shape(), 0), positions];
    let gather = Op::Gather { axes: Axes::from_slice(&[0, 1]), sizes: Shape::from([1, 1]) };
    operands.iter().map(|operand| operand.apply(gather.clone(), &starts).reshape(positions.shape())).collect()
}

/// An element's place is the number of those that go before it.
fn by_counting<'e>(keys: &[Expr<'e>], operands: &[Expr<'e>], count: usize) -> Vec<Expr<'e>> {
    let (emitter, &[rows, len]) = (keys[0].emitter, &keys[0].shape()[..]) else { unreachable!("lines are rows") };
    let (pairs, places) = (Shape::from([rows, len, len]), Shape::from([rows, count, len]));
    let is_earlier = emitter.indices(&pairs, 2).is(Comparison::Lt, emitter.indices(&pairs, 1));
    let goes_before = keys.iter().rev().fold(is_earlier, |if_tied, key| {
        let (own, other) = (key.spread(&pairs, &[0, 1]), key.spread(&pairs, &[0, 2]));
        other.is(Comparison::Lt, own) | (other.is(Comparison::Eq, own) & if_tied)
    });
    let place = goes_before.convert(DType::I32).sum(&[2]);
    let is_chosen = place.spread(&places, &[0, 2]).is(Comparison::Eq, emitter.indices(&places, 1));
    let moved = |operand: &Expr<'e>| {
        let chosen = is_chosen.select(bits(*operand).spread(&places, &[0, 2]), 0.0);
        from_bits(chosen.fold(Binary::Or, &[2]), operand.dtype())
    };
    operands.iter().map(moved).collect()
}

/// The unsigned integer of a dtype's width.
fn word(dtype: DType) -> DType {
    match dtype.size() {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        _ => DType::U64,
    }
}

fn bits(x: Expr<'_>) -> Expr<'_> {
    if x.dtype().is_float() { x.apply(Op::Bitcast(word(x.dtype())), &[]) } else { x.convert(word(x.dtype())) }
}

fn from_bits(bits: Expr<'_>, dtype: DType) -> Expr<'_> {
    if dtype.is_float() { bits.apply(Op::Bitcast(dtype), &[]) } else { bits.convert(dtype) }
}
