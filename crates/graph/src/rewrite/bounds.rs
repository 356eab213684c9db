//! Takes the checks of indices out of the way of fusion and of loops, and puts them before all other work.
//!
//! A gather or a scatter is harmless on any index, so a check need not come before the op that it guards: the program
//! only has to fail. One that cannot is dropped. One in a loop or a branch leaves a scalar there, the greatest *offset*
//! of an index from the least valid one, which is inspected afterwards. An offset is unsigned and wraps, so an index
//! that is too small has a great one too.

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::{ArrayType, DType, Scalar};
use rustc_hash::FxHashSet;

use super::intervals::Interval;
use super::{replay, simplify};
use crate::counting::counts_up;
use crate::expression::{Emitter, Expr};
use crate::regions::{region, types};
use crate::{Binary, Builder, Check, Comparison, Instruction, Op, Program, Region, ValueId, Values, counting};

/// Moves the checks for [`Fault::OutOfBounds`](crate::Fault::OutOfBounds) to the front of a simplified program without
/// scans, so that it fails before it overwrites any argument, unless the indices depend on that. Nothing reads their
/// results, so this must be the last rewrite. Up to `few` indices are inspected as they are, which needs no kernel.
pub fn hoist_bounds_checks(program: &Program, few: usize) -> Cow<'_, Program> {
    if !program.checks_bounds() {
        return Cow::Borrowed(program);
    }
    let mut watched = Vec::new();
    let with_indices = region(&Vec::from_iter(program.input_types().cloned()), |emitter, inputs| {
        let mut inspected = Vec::new();
        let outputs = unchecked(emitter, program, &unknown(inputs), &mut |watch, indices| {
            let is_few = indices.shape().numel() <= few;
            inspected.push(if is_few { indices } else { watch.index_at(watch.greatest_offset(indices)) });
            watched.push(watch);
        });
        [values(&outputs), inspected].concat()
    });
    Cow::Owned(inspecting_first(&simplify(&with_indices), &watched))
}

/// A check, and the indices that pass it.
#[derive(Clone)]
struct Watch {
    check: Arc<Check>,
    dtype: DType,
    valid: Interval,
}

impl Watch {
    fn offset_type(&self) -> ArrayType {
        let unsigned = [DType::U8, DType::U16, DType::U32].into_iter().find(|it| it.size() == self.dtype.size());
        ArrayType::scalar(unsigned.unwrap_or(DType::U64))
    }

    fn greatest_offset<'e>(&self, indices: Expr<'e>) -> Expr<'e> {
        let (shape, dtype) = (indices.shape(), self.offset_type().dtype);
        let offsets = (indices - self.least(indices.emitter).spread(&shape, &[])).convert(dtype);
        if shape.numel() == 1 {
            return offsets.reshape([]);
        }
        let greatest =
            Op::Reduce { axes: (0..shape.rank()).collect(), combiner: Program::combiner(Binary::Max, dtype) };
        offsets.apply(greatest, &[offsets.scalar(0.0)])
    }

    fn index_at<'e>(&self, offset: Expr<'e>) -> Expr<'e> {
        offset.convert(self.dtype) + self.least(offset.emitter)
    }

    fn allows<'e>(&self, offset: Expr<'e>) -> Expr<'e> {
        let last = Scalar::from_integer(offset.dtype(), self.valid.greatest - self.valid.least);
        offset.is(Comparison::Le, offset.emitter.scalar(last))
    }

    fn least<'e>(&self, emitter: &'e Emitter) -> Expr<'e> {
        emitter.scalar(Scalar::from_integer(self.dtype, self.valid.least))
    }
}

/// A value, and what is known of its elements.
type Bounded<'e> = (Expr<'e>, Interval);

/// What is told of each check that may fail, and of its indices.
type Report<'r, 'e> = &'r mut dyn FnMut(Watch, Expr<'e>);

fn unknown<'e>(values: &[Expr<'e>]) -> Vec<Bounded<'e>> {
    values.iter().map(|&value| (value, Interval::of(value.dtype()))).collect()
}

fn values<'e>(bounded: &[Bounded<'e>]) -> Vec<Expr<'e>> {
    bounded.iter().map(|&(value, _)| value).collect()
}

fn intervals(bounded: &[Bounded<'_>]) -> Vec<Interval> {
    bounded.iter().map(|&(_, interval)| interval).collect()
}

fn bounded<'e>(values: &[Expr<'e>], intervals: &[Interval]) -> Vec<Bounded<'e>> {
    values.iter().copied().zip(intervals.iter().copied()).collect()
}

/// Copies in `program`, but for its checks.
fn unchecked<'e>(
    emitter: &'e Emitter,
    program: &Program,
    arguments: &[Bounded<'e>],
    report: Report<'_, 'e>,
) -> Vec<Bounded<'e>> {
    let mut seen = FxHashSet::default();
    replay(program, arguments, |Instruction { op, operands: ids, .. }, operands| match op {
        Op::Check(check) if op.checks_bounds() => {
            let (indices, known) = operands[0];
            let valid = Interval::within(indices.dtype(), check.bounds().expect("it checks bounds"));
            if !valid.contains(known) && seen.insert((ids[0], valid)) {
                report(Watch { check: check.clone(), dtype: indices.dtype(), valid }, indices);
            }
            operands.to_vec()
        }
        Op::While { condition, body } if op.checks_bounds() => unknown(&repeat(condition, body, operands, report)),
        Op::Case(branches) if op.checks_bounds() => unknown(&choose(branches, operands, report)),
        _ => {
            let known = intervals(operands);
            let results = emitter.apply_many(op.clone(), &values(operands));
            results.into_iter().map(|result| (result, Interval::after(op, &known, result.dtype()))).collect()
        }
    })
}

/// A loop that carries an offset for each check.
fn repeat<'e>(condition: &Program, body: &Program, initial: &[Bounded<'e>], report: Report<'_, 'e>) -> Vec<Expr<'e>> {
    let (emitter, carried) = (initial[0].0.emitter, types(&values(initial)));
    if condition.checks_bounds() {
        return repeat_on_verdict(condition, body, initial, report);
    }
    let turns = counting(condition, body, |position| initial[position].0.as_constant()).map(|it| it.turns);
    let known = Vec::from_iter((0..initial.len()).map(|position| throughout(body, position, initial[position], turns)));
    let mut watched = Vec::new();
    let body = region(&carried, |emitter, old| {
        let mut offsets = Vec::new();
        let new = unchecked(emitter, body, &bounded(old, &known), &mut |watch, indices| {
            offsets.push(emitter.input(&watch.offset_type()).binary(Binary::Max, watch.greatest_offset(indices)));
            watched.push(watch);
        });
        [values(&new), offsets].concat()
    });
    let condition = region(&Vec::from_iter(body.input_types().cloned()), |emitter, inputs| {
        let (own, offsets) = inputs.split_at(carried.len());
        // A search that has run off its array might never end.
        let guards = watched.iter().zip(offsets).filter(|_| turns.is_none());
        vec![guards.fold(emitter.inline(condition, own)[0], |goes_on, (watch, &offset)| goes_on & watch.allows(offset))]
    });
    let zeros = watched.iter().map(|watch| emitter.full(&watch.offset_type(), 0.0));
    let operands = Vec::from_iter(values(initial).into_iter().chain(zeros));
    report_last(emitter.apply_many(Op::While { condition, body }, &operands), watched, report)
}

/// A condition can hand on nothing but its verdict, so one with checks runs before the loop and at the end of its body.
fn repeat_on_verdict<'e>(
    condition: &Program,
    body: &Program,
    initial: &[Bounded<'e>],
    report: Report<'_, 'e>,
) -> Vec<Expr<'e>> {
    let count = initial.len();
    let initial = [initial, &unchecked(initial[0].0.emitter, condition, initial, report)].concat();
    let carried = types(&values(&initial));
    let body = region(&carried, |emitter, old| {
        let new = emitter.inline(body, &old[..count]);
        [&new[..], &emitter.inline(condition, &new)].concat()
    });
    repeat(&region(&carried, |_, old| vec![old[count]]), &body, &initial, report)[..count].to_vec()
}

/// What a loop's carry can be at the start of any turn: it may never change, or count the turns.
fn throughout(body: &Program, position: usize, (value, first): Bounded<'_>, turns: Option<usize>) -> Interval {
    let all = Interval::of(value.dtype());
    match turns {
        _ if body.inputs()[position] == body.outputs()[position] => first,
        Some(turns) if counts_up(body, position) => {
            let counted = Interval { greatest: first.greatest + turns.saturating_sub(1) as i128, ..first };
            if all.contains(counted) { counted } else { all }
        }
        _ => all,
    }
}

/// A choice whose every branch gives an offset for each check: zero for those of the other branches.
fn choose<'e>(branches: &[Region], operands: &[Bounded<'e>], report: Report<'_, 'e>) -> Vec<Expr<'e>> {
    let (inputs, known) = (types(&values(&operands[1..])), intervals(&operands[1..]));
    let mut watched = Vec::new();
    let with_own_offsets = |branch: &Region| {
        let first = watched.len();
        let branch = region(&inputs, |emitter, inputs| {
            let mut offsets = Vec::new();
            let results = unchecked(emitter, branch, &bounded(inputs, &known), &mut |watch, indices| {
                offsets.push(watch.greatest_offset(indices));
                watched.push(watch);
            });
            [values(&results), offsets].concat()
        });
        (branch, first..watched.len())
    };
    let branches = Vec::from_iter(branches.iter().map(with_own_offsets));
    let with_all_offsets = branches.into_iter().map(|(branch, own)| {
        region(&inputs, |emitter, inputs| {
            let mut results = emitter.inline(&branch, inputs);
            let mut offsets = Vec::from_iter(watched.iter().map(|watch| emitter.full(&watch.offset_type(), 0.0)));
            offsets[own.clone()].copy_from_slice(&results.split_off(results.len() - own.len()));
            [results, offsets].concat()
        })
    });
    let results = operands[0].0.emitter.apply_many(Op::Case(with_all_offsets.collect()), &values(operands));
    report_last(results, watched, report)
}

/// Reports the offsets at the end of `results`, and gives the rest.
fn report_last<'e>(mut results: Vec<Expr<'e>>, watched: Vec<Watch>, report: Report<'_, 'e>) -> Vec<Expr<'e>> {
    let offsets = results.split_off(results.len() - watched.len());
    for (watch, offset) in watched.into_iter().zip(offsets) {
        let index = watch.index_at(offset);
        report(watch, index);
    }
    results
}

/// The program that checks its last outputs instead of giving them, each as soon as it can: the shallowest first,
/// after only what it needs.
fn inspecting_first(program: &Program, watched: &[Watch]) -> Program {
    let (outputs, indices) = program.outputs().split_at(program.outputs().len() - watched.len());
    let mut checks = Vec::from_iter(indices.iter().copied().zip(watched));
    let depths = depths(program);
    checks.sort_by_key(|(indices, _)| depths[indices.index()]);

    // An instruction's stage is the number of the first check that needs it. Effects keep their order.
    let mut stages = vec![checks.len(); program.value_count()];
    checks.iter().enumerate().rev().for_each(|(stage, (indices, _))| stages[indices.index()] = stage);
    let (mut staged, mut next_effect) = (Vec::new(), checks.len());
    for instruction in program.instructions().iter().rev() {
        let mut stage = instruction.results.iter().map(|result| stages[result.index()]).fold(checks.len(), usize::min);
        if instruction.op.has_effect() {
            stage = stage.min(next_effect);
            next_effect = stage;
        }
        instruction.operands.iter().for_each(|operand| stages[operand.index()] = stages[operand.index()].min(stage));
        staged.push((stage, instruction.clone()));
    }
    staged.reverse();
    let inspection = |(indices, watch): (ValueId, &Watch)| Instruction {
        op: Op::Check(watch.check.clone()),
        operands: Values::from_elem(indices, 1),
        results: Values::new(),
    };
    staged.extend(checks.into_iter().map(inspection).enumerate());
    staged.sort_by_key(|&(stage, _)| stage);

    let instructions = staged.into_iter().map(|(_, instruction)| instruction).collect();
    let reordered = Program { instructions, outputs: outputs.to_vec(), ..program.clone() };
    let mut builder = Builder::new();
    let inputs = builder.inputs(program.input_types());
    let outputs = replay(&reordered, &inputs, |step, operands| builder.emit_many(step.op.clone(), operands).to_vec());
    builder.finish(&outputs)
}

/// For each value, the length of the longest chain of instructions that leads to it.
fn depths(program: &Program) -> Vec<usize> {
    let mut depths = vec![0; program.value_count()];
    for Instruction { operands, results, .. } in program.instructions() {
        let depth = 1 + operands.iter().map(|operand| depths[operand.index()]).max().unwrap_or(0);
        results.iter().for_each(|result| depths[result.index()] = depth);
    }
    depths
}
