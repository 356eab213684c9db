//! Spells out select-and-gather and select-and-scatter in primitives that take several operands at once.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use smallvec::smallvec;

use crate::{Binary, Builder, Comparison, Op, Program, Region, WindowAxis};

/// A program that does what a selection does to operands of these types. With a combiner, it scatters.
///
/// The operand's places are counted from one, and place zero stands for a window of nothing but padding.
pub(super) fn expand(
    window: &[WindowAxis],
    select: &Program,
    combiner: Option<&Region>,
    types: &[&ArrayType],
) -> Program {
    let mut builder = Builder::new();
    let inputs = builder.inputs(types.iter().copied());
    let (shape, len) = (&types[0].shape, types[0].shape.numel());
    let from_one = Op::Slice { start: smallvec![1], limit: smallvec![len + 1], stride: smallvec![1] };
    let unflatten = |builder: &mut Builder, flat| {
        let elements = builder.emit(from_one.clone(), &[flat]);
        builder.emit(Op::Reshape(shape.clone()), &[elements])
    };

    let count = builder.emit(Op::Iota { ty: ArrayType::new(DType::I64, [len + 1]), axis: 0 }, &[]);
    let places = unflatten(&mut builder, count);
    let [unread, nowhere] = [types[0].dtype, DType::I64].map(|dtype| builder.constant(Scalar::zero(dtype)));
    let pick = Op::ReduceWindow { window: window.to_vec(), combiner: Arc::new(picker(select, types[0].dtype)) };
    let picks = builder.emit_many(pick, &[inputs[0], places, unread, nowhere])[1];
    let windows = builder.ty(picks).shape.clone();

    let result = if let Some(combiner) = combiner {
        let target = builder.emit(Op::Broadcast { shape: [len + 1].into(), axes: Axes::new() }, &[inputs[2]]);
        let [starts, updates] = [(picks, 1), (inputs[1], 2)]
            .map(|(value, rank)| builder.emit(Op::Reshape(Shape::from(&[windows.numel(), 1][..rank])), &[value]));
        let flat =
            builder.emit(Op::Scatter { axes: smallvec![0], combiner: combiner.clone() }, &[target, starts, updates]);
        unflatten(&mut builder, flat)
    } else {
        let zero = builder.constant(Array::zeros(types[1].with_shape([1])));
        let values = builder.emit(Op::Reshape([len].into()), &[inputs[1]]);
        let table = builder.emit(Op::Concatenate(0), &[zero, values]);
        let picked = builder.emit(Op::Gather { axes: smallvec![0], sizes: [1].into() }, &[table, picks]);
        builder.emit(Op::Reshape(windows), &[picked])
    };
    builder.finish(&[result])
}

/// The combiner of `(element, place)` that keeps what `select` picks, and never padding.
fn picker(select: &Program, dtype: DType) -> Program {
    let mut builder = Builder::new();
    let [old, old_place, new, new_place] =
        [dtype, DType::I64, dtype, DType::I64].map(|dtype| builder.input(ArrayType::scalar(dtype)));
    let nowhere = builder.constant(Scalar::zero(DType::I64));
    let preferred = builder.inline(select, &[old, new]).expect("the selector takes two elements")[0];
    let old_is_real = builder.emit(Op::Compare(Comparison::Ne), &[old_place, nowhere]);
    let new_is_padding = builder.emit(Op::Compare(Comparison::Eq), &[new_place, nowhere]);
    let wins = builder.emit(Op::Binary(Binary::And), &[old_is_real, preferred]);
    let keep = builder.emit(Op::Binary(Binary::Or), &[wins, new_is_padding]);
    let outputs = [[keep, old, new], [keep, old_place, new_place]].map(|operands| builder.emit(Op::Select, &operands));
    builder.finish(&outputs)
}
