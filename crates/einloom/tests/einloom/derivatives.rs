//! Seeded random programs, whose first and second derivatives must match finite differences.

use std::sync::Arc;

use einloom::ArrayType;
use einloom::prelude::*;
use einloom::primitive::{Binary, Comparison, Convolution, Direction, Dot, Op, Program, Unary, WindowAxis};
use einloom_graph::Builder;

use crate::finite_differences::{Dice, Draw, apply, check_derivatives};

fn random_shape(dice: &mut Dice, rank: usize) -> Vec<usize> {
    (0..rank).map(|_| if dice.below(25) == 0 { 0 } else { 1 + dice.below(4) }).collect()
}

fn random_window(dice: &mut Dice, rank: usize, most_base_dilation: usize) -> Vec<WindowAxis> {
    let axis = |_| WindowAxis {
        size: 1 + dice.below(2),
        stride: 1 + dice.below(3),
        low: dice.pick(&[-1, 0, 0, 1, 2]),
        high: dice.pick(&[-1, 0, 1, 1, 2]),
        dilation: 1 + dice.below(2),
        base_dilation: 1 + dice.below(most_base_dilation),
    };
    (0..rank).map(axis).collect()
}

/// Starts along two of three axes, some of them out of range.
fn random_starts(dice: &mut Dice, shape: &[usize]) -> (Vec<usize>, Vec<usize>, Vec<Tensor>) {
    let sizes = shape.iter().map(|&extent| extent.min(1 + dice.below(2))).collect();
    let axes = dice.permutation(3)[..2].to_vec();
    (axes, sizes, (0..2).map(|_| Tensor::from([(); 4].map(|()| dice.pick(&[-1, 0, 0, 1, 1, 2, 5])))).collect())
}

fn combiner(function: Binary) -> Arc<Program> {
    Program::combiner(function, DType::F64)
}

fn selector() -> Arc<Program> {
    let mut builder = Builder::new();
    let operands = [(); 2].map(|()| builder.input(ArrayType::scalar(DType::F64)));
    let keeps = builder.apply(Op::Compare(Comparison::Ge), &operands).unwrap();
    Arc::new(builder.finish(&[keeps]))
}

/// A random use of the primitive numbered `kind`, or `None` past the last.
fn structured(kind: usize, dice: &mut Dice) -> Option<(Op, Vec<Tensor>)> {
    let shape = random_shape(dice, 3);
    let (x, scalar, axis) = (dice.tensor(&shape), dice.tensor(&[]), dice.below(3));
    let some_axes = dice.permutation(3)[..=dice.below(3)].into();
    let fold = combiner(dice.pick(&[Binary::Add, Binary::Mul, Binary::Max, Binary::Min, Binary::Sub]));
    Some(match kind {
        0 => {
            let (axes, mut wide) = (dice.permutation(4)[..3].to_vec(), vec![2; 4]);
            axes.iter()
                .zip(&shape)
                .filter(|(_, extent)| **extent != 1)
                .for_each(|(&axis, &extent)| wide[axis] = extent);
            (Op::Broadcast { shape: wide.into(), axes: axes.into() }, vec![x])
        }
        1 => (dice.pick(&[Op::Reverse(some_axes), Op::Reshape([shape[2], shape[0] * shape[1]].into())]), vec![x]),
        2 => (Op::Transpose(dice.permutation(3)), vec![x]),
        3 => {
            let start = shape.iter().map(|&extent| dice.below(extent)).collect();
            (Op::Slice { start, limit: shape.into(), stride: (0..3).map(|_| 1 + dice.below(2)).collect() }, vec![x])
        }
        4 => {
            let low = shape.iter().map(|&extent| dice.pick(&[-(extent.min(1) as isize), 0, 2])).collect();
            let (high, interior) = (0..3).map(|_| (dice.below(2) as isize, dice.below(2))).unzip();
            (Op::Pad { low, high, interior }, vec![x, scalar])
        }
        5 => (Op::Concatenate(axis), vec![x.narrow(axis as isize, 0, shape[axis] / 2), dice.tensor(&shape), x]),
        6 => {
            let (axes, sizes, starts) = random_starts(dice, &shape);
            (Op::Gather { axes: axes.into(), sizes: sizes.into() }, [vec![x], starts].concat())
        }
        7 => {
            let (axes, sizes, starts) = random_starts(dice, &shape);
            let combiner = dice.pick(&[combiner(Binary::Add), combiner(Binary::Max), Program::replacement(DType::F64)]);
            let updates = dice.tensor(&[&[4], &sizes[..]].concat());
            (Op::Scatter { axes: axes.into(), combiner }, [vec![x], starts, vec![updates]].concat())
        }
        8 => (Op::Reduce { axes: some_axes, combiner: fold }, vec![x, scalar]),
        9 => (Op::ReduceWindow { window: random_window(dice, 3, 2), combiner: fold }, vec![x, scalar]),
        10 => {
            let direction = dice.pick(&[Direction::Forward, Direction::Backward]);
            (Op::Cumulative { axis, direction, combiner: fold }, vec![x, scalar])
        }
        11 => (
            Op::SelectAndGather { window: random_window(dice, 3, 1), select: selector() },
            vec![x, dice.tensor(&shape)],
        ),
        12 => {
            let window = random_window(dice, 3, 1);
            let windows = Vec::from_iter(window.iter().zip(&shape).map(|(axis, &n)| axis.positions(n).unwrap()));
            let op = Op::SelectAndScatter { window, select: selector(), combiner: combiner(Binary::Add) };
            (op, vec![x, dice.tensor(&windows), scalar])
        }
        13 => {
            let (mut other, paired) = (random_shape(dice, 4), dice.below(4));
            let pairs = Vec::from_iter(dice.permutation(3).into_iter().zip(dice.permutation(4)).take(paired));
            pairs.iter().for_each(|&(left, right)| other[right] = shape[left]);
            let (batch, contracted) = pairs.split_at(dice.below(paired + 1));
            (
                Op::Dot(Dot { batch: batch.into(), contracted: contracted.into(), ..Dot::default() }),
                vec![x, dice.tensor(&other)],
            )
        }
        14 => {
            let (window, groups) = (random_window(dice, 2, 2), 1 + dice.below(3));
            let filter = dice.tensor(&[groups * (1 + axis), shape[1], window[0].size, window[1].size]);
            (
                Op::Convolution(Convolution::new(window, groups)),
                vec![dice.tensor(&[shape[0], groups * shape[1], shape[2], 4]), filter],
            )
        }
        _ => return None,
    })
}

/// The table of ops covers the other elementwise functions.
#[test]
fn functions_that_only_importers_use_match_finite_differences() {
    let dice = &mut Dice(1);
    for op in [Op::Unary(Unary::RoundAway), Op::Binary(Binary::Zeta), Op::Binary(Binary::Polygamma)] {
        let order = matches!(op, Op::Binary(_)).then(|| Tensor::full([5], 2.0));
        let x = dice.tensor(&[5]) + 1;
        check_derivatives(op.name(), dice, vec![x], |x| apply(&op, &[order.as_slice(), x].concat()));
    }
}

#[test]
fn structured_primitives_match_finite_differences() {
    for seed in 0..SEEDS {
        let dice = &mut Dice(seed);
        for kind in 0.. {
            let Some((op, operands)) = structured(kind, dice) else { break };
            check_derivatives(&format!("seed {seed}: {op:?}"), dice, operands, |operands| apply(&op, operands));
        }
    }
}

const SEEDS: u64 = 8;

#[test]
fn random_programs_match_finite_differences() {
    let steps: [fn(&Tensor, &Tensor) -> Tensor; 14] = [
        |x, y| x * y,
        |x, y| x - y.mean(keep(0)),
        |x, y| x / (y.square() + 1),
        |x, y| x.matmul(&y.t()).tanh(),
        |x, y| x.softmax(-1) + y.max(0),
        |x, y| x.log_softmax(0) * y.sigmoid(),
        |x, y| (x - y.t() - 0.01).relu(),
        |x, y| x.gt(0.4).select(x.sin(), y.flip(1)),
        |x, y| Tensor::concatenate([x, y], 1).step_by(1, 2),
        |x, y| x.take(&Tensor::from([2, -1, 0]), 1) + y.cumsum(0),
        |x, y| x.gelu() * y.variance(keep(-1)),
        |x, y| x.take_along_axis(&y.argmax(keep(1)), 1) + y.logsumexp(0),
        |x, y| {
            // Unscaled, a chain of these grows too steep for a difference to follow.
            let filter = y.reshape([1, 1, 3, 3]) / 3;
            x.reshape([1, 1, 3, 3]).conv(&filter, &ConvOptions::new().padding(1)).reshape([3, 3])
        },
        |x, y| {
            let (x, window) = (x.reshape([1, 1, 3, 3]), Window::new(2).padding(Padding::Same));
            (x.max_pool(&window) + x.avg_pool(&window)).reshape([3, 3]) * y
        },
    ];
    for seed in 0..2 * SEEDS {
        let dice = &mut Dice(seed);
        let program = Vec::from_iter((2..7).map(|known| (dice.pick(&steps), dice.below(known))));
        let inputs = vec![dice.tensor(&[3, 3]), dice.tensor(&[3, 3])];
        check_derivatives(&format!("seed {seed}"), dice, inputs, |inputs| {
            let mut values = inputs.to_vec();
            program.iter().for_each(|&(step, other)| values.push(step(&values[values.len() - 1], &values[other])));
            values.pop().unwrap()
        });
    }
}
