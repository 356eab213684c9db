//! The tangents of reductions, windowed reductions and cumulative folds.
//!
//! Sums and extremes have rules of their own. Any other fold is spelled out in simpler ops, and those are
//! differentiated, which needs no division and so holds at zeros and to any order.

use std::sync::Arc;

use einloom_core::{ArrayType, Axes, Scalar, Shape};

use super::Rule;
use super::forward::{affine, as_spelled_out};
use crate::expression::{Expr, Tangent, other_axes, plus};
use crate::{Binary, Builder, Comparison, Direction, Instruction, Op, Program, Region, WindowAxis};

/// The tangents of `y = op(x)`, where `op` folds with `combiner`.
pub(super) fn tangents<'e>(
    op: &Op,
    combiner: &Program,
    x: &[Expr<'e>],
    dx: &[Tangent<'e>],
    y: &[Expr<'e>],
) -> Rule<Vec<Tangent<'e>>> {
    let tangent = match (op, combiner.as_binary()) {
        _ if y[0].shape().contains(&0) => return Ok(vec![None; y.len()]),
        (_, Some(Binary::Add)) => affine(x[0], [dx[0], dx[1]], |array, initial| array.apply(op.clone(), &[initial])),
        (Op::Reduce { axes, .. }, Some(Binary::Max | Binary::Min)) => extreme(axes, x, dx, y[0]),
        (Op::ReduceWindow { window, .. }, Some(function @ (Binary::Max | Binary::Min)))
            if x[1].as_constant() == function.neutral(x[1].dtype())
                && window.iter().all(|axis| axis.base_dilation == 1) =>
        {
            let select = first_extreme(function, x[1].ty());
            dx[0].map(|dx| x[0].apply(Op::SelectAndGather { window: window.clone(), select }, &[dx]))
        }
        _ => return as_spelled_out(x, dx, |x| spell_out(op, combiner, x, &y[0].shape())),
    };
    Ok(vec![tangent])
}

/// The mean tangent of the elements that equal the extreme. They are counted in a dtype that cannot overflow.
fn extreme<'e>(axes: &[usize], x: &[Expr<'e>], dx: &[Tangent<'e>], y: Expr<'e>) -> Tangent<'e> {
    let wide = y.dtype().accumulator();
    let share = |tangent: Expr<'e>, wins: Expr<'e>, axes: &[usize]| {
        (wins.select(tangent.convert(wide), 0.0).sum(axes), wins.convert(wide).sum(axes))
    };
    let wins = x[0].is(Comparison::Eq, y.repeat_along(&x[0].shape(), axes));
    let (total, count) = dx[0].map(|dx| share(dx, wins, axes)).unzip();
    let spread = |scalar: Expr<'e>| scalar.spread(&y.shape(), &[]);
    let (initial, tie) = dx[1].map(|dx| share(spread(dx), spread(x[1]).is(Comparison::Eq, y), &[])).unzip();
    Some((plus(total, initial)? / plus(count, tie)?.binary(Binary::Max, 1.0)).convert(y.dtype()))
}

/// The selector that keeps the first of the greatest, or of the least.
fn first_extreme(function: Binary, scalar: ArrayType) -> Region {
    let keeps = if function == Binary::Max { Comparison::Ge } else { Comparison::Le };
    let mut builder = Builder::new();
    let operands = [builder.input(scalar.clone()), builder.input(scalar)];
    let keep = builder.apply(Op::Compare(keeps), &operands).expect("floats can be compared");
    Arc::new(builder.finish(&[keep]))
}

/// The fold's results, of shape `shape`, from slices and elementwise ops. A combiner that may not be associative is
/// applied step by step, in a scan.
fn spell_out<'e>(op: &Op, combiner: &Program, operands: &[Expr<'e>], shape: &Shape) -> Vec<Expr<'e>> {
    let (emitter, (arrays, initial)) = (operands[0].emitter, operands.split_at(operands.len() / 2));
    let neutral = |function: Binary| Some((function, function.neutral(arrays[0].dtype())?));
    let start = |shape: &Shape| Vec::from_iter(initial.iter().map(|value| value.spread(shape, &[])));
    match (op, combiner.as_binary().and_then(neutral)) {
        (Op::Reduce { axes, .. }, Some((function, neutral))) => {
            vec![
                start(shape)[0]
                    .binary(function, halving(function, neutral, stacked(arrays[0], axes, shape)).reshape(shape)),
            ]
        }
        (Op::Reduce { axes, .. }, None) => {
            let stacks = Vec::from_iter(arrays.iter().map(|&array| stacked(array, axes, shape)));
            emitter.scan(
                stacks[0].shape()[0],
                Direction::Forward,
                [&[], &start(shape), &stacks],
                |_, [_, state, next]| combine(combiner, &[state, next].concat()),
            )
        }
        (&Op::Cumulative { axis, direction, .. }, Some((function, neutral))) => {
            vec![start(shape)[0].binary(function, doubling(function, neutral, arrays[0], axis, direction))]
        }
        (&Op::Cumulative { axis, direction, .. }, None) => {
            let stacks = Vec::from_iter(arrays.iter().map(|array| array.move_axis(axis, 0)));
            let state = start(&stacks[0].shape()[1..].into());
            let results = emitter.scan(shape[axis], direction, [&[], &state, &stacks], |_, [_, state, next]| {
                combine(combiner, &[state, next].concat()).repeat(2)
            });
            results[arrays.len()..].iter().map(|partial| partial.move_axis(0, axis)).collect()
        }
        (Op::ReduceWindow { window, .. }, _) if window.iter().any(|axis| axis.size == 0) => start(shape),
        (Op::ReduceWindow { window, .. }, _) => {
            let sizes: Shape = window.iter().map(|axis| axis.size).collect();
            let offsets =
                |axis: usize| (emitter.indices(&sizes, axis) * window[axis].dilation as f64).reshape([sizes.numel()]);
            let cells = Vec::from_iter((0..window.len()).map(offsets));
            let padded = Vec::from_iter(arrays.iter().zip(initial).map(|(x, &fill)| x.apply(padding(window), &[fill])));
            emitter.scan(
                sizes.numel(),
                Direction::Forward,
                [&padded, &start(shape), &cells],
                |_, [padded, state, cell]| {
                    let next = padded.iter().map(|&array| cell_of_each(array, window, cell, shape));
                    combine(combiner, &Vec::from_iter(state.iter().copied().chain(next)))
                },
            )
        }
        _ => unreachable!("{} is not a fold", op.name()),
    }
}

/// Applies a combiner to whole arrays of one shape.
pub(super) fn combine<'e>(combiner: &Program, arguments: &[Expr<'e>]) -> Vec<Expr<'e>> {
    let (emitter, shape) = (arguments[0].emitter, arguments[0].shape());
    let mut values = vec![arguments[0]; combiner.value_count()];
    combiner.inputs().iter().zip(arguments).for_each(|(input, &argument)| values[input.index()] = argument);
    for Instruction { op, operands, results } in combiner.instructions() {
        let result = emitter.apply(op.clone(), &Vec::from_iter(operands.iter().map(|value| values[value.index()])));
        values[results[0].index()] = if operands.is_empty() { result.spread(&shape, &[]) } else { result };
    }
    combiner.outputs().iter().map(|value| values[value.index()]).collect()
}

/// The array with `axes` made into one first axis, before the `kept` extents.
fn stacked<'e>(array: Expr<'e>, axes: &[usize], kept: &Shape) -> Expr<'e> {
    let shape = array.shape();
    let rest = other_axes(&shape, axes);
    let folded = other_axes(&shape, &rest);
    let count = folded.iter().map(|&axis| shape[axis]).product();
    array.permute(folded.into_iter().chain(rest)).reshape([&[count], &kept[..]].concat())
}

/// Folds the first axis down to one element, by combining its halves.
fn halving(function: Binary, neutral: Scalar, mut stack: Expr<'_>) -> Expr<'_> {
    while let count = stack.shape()[0]
        && count != 1
    {
        let half = count.div_ceil(2).max(1);
        let even = stack.pad(0, 0, (2 * half - count) as isize, stack.emitter.scalar(neutral));
        stack = even.slice(0, 0, half).binary(function, even.slice(0, half, 2 * half));
    }
    stack
}

/// Every partial fold along `axis`, by combining elements 1, 2, 4, … apart.
fn doubling(function: Binary, neutral: Scalar, array: Expr<'_>, axis: usize, direction: Direction) -> Expr<'_> {
    let sign = if direction == Direction::Forward { 1 } else { -1 };
    let levels = array.shape()[axis].next_power_of_two().ilog2();
    (0..levels).map(|level| sign << level).fold(array, |partial, shift: isize| {
        partial.pad(axis, shift, -shift, array.emitter.scalar(neutral)).binary(function, partial)
    })
}

fn padding(window: &[WindowAxis]) -> Op {
    let (low, high) = window.iter().map(|axis| (axis.low, axis.high)).unzip();
    Op::Pad { low, high, interior: window.iter().map(|axis| axis.base_dilation - 1).collect() }
}

/// From each of the `windows` of a padded operand, the element at the offsets `cell`.
fn cell_of_each<'e>(padded: Expr<'e>, window: &[WindowAxis], cell: &[Expr<'e>], windows: &Shape) -> Expr<'e> {
    let (rank, stride) = (window.len(), Axes::from_iter(window.iter().map(|axis| axis.stride)));
    let limit: Axes = (0..rank).map(|axis| (windows[axis] - 1) * stride[axis] + 1).collect();
    let span = padded.apply(Op::Gather { axes: (0..rank).collect(), sizes: limit[..].into() }, cell);
    span.apply(Op::Slice { start: Axes::from_elem(0, rank), limit, stride }, &[])
}
