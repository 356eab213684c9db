//! Takes apart a sort that compares one integer key. The keys and the gathers become array ops, which compile, and only
//! the ranking is left to a routine: of just the first few positions, if no more are read, as in a top-k.

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, MAX_RANK, Scalar, Shape};

use super::driver::replay;
use super::simplify::Simplifier;
use crate::routines::{Keys, Ranking};
use crate::{Binary, Builder, CustomRoutine, Op, Program, Unary, ValueId};

/// Replaces each such sort. The result is for compiling only: a ranking has no derivative, and cannot be exported.
pub fn sorts_to_rankings(program: &Program) -> Cow<'_, Program> {
    if has_sort(program) { Cow::Owned(with_rankings(program)) } else { Cow::Borrowed(program) }
}

fn has_sort(program: &Program) -> bool {
    let sorts = |op: &Op| matches!(op, Op::Sort { .. }) || op.regions().into_iter().any(|region| has_sort(region));
    program.instructions().iter().any(|instruction| sorts(&instruction.op))
}

fn with_rankings(program: &Program) -> Program {
    let mut builder = Builder::new();
    let (inputs, limits) = (builder.inputs(program.input_types()), limits_read(program));
    let outputs = replay(program, &inputs, |instruction, operands| {
        if let Op::Sort { axis, less } = &instruction.op
            && let len = builder.ty(operands[0]).shape[*axis]
            && i32::try_from(len).is_ok_and(|len| len > 0)
            && 2 * builder.ty(operands[0]).shape.rank() < MAX_RANK
            && let Some(key) = key(&mut builder, less, operands)
        {
            let read = |result: &ValueId| limits[result.index()].get(*axis).copied().unwrap_or(0);
            let count = instruction.results.iter().map(read).fold(0, usize::max);
            return gathered(&mut builder, key, *axis, count, operands);
        }
        let op = instruction.op.map_regions(|region| Arc::new(with_rankings(region)));
        builder.emit_many(op, operands).into_vec()
    });
    builder.finish(&outputs)
}

/// For each value, how far along each axis it is read.
fn limits_read(program: &Program) -> Vec<Axes> {
    let mut limits = vec![Axes::new(); program.value_count()];
    let reads =
        program.instructions().iter().flat_map(|step| step.operands.iter().map(|value| (value, Some(&step.op))));
    for (&value, op) in reads.chain(program.outputs().iter().map(|value| (value, None))) {
        let read = if let Some(Op::Slice { limit, .. }) = op { &limit[..] } else { &program.ty(value).shape[..] };
        limits[value.index()].resize(read.len(), 0);
        limits[value.index()].iter_mut().zip(read).for_each(|(limit, &read)| *limit = read.max(*limit));
    }
    limits
}

/// An `i32` or `i64` for each element, in ascending order of which `less` sorts.
fn key(builder: &mut Builder, less: &Program, operands: &[ValueId]) -> Option<ValueId> {
    let Keys { values, descending } = Keys::find(less).filter(|keys| !less.ty(keys.values[0]).dtype.is_float())?;
    let sides = Program { outputs: values.to_vec(), ..less.clone() };
    let twice = |values: &[ValueId]| Vec::from_iter(values.iter().flat_map(|&value| [value; 2]));
    // Given the same element, both sides merge into one value if they are the same expression.
    let mut scalars = Simplifier::default();
    let element = scalars.builder.inputs(less.input_types().step_by(2));
    let merged = scalars.inline(&sides, &twice(&element));
    if merged[0] != merged[1] {
        return None;
    }

    let shape = builder.ty(operands[0]).shape.clone();
    let splat = |builder: &mut Builder, value: Scalar| builder.constant(Array::splat(value, &shape));
    let mut key = replay(&sides, &twice(operands), |instruction, operands| match &instruction.op {
        Op::Constant(value) => vec![splat(builder, value.get(&[]))],
        op => vec![builder.emit(op.clone(), operands)],
    })[0];
    key = match builder.ty(key).dtype {
        DType::U64 => {
            let top = splat(builder, Scalar::new(1u64 << 63));
            let centred = builder.emit(Op::Binary(Binary::Xor), &[key, top]);
            builder.emit(Op::Bitcast(DType::I64), &[centred])
        }
        DType::U32 | DType::I64 => builder.emit(Op::Convert(DType::I64), &[key]),
        _ => builder.emit(Op::Convert(DType::I32), &[key]),
    };
    Some(if descending { builder.emit(Op::Unary(Unary::Not), &[key]) } else { key })
}

/// The first `count` elements of each operand along `axis` in the order of `key`, and then zeros.
fn gathered(builder: &mut Builder, key: ValueId, axis: usize, count: usize, operands: &[ValueId]) -> Vec<ValueId> {
    let (rank, len) = (builder.ty(key).shape.rank(), builder.ty(key).shape[axis]);
    let mut swap: Axes = (0..rank).collect();
    swap.swap(axis, rank - 1);
    let lines = builder.emit(Op::Transpose(swap.clone()), &[key]);
    let ranked = builder.emit(Op::Custom(CustomRoutine(Arc::new(Ranking { count }))), &[lines]);
    let ranked = builder.emit(Op::Transpose(swap), &[ranked]);

    let shape = builder.ty(ranked).shape.clone();
    let others = (0..rank).filter(|&other| other != axis);
    let counter = |axis| builder.emit(Op::Iota { ty: ArrayType::new(DType::I64, &shape), axis }, &[]);
    let starts: Vec<ValueId> = others.clone().map(counter).chain([ranked]).collect();
    let gather = Op::Gather { axes: others.chain([axis]).collect(), sizes: Shape::from(vec![1; rank]) };
    let high = (0..rank).map(|each| if each == axis { (len - count) as isize } else { 0 }).collect();
    let pad = Op::Pad { low: Axes::from_elem(0, rank), high, interior: Axes::from_elem(0, rank) };
    let sorted = |&operand: &ValueId| {
        let cells = builder.emit(gather.clone(), &[&[operand], &starts[..]].concat());
        let first = builder.emit(Op::Reshape(shape.clone()), &[cells]);
        let zero = builder.zeros(&ArrayType::scalar(builder.ty(operand).dtype));
        builder.emit(pad.clone(), &[first, zero])
    };
    operands.iter().map(sorted).collect()
}
