//! Sequences, whose lengths are known while a graph is traced, and optionals.

use einloom::Tensor;

use super::{Nature, Op};
use crate::evaluate::{Call, Value};
use crate::fault::{refuse, require};

pub(super) const OPS: &[Op] = &[
    Op::values("SequenceEmpty", |_| listed(Vec::new())),
    Op::values("SequenceConstruct", |call| listed(call.variadic().into_iter().cloned().collect())),
    Op::values("SequenceInsert", insert).reading(&[2]),
    Op::values("SequenceErase", erase).reading(&[1]),
    Op::one("SequenceAt", |call| call.value(0).sequence()[position(call, 1, 0)].clone()).reading(&[1]),
    Op::one("SequenceLength", |call| Tensor::scalar(call.value(0).sequence().len() as i64)).that(Nature::Measures),
    Op::one("ConcatFromSequence", concatenate),
    Op::values("SplitToSequence", split).reading(&[1]),
    Op::values("SequenceMap", map),
    Op::values("Optional", |call| vec![call.optional_value(0).cloned().unwrap_or(Value::Nothing)]),
    Op::one("OptionalHasElement", |call| Tensor::scalar(element(call).is_some())).that(Nature::Measures),
    Op::values("OptionalGetElement", |call| vec![element(call).unwrap_or_else(|| refuse!("the optional is empty"))]),
];

/// The most parts of a split. Each is traced and compiled by itself.
const MAX_PARTS: usize = 1 << 16;

fn listed(tensors: Vec<Tensor>) -> Vec<Value> {
    vec![Value::Sequence(tensors)]
}

/// The position that an input names, or else the last. There are `spare` more than the sequence has tensors.
fn position(call: &Call, input: usize, spare: usize) -> usize {
    let length = call.value(0).sequence().len() as i64;
    let given = call.read_optional(input).unwrap_or(length + spare as i64 - 1);
    require!((-length..length + spare as i64).contains(&given), "a sequence of {length} has no position {given}");
    (if given < 0 { given + length } else { given }) as usize
}

fn insert(call: &Call) -> Vec<Value> {
    let mut tensors = call.value(0).sequence().to_vec();
    tensors.insert(position(call, 2, 1), call.input(1).clone());
    listed(tensors)
}

fn erase(call: &Call) -> Vec<Value> {
    let mut tensors = call.value(0).sequence().to_vec();
    tensors.remove(position(call, 1, 0));
    listed(tensors)
}

fn concatenate(call: &Call) -> Tensor {
    let (tensors, axis) = (call.value(0).sequence(), call.required("axis"));
    if call.or("new_axis", false) { Tensor::stack(tensors, axis) } else { Tensor::concatenate(tensors, axis) }
}

fn split(call: &Call) -> Vec<Value> {
    let (x, axis) = (call.input(0), call.axis(0));
    let runs = |length: usize| {
        require!(length > 0 && x.size(axis) / length <= MAX_PARTS, "it would have more than {MAX_PARTS} parts");
        Vec::from_iter((0..x.size(axis)).step_by(length).map(|start| length.min(x.size(axis) - start)))
    };
    listed(match call.optional(1).map(Tensor::rank) {
        Some(0) => x.split(&runs(call.read(1)), axis),
        Some(_) => x.split(&call.read::<Vec<usize>>(1), axis),
        None if call.or("keepdims", true) => x.split(&runs(1), axis),
        None => x.split(&runs(1), axis).iter().map(|part| part.squeeze(axis)).collect(),
    })
}

fn map(call: &Call) -> Vec<Value> {
    let (length, mut results) = (call.value(0).sequence().len(), vec![Vec::new(); call.output_count()]);
    for turn in 0..length {
        let own = |value| match value {
            Value::Sequence(tensors) if tensors.len() == length => Value::Tensor(tensors[turn].clone()),
            Value::Sequence(tensors) => refuse!("its sequences have {length} and {} tensors", tensors.len()),
            shared => shared,
        };
        let inputs = call.values(0).into_iter().map(own).collect();
        let outputs = call.run_turn(call.required("body"), &Tensor::scalar(turn as i64), inputs);
        results.iter_mut().zip(outputs).for_each(|(result, output)| result.push(output.tensor().clone()));
    }
    results.into_iter().map(Value::Sequence).collect()
}

fn element(call: &Call) -> Option<Value> {
    call.optional_value(0).filter(|value| !matches!(value, Value::Nothing)).cloned()
}
