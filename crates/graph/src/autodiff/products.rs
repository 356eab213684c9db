//! The transposes of contractions and convolutions, which are contractions and convolutions again.

use einloom_core::{Axes, Shape};

use crate::expression::Expr;
use crate::{Convolution, Dot, Op, Part, WindowAxis};

/// A name for each axis of a product's left operand, right operand and result. Axes that pair up share one.
fn labels(dot: &Dot, left_rank: usize, right_rank: usize) -> [Axes; 3] {
    let partner = |axis: usize| dot.pairs().find(|pair| pair.1 == axis).map_or(left_rank + axis, |pair| pair.0);
    let batch = dot.batch.iter().map(|pair| pair.0);
    let result = batch.chain(dot.left_free(left_rank)).chain(dot.right_free(right_rank).into_iter().map(partner));
    [(0..left_rank).collect(), (0..right_rank).map(partner).collect(), result.collect()]
}

/// The cotangent of the factor at `position` of a product whose factors have these `ranks`.
pub(super) fn factor_cotangent<'e>(
    dot: &Dot,
    ranks: [usize; 2],
    position: usize,
    other: Expr<'e>,
    cotangent: Expr<'e>,
) -> Expr<'e> {
    let labels = labels(dot, ranks[0], ranks[1]);
    let wanted = &labels[position];
    let mut factors = [(cotangent, &labels[2], None), (other, &labels[1 - position], Some(1 - position))];
    // Whichever gives the first free axis goes first, which most often saves the transpose.
    let first_free = wanted.iter().find(|label| factors[0].1.contains(label) != factors[1].1.contains(label));
    if first_free.is_some_and(|label| factors[1].1.contains(label)) {
        factors.reverse();
    }
    let [(x, x_labels, x_was), (y, y_labels, y_was)] = factors;
    let sparse = dot.sparse.map(|part| match part.operand() {
        was if was == x_was => Part::Left,
        was if was == y_was => Part::Right,
        _ => Part::Result,
    });

    let axis_of = |labels: &[usize], label: &usize| labels.iter().position(|other| other == label);
    let pairs = x_labels.iter().enumerate().filter_map(|(axis, label)| Some((axis, axis_of(y_labels, label)?)));
    let (batch, contracted) = pairs.partition(|pair| wanted.contains(&x_labels[pair.0]));
    let dot = Dot { batch, contracted, sparse, precision: dot.precision };
    let from_x = dot.batch.iter().map(|pair| pair.0).chain(dot.left_free(x_labels.len())).map(|axis| x_labels[axis]);
    let given: Axes = from_x.chain(dot.right_free(y_labels.len()).into_iter().map(|axis| y_labels[axis])).collect();
    x.apply(Op::Dot(dot), &[y]).permute(wanted.iter().filter_map(|label| axis_of(&given, label)))
}

/// The window that slides over the `positions` of `window`, and collects for each of the operand's `extents` elements
/// the positions that read it. Its cells come in reverse order.
pub(super) fn transposed(window: &[WindowAxis], extents: &[usize], positions: &[usize]) -> Vec<WindowAxis> {
    let swap = |(index, axis): (usize, &WindowAxis)| {
        let low = span(axis.size, axis.dilation) - 1 - axis.low;
        let swapped = WindowAxis { stride: axis.base_dilation, base_dilation: axis.stride, low, ..*axis };
        fit(swapped, positions[index], extents[index])
    };
    window.iter().enumerate().map(swap).collect()
}

/// The cotangent of a convolution's input, which has this `shape`.
pub(super) fn input_cotangent<'e>(how: &Convolution, shape: &Shape, filter: Expr<'e>, cotangent: Expr<'e>) -> Expr<'e> {
    let spatial = 2..shape.rank();
    let flipped = swap_within_groups(filter, how.groups).apply(Op::Reverse(spatial.collect()), &[]);
    let window = transposed(&how.window, &shape[2..], &cotangent.shape()[2..]);
    cotangent.apply(Op::Convolution(Convolution { window, ..*how }), &[flipped])
}

/// The cotangent of a convolution's filter: the output's cotangent slides over the input, and the batch is summed.
pub(super) fn filter_cotangent<'e>(how: &Convolution, x: Expr<'e>, cotangent: Expr<'e>) -> Expr<'e> {
    let (shape, positions) = (x.shape(), cotangent.shape());
    let slide = |(index, axis): (usize, &WindowAxis)| {
        let swapped = WindowAxis { size: positions[2 + index], stride: axis.dilation, dilation: axis.stride, ..*axis };
        fit(swapped, shape[2 + index], axis.size)
    };
    let (window, groups) = (how.window.iter().enumerate().map(slide).collect(), how.groups);
    let by_feature =
        if groups == 1 { swap_first_axes(x) } else { swap_first_axes(swap_within_groups(swap_first_axes(x), groups)) };
    swap_first_axes(by_feature.apply(Op::Convolution(Convolution { window, ..*how }), &[swap_first_axes(cotangent)]))
}

/// Turns `(groups * a, b, ...)` into `(groups * b, a, ...)`.
fn swap_within_groups(array: Expr<'_>, groups: usize) -> Expr<'_> {
    if groups == 1 {
        return swap_first_axes(array);
    }
    let shape = array.shape();
    let (a, b, rest) = (shape[0] / groups, shape[1], &shape[2..]);
    let swapped =
        array.reshape([&[groups, a, b], rest].concat()).permute([0, 2, 1].into_iter().chain(3..=shape.rank()));
    swapped.reshape([&[groups * b, a], rest].concat())
}

fn swap_first_axes(array: Expr<'_>) -> Expr<'_> {
    array.permute([1, 0].into_iter().chain(2..array.shape().rank()))
}

/// The window with just the high padding that gives it `positions` positions along `extent`.
fn fit(axis: WindowAxis, extent: usize, positions: usize) -> WindowAxis {
    let padded = span(positions, axis.stride) + span(axis.size, axis.dilation) - 1;
    WindowAxis { high: padded - axis.low - span(extent, axis.base_dilation), ..axis }
}

/// The cells from the first to the last of `count` that lie `step` apart.
fn span(count: usize, step: usize) -> isize {
    ((count - 1) * step + 1) as isize
}
