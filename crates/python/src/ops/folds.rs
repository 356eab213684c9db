//! Reductions, running folds, sorting and searching.

use einloom::{Over, Side, Tensor, keep};

use super::elementwise::{Operand, promoted};
use super::{indices, ops};
use crate::dtype::Number;
use crate::parameter::{Integers, Real, choices};

type Reduction = fn(&Tensor, Over) -> Tensor;

choices! {
    Side {
        "left" => Side::Left,
        "right" => Side::Right,
    }
}

ops! {
    [
        sum = Tensor::sum, prod = Tensor::prod, mean = Tensor::mean, all = Tensor::all, any = Tensor::any,
        count_nonzero = |x, over| indices(x.count_nonzero(over)),
    ] as f: Reduction (x: Tensor, axis: Over, keepdims: bool) => f(&x, over(axis, keepdims));
    [
        max = Tensor::max, min = Tensor::min, logsumexp = Tensor::logsumexp,
        argmax = |x, over| indices(x.argmax(over)), argmin = |x, over| indices(x.argmin(over)),
    ] as f: Reduction (x: Real, axis: Over, keepdims: bool) => f(&x.0, over(axis, keepdims));
    [var = Tensor::variance_corrected, std = Tensor::std_corrected]
    as f (x: Tensor, axis: Over, keepdims: bool, correction: f64) => f(&x, over(axis, keepdims), correction);
    vector_norm(x: Tensor, axis: Over, keepdims: bool, ord: f64) => {
        einloom::linalg::vector_norm(&x, ord, over(axis, keepdims))
    };

    [cumulative_sum = Tensor::cumsum, cumulative_prod = Tensor::cumprod] as f (x: Tensor, axis: isize) => f(&x, axis);
    [
        cumulative_max = Tensor::cummax, cumulative_min = Tensor::cummin, cumulative_logsumexp = Tensor::cumlogsumexp,
        softmax = Tensor::softmax, log_softmax = Tensor::log_softmax,
    ] as f (x: Real, axis: isize) => f(&x.0, axis);
    diff(x: Tensor, n: usize, axis: isize) => x.diff(n, axis);
    [segment_sum = Tensor::segment_sum, segment_max = Tensor::segment_max, segment_min = Tensor::segment_min]
    as f (x: Tensor, ids: Integers, count: usize) => f(&x, &ids.0, count);

    sort(x: Tensor, axis: isize, descending: bool) => if descending { x.sort_descending(axis) } else { x.sort(axis) };
    argsort(x: Tensor, axis: isize, descending: bool) => {
        indices(if descending { x.argsort_descending(axis) } else { x.argsort(axis) })
    };
    top_k(x: Tensor, k: usize, axis: isize) => {
        let (values, positions) = x.top_k(k, axis);
        (values, indices(positions))
    };
    searchsorted(x1: Operand, x2: Operand, side: Side) => {
        let [sorted, values] = promoted(&x1, &x2, Number::Bool, Number::default_dtype)?;
        indices(sorted.searchsorted(values, side))
    };
    isin(x1: Operand, x2: Operand) => {
        let [x, members] = promoted(&x1, &x2, Number::Bool, Number::default_dtype)?;
        x.isin(members)
    };
    nonzero(x: Tensor) => Vec::from_iter(x.nonzero()?.into_iter().map(indices));
    unique(x: Tensor) => {
        let unique = x.unique()?;
        (unique.values(), indices(unique.indices()), indices(unique.inverse()), indices(unique.counts()))
    };
}

fn over(axes: Over, keepdims: bool) -> Over {
    if keepdims { keep(axes) } else { axes }
}
