//! Reductions, running folds, sorting and searching.

use einloom::{DType, Over, Side, Tensor, keep};

use super::elementwise::{Operand, comparable};
use super::indexing::Mode;
use super::{indices, ops};
use crate::dtype::inexact;
use crate::parameter::{Integers, Real, choices};

type Reduction = fn(&Tensor, Over) -> Tensor;

choices! {
    Side {
        "left" => Side::Left,
        "right" => Side::Right,
    }
}

ops! {
    // Converting is part of these, since as an op of its own on a foreign array it would be stored.
    [sum = Tensor::sum, prod = Tensor::prod] as f: Reduction (x: Tensor, dtype: DType, axis: Over, keepdims: bool) => {
        f(&x.cast(dtype), over(axis, keepdims)).cast(dtype)
    };
    [cumulative_sum = Tensor::cumsum, cumulative_prod = Tensor::cumprod] as f (x: Tensor, dtype: DType, axis: isize) => {
        f(&x.cast(dtype), axis).cast(dtype)
    };
    segment_sum(x: Tensor, dtype: DType, ids: Integers, count: usize, mode: Mode) => {
        x.cast(dtype).segment_sum(&mode.of(&ids.0)?, count)
    };

    [
        mean = |x, over| measurable(x).mean(over), all = Tensor::all, any = Tensor::any,
        count_nonzero = |x, over| indices(x.count_nonzero(over)),
    ] as f: Reduction (x: Tensor, axis: Over, keepdims: bool) => f(&x, over(axis, keepdims));
    [
        max = Tensor::max, min = Tensor::min, logsumexp = |x, over| inexact(x).logsumexp(over),
        argmax = |x, over| indices(x.argmax(over)), argmin = |x, over| indices(x.argmin(over)),
    ] as f: Reduction (x: Real, axis: Over, keepdims: bool) => f(&x.0, over(axis, keepdims));
    [var = Tensor::variance_corrected, std = Tensor::std_corrected]
    as f (x: Tensor, axis: Over, keepdims: bool, correction: f64) => f(&measurable(&x), over(axis, keepdims), correction);
    vector_norm(x: Tensor, axis: Over, keepdims: bool, ord: f64) => {
        einloom::linalg::vector_norm(&inexact(&x), ord, over(axis, keepdims))
    };

    [cumulative_max = Tensor::cummax, cumulative_min = Tensor::cummin] as f (x: Real, axis: isize) => f(&x.0, axis);
    [cumulative_logsumexp = Tensor::cumlogsumexp, softmax = Tensor::softmax, log_softmax = Tensor::log_softmax]
    as f (x: Real, axis: isize) => f(&inexact(&x.0), axis);
    diff(x: Tensor, n: usize, axis: isize) => x.diff(n, axis);
    [segment_max = Tensor::segment_max, segment_min = Tensor::segment_min]
    as f (x: Tensor, ids: Integers, count: usize, mode: Mode) => f(&x, &mode.of(&ids.0)?, count);

    sort(x: Tensor, axis: isize, descending: bool) => if descending { x.sort_descending(axis) } else { x.sort(axis) };
    argsort(x: Tensor, axis: isize, descending: bool) => {
        indices(if descending { x.argsort_descending(axis) } else { x.argsort(axis) })
    };
    top_k(x: Tensor, k: usize, axis: isize) => {
        let (values, positions) = x.top_k(k, axis);
        (values, indices(positions))
    };
    searchsorted(x1: Operand, x2: Operand, side: Side) => {
        let [sorted, values] = comparable(&x1, &x2)?;
        indices(sorted.searchsorted(values, side))
    };
    isin(x1: Operand, x2: Operand) => {
        let [x, members] = comparable(&x1, &x2)?;
        x.isin(members)
    };
    nonzero(x: Tensor) => Vec::from_iter(x.nonzero()?.into_iter().map(indices));
    unique(x: Tensor) => {
        let unique = x.unique()?;
        (unique.values(), indices(unique.indices()), indices(unique.inverse()), indices(unique.counts()))
    };
}

/// `x`, in a dtype whose statistics are `float64` if it has integers that `float32` cannot hold.
fn measurable(x: &Tensor) -> Tensor {
    if matches!(x.dtype(), DType::I32 | DType::U32) { x.cast(DType::I64) } else { inexact(x) }
}

fn over(axes: Over, keepdims: bool) -> Over {
    if keepdims { keep(axes) } else { axes }
}
