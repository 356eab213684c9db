//! Ops whose results' shapes depend on their inputs' elements.

use einloom::{DType, Tensor};

use super::{Nature, Op};
use crate::evaluate::Call;
use crate::fault::{Outcome, require};

pub(super) const OPS: &[Op] = &[
    Op::one("NonZero", non_zero).that(Nature::Sifts),
    Op::one("Compress", compress).that(Nature::Sifts),
    Op::many("Unique", unique).that(Nature::Sifts),
];

fn non_zero(call: &Call) -> Tensor {
    let x = call.input(0);
    joined(&(if x.rank() == 0 { x.flatten(0) } else { x.clone() }).nonzero().or_raise()).narrow(0, 0, x.rank())
}

/// Vectors of indices as the rows of one matrix of `i64`. The host joins them, since `stack` would compile for each count.
pub(super) fn joined(vectors: &[Tensor]) -> Tensor {
    let widened = |vector: &Tensor| match vector.to_vec::<i32>() {
        Ok(indices) => indices.into_iter().map(i64::from).collect(),
        Err(_) => vector.to_vec().or_raise(),
    };
    Tensor::from_vec([vectors.len(), vectors[0].numel()], vectors.iter().flat_map(widened).collect::<Vec<i64>>())
}

/// The input and its axis, or without one, the flattened input.
fn sliced(call: &Call) -> (Tensor, isize) {
    match call.get::<isize>("axis") {
        Some(_) => (call.input(0).clone(), call.axis(0)),
        None => (call.input(0).flatten(0), 0),
    }
}

fn compress(call: &Call) -> Tensor {
    let ((x, axis), flags) = (sliced(call), call.input(1));
    require!(flags.rank() == 1, "the condition must be a vector, not {}", flags.shape());
    x.take(&flags.nonzero().or_raise()[0], axis)
}

fn unique(call: &Call) -> Vec<Tensor> {
    let (x, axis) = sliced(call);
    let found = ranks(&x.moveaxis(axis, 0)).unique().or_raise();
    let (mut firsts, mut inverse, mut counts) = (found.indices(), found.inverse(), found.counts());
    if !call.or("sorted", true) {
        let order = firsts.argsort(0);
        (firsts, inverse, counts) =
            (firsts.take(&order, 0), order.argsort(0).take(&inverse, 0), counts.take(&order, 0));
    }
    vec![x.take(&firsts, axis), firsts.cast(DType::I64), inverse.cast(DType::I64), counts.cast(DType::I64)]
}

/// A number for each slice along the first axis, which compare as the slices do, element by element.
fn ranks(x: &Tensor) -> Tensor {
    let (count, width) = (x.size(0), x.shape()[1..].iter().product());
    let mut columns = x.reshape([count, width]);
    // Each round ranks all cells together, and joins neighbouring columns.
    while columns.size(1) > 1 {
        let ranks = columns.unique().or_raise().inverse().cast(DType::I64).pad(&[(0, columns.size(1) % 2)], 0);
        columns = ranks.step_by(1, 2) * ranks.numel() as i64 + ranks.slice(1, 1..).step_by(1, 2);
    }
    if width == 0 { Tensor::zeros([count], DType::I32) } else { columns.squeeze(1) }
}
