//! Folds along axes, and running folds.

use einloom::{DType, Over, Tensor, iinfo, keep};

use super::{Op, axes_from, widely};
use crate::evaluate::Call;

pub(super) const OPS: &[Op] = &[
    Op::one("ReduceSum", |call| reduce(call, |x, axes| x.sum(axes))).reading(&[1]),
    Op::one("ReduceProd", |call| reduce(call, |x, axes| x.prod(axes))).reading(&[1]),
    Op::one("ReduceMean", |call| reduce(call, mean)).reading(&[1]),
    Op::one("ReduceMax", |call| reduce(call, |x, axes| extreme(x, axes, true))).reading(&[1]),
    Op::one("ReduceMin", |call| reduce(call, |x, axes| extreme(x, axes, false))).reading(&[1]),
    Op::one("ReduceL1", |call| reduce(call, |x, axes| x.abs().sum(axes))).reading(&[1]),
    Op::one("ReduceL2", |call| reduce(call, |x, axes| x.norm(axes))).reading(&[1]),
    Op::one("ReduceSumSquare", |call| reduce(call, |x, axes| x.square().sum(axes))).reading(&[1]),
    Op::one("ReduceLogSum", |call| reduce(call, |x, axes| x.sum(axes).log())).reading(&[1]),
    Op::one("ReduceLogSumExp", |call| reduce(call, |x, axes| x.logsumexp(axes))).reading(&[1]),
    Op::one("ArgMax", |call| position(call, |x, axis| x.argmax(axis))),
    Op::one("ArgMin", |call| position(call, |x, axis| x.argmin(axis))),
    Op::one("CumSum", |call| running(call, Tensor::cumsum, 0)).reading(&[1]),
    Op::one("CumProd", |call| running(call, Tensor::cumprod, 1)).reading(&[1]),
    Op::one("LogCumSumExp", |call| call.input(0).cumlogsumexp(call.axis(0))),
    Op::many("TopK", top_k).reading(&[1]),
];

fn over(call: &Call, axes: &[isize]) -> Over {
    if call.or("keepdims", true) { keep(axes) } else { axes.into() }
}

fn reduce(call: &Call, fold: fn(&Tensor, Over) -> Tensor) -> Tensor {
    let (x, mut axes) = (call.input(0), call.setting::<Vec<isize>>("axes", 1).unwrap_or_default());
    if axes.is_empty() && !call.or("noop_with_empty_axes", false) {
        axes = axes_from(0, x);
    }
    widely(x, |x| fold(x, over(call, &axes)))
}

/// The mean of integers truncates.
fn mean(x: &Tensor, axes: Over) -> Tensor {
    if x.dtype().is_integer() { x.cast(DType::F64).mean(axes) } else { x.mean(axes) }
}

/// Over no elements, the greatest is the least number that there is.
fn extreme(x: &Tensor, axes: Over, is_greatest: bool) -> Tensor {
    match (x.numel(), iinfo(x.dtype())) {
        (1.., _) if is_greatest => x.max(axes),
        (1.., _) => x.min(axes),
        _ if x.dtype() == DType::Bool => x.any(axes).full_like(!is_greatest),
        (_, Some(limits)) if is_greatest => x.sum(axes).full_like(limits.min as i64),
        (_, Some(limits)) => x.sum(axes).full_like(limits.max as u64),
        (_, None) => x.sum(axes).full_like(if is_greatest { f64::NEG_INFINITY } else { f64::INFINITY }),
    }
}

fn position(call: &Call, first: fn(&Tensor, Over) -> Tensor) -> Tensor {
    let (x, axis) = (call.input(0), call.axis(0));
    match call.or("select_last_index", false) {
        true => x.size(axis) as i64 - 1 - first(&x.flip(axis), over(call, &[axis])).cast(DType::I64),
        false => first(x, over(call, &[axis])).cast(DType::I64),
    }
}

fn running(call: &Call, fold: fn(&Tensor, isize) -> Tensor, neutral: i32) -> Tensor {
    let axis: isize = call.read(1);
    let in_order = |x: &Tensor| if call.or("reverse", false) { x.flip(axis) } else { x.clone() };
    let (mut x, extent) = (in_order(call.input(0)), call.input(0).size(axis));
    if call.or("exclusive", false) && extent > 0 {
        x = Tensor::concatenate([&x.narrow(axis, 0, 1).full_like(neutral), &x.narrow(axis, 0, extent - 1)], axis);
    }
    in_order(&widely(&x, |x| fold(x, axis)))
}

fn top_k(call: &Call) -> Vec<Tensor> {
    let (x, axis, count) = (call.input(0), call.axis(-1), call.get("k").unwrap_or_else(|| call.read(1)));
    let order = if call.or("largest", true) { x.argsort_descending(axis) } else { x.argsort(axis) };
    let indices = order.narrow(axis, 0, count);
    vec![x.take_along_axis(&indices.clamped(), axis), indices.cast(DType::I64)]
}
