//! The tangents of reductions, windowed reductions and cumulative folds.
//!
//! Sums and extremes have rules of their own. Any other fold is spelled out in simpler ops, and those are
//! differentiated, which needs no division and so holds at zeros and to any order.

use std::sync::Arc;

use einloom_core::{ArrayType, Axes, Scalar, Shape};

use super::Rule;
use super::expression::{Emitter, Expr, Tangent, other_axes, plus};
use super::forward::{affine, push_forward};
use crate::{Binary, Builder, Comparison, Direction, Instruction, Op, Program, Region, WindowAxis};

/// A combiner that may not be associative is applied step by step, and each step lengthens the program.
const MAX_STEPS: usize = 4096;
const TOO_LONG: &str = "a fold with a combiner of its own may take at most 4096 steps";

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
        _ => {
            let emitter = Emitter::default();
            let inputs: Vec<Expr> = x.iter().map(|value| emitter.input(&value.ty())).collect();
            let spelled = emitter.finish(&spell_out(op, combiner, &inputs, &y[0].shape())?);
            let duals = push_forward(y[0].emitter, &spelled, x, dx, &vec![true; y.len()]);
            return duals.map(|(_, dy)| dy).map_err(|_| "its combiner holds an op without a derivative rule");
        }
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

/// The fold's results, of shape `shape`, from slices and elementwise ops alone.
fn spell_out<'e>(op: &Op, combiner: &Program, operands: &[Expr<'e>], shape: &Shape) -> Rule<Vec<Expr<'e>>> {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    let neutral = |function: Binary| Some((function, function.neutral(arrays[0].dtype())?));
    let associative = combiner.as_binary().and_then(neutral);
    let start = |shape: &Shape| Vec::from_iter(initial.iter().map(|value| value.spread(shape, &[])));
    let step = |state: Vec<Expr<'e>>, next: &dyn Fn(usize) -> Expr<'e>| {
        combine(combiner, &Vec::from_iter(state.into_iter().chain((0..arrays.len()).map(next))))
    };
    let steps = |count: usize| if count <= MAX_STEPS { Ok(0..count) } else { Err(TOO_LONG) };
    Ok(match (op, associative) {
        (Op::Reduce { axes, .. }, Some((function, neutral))) => {
            step(start(shape), &|_| halving(function, neutral, stacked(arrays[0], axes, shape)).reshape(shape))
        }
        (Op::Reduce { axes, .. }, None) => {
            let stacks = Vec::from_iter(arrays.iter().map(|&array| stacked(array, axes, shape)));
            let take = |index, array: usize| stacks[array].slice(0, index, index + 1).reshape(shape);
            steps(stacks[0].shape()[0])?.fold(start(shape), |state, index| step(state, &|array| take(index, array)))
        }
        (&Op::Cumulative { axis, direction, .. }, Some((function, neutral))) => {
            step(start(shape), &|_| doubling(function, neutral, arrays[0], axis, direction))
        }
        (&Op::Cumulative { axis, direction, .. }, None) => {
            let mut state = start(&arrays[0].slice(axis, 0, 1).shape());
            let mut partial = vec![vec![state[0]; shape[axis]]; arrays.len()];
            for count in steps(shape[axis])? {
                let index = if direction == Direction::Forward { count } else { shape[axis] - 1 - count };
                state = step(state, &|array| arrays[array].slice(axis, index, index + 1));
                partial.iter_mut().zip(&state).for_each(|(parts, &part)| parts[index] = part);
            }
            partial.iter().map(|parts| parts[0].apply(Op::Concatenate(axis), &parts[1..])).collect()
        }
        (Op::ReduceWindow { window, .. }, _) => {
            let sizes: Shape = window.iter().map(|axis| axis.size).collect();
            steps(sizes.checked_numel().unwrap_or(usize::MAX))?;
            let padded = Vec::from_iter(arrays.iter().zip(initial).map(|(x, &fill)| x.apply(padding(window), &[fill])));
            let take = |cell: &[usize], array: usize| padded[array].apply(cell_of_each(window, cell, shape), &[]);
            sizes.indices().fold(start(shape), |state, cell| step(state, &|array| take(&cell, array)))
        }
        _ => unreachable!("{} is not a fold", op.name()),
    })
}

/// Applies a combiner to whole arrays of one shape.
fn combine<'e>(combiner: &Program, arguments: &[Expr<'e>]) -> Vec<Expr<'e>> {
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

/// The slice of a padded operand that holds the same `cell` of each of the windows.
fn cell_of_each(window: &[WindowAxis], cell: &[usize], windows: &Shape) -> Op {
    let start: Axes = window.iter().zip(cell).map(|(axis, cell)| cell * axis.dilation).collect();
    let stride: Axes = window.iter().map(|axis| axis.stride).collect();
    let limit = (0..start.len()).map(|axis| start[axis] + (windows[axis] - 1) * stride[axis] + 1).collect();
    Op::Slice { start, limit, stride }
}
