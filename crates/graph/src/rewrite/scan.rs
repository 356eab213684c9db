//! Lowers scans to counted loops.

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::{ArrayType, DType, Scalar, Shape};
use smallvec::smallvec;

use super::driver::{has, replay};
use crate::counting::{increment, splat};
use crate::{Binary, Builder, Comparison, Direction, Op, Program, ValueId};

/// Replaces each scan by a while loop that carries `(counter, the scan's operands..., stacked results...)`.
///
/// The counter goes up from zero. It is an `i32`, unless the length needs an `i64`. Carries that count too are
/// computed from it, so that the loop has one counter, and nothing else goes from turn to turn that need not.
pub fn scan_to_while(program: &Program) -> Cow<'_, Program> {
    if !has(program, &|op| matches!(op, Op::Scan { .. })) {
        return Cow::Borrowed(program);
    }
    let mut builder = Builder::new();
    let inputs = builder.inputs(program.input_types());
    let outputs = replay(program, &inputs, |instruction, operands| {
        match instruction.op.map_regions(|region| Arc::new(scan_to_while(region).into_owned())) {
            Op::Scan { body, length, constants, carries, direction } => {
                let stacks = instruction.results[carries..].iter().map(|&stack| builder.zeros(program.ty(stack)));
                let stacks: Vec<_> = stacks.collect();
                let tally = |carry: usize| {
                    let (old, first) = (body.inputs()[constants + carry], instruction.operands[constants + carry]);
                    let step =
                        body.ty(old).shape.is_empty().then(|| increment(&body, old, body.outputs()[carry]))??;
                    Some(Tally { first: splat(program, first), step })
                };
                let tallies = (0..carries).map(tally).collect();
                Scan { body: &body, length, constants, carries, direction, tallies }.lower(
                    &mut builder,
                    operands,
                    &stacks,
                )
            }
            op => builder.emit_many(op, operands).to_vec(),
        }
    });
    Cow::Owned(builder.finish(&outputs))
}

struct Scan<'a> {
    body: &'a Program,
    length: usize,
    constants: usize,
    carries: usize,
    direction: Direction,
    /// For each carry, how it counts, if it does.
    tallies: Vec<Option<Tally>>,
}

/// An integer scalar that grows by a constant step. The loop passes its first value on unchanged.
#[derive(Clone, Copy)]
struct Tally {
    /// That value, if it is known.
    first: Option<Scalar>,
    step: Scalar,
}

impl Tally {
    /// The value of a carry that started as `first`, after some `turns`.
    fn after(self, builder: &mut Builder, first: ValueId, turns: ValueId) -> ValueId {
        let (first, step) = (self.first.map_or(first, |first| builder.constant(first)), builder.constant(self.step));
        let turns = builder.emit(Op::Convert(self.step.dtype()), &[turns]);
        let growth = builder.emit(Op::Binary(Binary::Mul), &[turns, step]);
        builder.emit(Op::Binary(Binary::Add), &[first, growth])
    }
}

impl Scan<'_> {
    fn lower(&self, builder: &mut Builder, operands: &[ValueId], stacks: &[ValueId]) -> Vec<ValueId> {
        let mut state = [&[self.count(builder, 0)], operands, stacks].concat();
        // No slice can be taken of an empty sequence, even in a body that never runs.
        if self.length > 0 {
            let types: Vec<_> = state.iter().map(|&value| builder.ty(value).clone()).collect();
            let (condition, body) = (Arc::new(self.condition(&types)), Arc::new(self.step(&types)));
            state = builder.emit_many(Op::While { condition, body }, &state).to_vec();
        }
        let length = self.count(builder, self.length);
        [&self.carries_after(builder, &state[1..], length)[..], &state[1 + operands.len()..]].concat()
    }

    /// The scan's carries after some `turns`, from the loop's values for its operands.
    fn carries_after(&self, builder: &mut Builder, operands: &[ValueId], turns: ValueId) -> Vec<ValueId> {
        let carries = operands[self.constants..].iter().zip(&self.tallies);
        carries.map(|(&carry, tally)| tally.map_or(carry, |tally| tally.after(builder, carry, turns))).collect()
    }

    fn condition(&self, state: &[ArrayType]) -> Program {
        let mut builder = Builder::new();
        let (counter, length) = (builder.inputs(state)[0], self.count(&mut builder, self.length));
        let unfinished = builder.emit(Op::Compare(Comparison::Lt), &[counter, length]);
        builder.finish(&[unfinished])
    }

    fn step(&self, state: &[ArrayType]) -> Program {
        let mut builder = Builder::new();
        let inputs = builder.inputs(state);
        let (counter, (operands, stacks)) = (inputs[0], inputs[1..].split_at(self.body.inputs().len()));
        let (whole, sequences) = operands.split_at(self.constants + self.carries);
        let index = match self.direction {
            Direction::Forward => counter,
            Direction::Backward => {
                let last = self.count(&mut builder, self.length - 1);
                builder.emit(Op::Binary(Binary::Sub), &[last, counter])
            }
        };
        let one_row = |row: &[usize]| Shape::from([&[1], row].concat());

        let mut arguments = [&whole[..self.constants], &self.carries_after(&mut builder, whole, counter)].concat();
        for &sequence in sequences {
            let row = Shape::from(&builder.ty(sequence).shape[1..]);
            let window = builder.emit(Op::Gather { axes: smallvec![0], sizes: one_row(&row) }, &[sequence, index]);
            arguments.push(builder.emit(Op::Reshape(row), &[window]));
        }
        let results = builder.inline(self.body, &arguments).expect("the body takes slices of the sequences");

        let one = self.count(&mut builder, 1);
        let next = builder.emit(Op::Binary(Binary::Add), &[counter, one]);
        let mut outputs = [&[next], whole, sequences].concat();
        for carry in (0..self.carries).filter(|&carry| self.tallies[carry].is_none()) {
            outputs[1 + self.constants + carry] = results[carry];
        }
        for (&stack, &row) in stacks.iter().zip(&results[self.carries..]) {
            let ty = builder.ty(row).clone();
            let window = builder.emit(Op::Reshape(one_row(&ty.shape)), &[row]);
            let store = Op::Scatter { axes: smallvec![0], combiner: Program::replacement(ty.dtype) };
            outputs.push(builder.emit(store, &[stack, index, window]));
        }
        builder.finish(&outputs)
    }

    /// A constant of the counter's dtype.
    fn count(&self, builder: &mut Builder, value: usize) -> ValueId {
        let dtype = if i32::try_from(self.length).is_ok() { DType::I32 } else { DType::I64 };
        builder.constant(Scalar::from_integer(dtype, value as i128))
    }
}
