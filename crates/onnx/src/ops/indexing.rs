//! Gathers and scatters.

use einloom::{DType, Index, IndexEntry, Tensor};

use super::{Op, along, axes_from, wide};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::one("Gather", |call| call.input(0).take(call.input(1), call.axis(0))),
    Op::one("GatherElements", |call| call.input(0).index(elementwise(call))),
    Op::one("GatherND", |call| call.input(0).index(by_tuples(call))),
    Op::one("Scatter", |call| scatter(call, call.input(0), elementwise(call))),
    Op::one("ScatterElements", |call| scatter(call, call.input(0), elementwise(call))),
    Op::one("ScatterND", scatter_by_tuples),
    Op::one("TensorScatter", write_cache),
];

/// Each position along `axis` of `indices`, shaped to broadcast against them.
fn counter(indices: &Tensor, axis: isize, rank: usize) -> IndexEntry {
    along(&Tensor::arange(indices.size(axis), DType::I32), axis, rank).into()
}

/// Each index stands for its own position, but along the node's axis.
fn elementwise(call: &Call) -> Index {
    let ([x, indices], axis) = (call.inputs(), call.axis(0));
    require!(indices.rank() == x.rank(), "indices of {} differ in rank from {}", indices.shape(), x.shape());
    let entry = |own| if own == axis { integers(indices).into() } else { counter(indices, own, x.rank()) };
    axes_from(0, x).into_iter().map(entry).collect()
}

/// The last axis of the indices holds a position along the first axes that follow the batch's.
fn by_tuples(call: &Call) -> Index {
    let (indices, batch) = (integers(call.input(1)), call.or::<usize>("batch_dims", 0));
    let shares_batch = batch < indices.rank() && call.input(0).shape().starts_with(&indices.shape()[..batch]);
    require!(shares_batch, "indices of {} do not share {batch} axes with the data", indices.shape());
    require!(indices.size(-1) <= call.input(0).rank(), "indices of {} name too many axes", indices.shape());
    let counters = (0..batch as isize).map(|axis| counter(indices, axis, indices.rank() - 1));
    counters.chain(indices.unstack(-1).into_iter().map(IndexEntry::from)).collect()
}

fn integers(indices: &Tensor) -> &Tensor {
    require!(indices.dtype().is_integer(), "the indices must be integers, not {}", indices.ty());
    indices
}

#[derive(Clone, Copy)]
enum Reduction {
    None,
    Add,
    Mul,
    Max,
    Min,
    Mean,
}

fn scatter_by_tuples(call: &Call) -> Tensor {
    match call.inputs().map(|input| (input, input.shape().split_last())) {
        // An empty tuple names the whole tensor, as the one position along a new axis does.
        [(x, _), (_, Some((0, tuples)))] => {
            scatter(call, &x.unsqueeze(0), Tensor::zeros(tuples, DType::I32).into()).squeeze(0)
        }
        [(x, _), _] => scatter(call, x, by_tuples(call)),
    }
}

fn scatter(call: &Call, x: &Tensor, index: Index) -> Tensor {
    use Reduction::*;
    let choices = [("none", None), ("add", Add), ("mul", Mul), ("max", Max), ("min", Min), ("mean", Mean)];
    let (part, updates) = (x.at(index.clone()), call.input(2));
    match call.choice("reduction", &choices) {
        None => part.set(updates),
        Add => part.add(updates),
        Mul => part.mul(updates),
        Max => part.max(updates),
        Min => part.min(updates),
        Mean => {
            let terms = if x.dtype().is_float() { wide(x) } else { x.cast(DType::I64) };
            let (sums, counts) = (terms.at(index.clone()).add(updates), terms.ones_like().at(index).add(1));
            if x.dtype().is_float() { sums / counts } else { sums.floor_div(counts) }.cast(x.dtype())
        }
    }
}

/// Writes a run of steps into each sequence of a cache.
fn write_cache(call: &Call) -> Tensor {
    let ([cache, steps], axis) = (call.inputs(), call.axis(-2));
    require!(axis > 0, "the first axis is the batch's");
    let firsts = call.optional(2).cloned().unwrap_or_else(|| Tensor::zeros([cache.size(0)], DType::I64));
    let mut places = along(&firsts, 0, 2) + Tensor::arange(steps.size(axis), DType::I64);
    if call.choice("mode", &[("linear", false), ("circular", true)]) {
        places = places.floor_mod(cache.size(axis).max(1) as i64);
    }
    let index = Index::from_iter([counter(cache, 0, 2), places.into()]);
    cache.moveaxis(axis, 1).at(index).set(steps.moveaxis(axis, 1)).moveaxis(1, axis)
}
