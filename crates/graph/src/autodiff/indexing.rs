//! The derivatives of gathers and scatters, which transpose into one another.

use einloom_core::{ArrayType, Axes, DType, Scalar, Shape};

use super::Rule;
use super::expression::{Expr, Operand, Tangent};
use crate::{Binary, Comparison, Op, Program, Region};

/// The tangent of `y = scatter(operands)`.
pub(super) fn scatter_tangent<'e>(
    axes: &Axes,
    combiner: &Region,
    operands: &[Expr<'e>],
    tangents: &[Tangent<'e>],
    y: Expr<'e>,
) -> Rule<Tangent<'e>> {
    if combiner.outputs().len() != 1 {
        return Err("there is a rule only for one array at a time");
    }
    let last = operands.len() - 1;
    let (x, starts, updates) = (operands[0], &operands[1..last], operands[last]);
    let (dx, d_updates) = (tangents[0], tangents[last]);
    let add = |x: Expr<'e>, updates| scatter(Program::combiner(Binary::Add, x.dtype()), axes, x, starts, updates);
    Ok(match combiner.as_binary() {
        _ if updates.shape().contains(&0) => dx,
        Some(Binary::Add) => d_updates.map(|d_updates| add(dx.like(x), d_updates)).or(dx),
        Some(Binary::Mul) if d_updates.is_none() => {
            dx.map(|dx| dx * scatter(combiner.clone(), axes, 1.0.like(x), starts, updates))
        }
        // All that equal the extreme share it.
        Some(Binary::Max | Binary::Min) => {
            let wide = y.dtype().accumulator();
            let stays = x.is(Comparison::Eq, y);
            let wins = updates.is(Comparison::Eq, y.apply(gather(axes, y, updates), starts));
            let count = add(stays.convert(wide), wins.convert(wide)).binary(Binary::Max, 1.0);
            let share = |mask: Expr<'e>, tangent: Expr<'e>| mask.select(tangent.convert(wide), 0.0);
            Some((add(share(stays, dx.like(x)), share(wins, d_updates.like(updates))) / count).convert(y.dtype()))
        }
        // Scattering each update's position shows which write came last.
        None if combiner.outputs()[0] == combiner.inputs()[1] => {
            let (emitter, count) = (y.emitter, updates.shape().numel());
            let positions = emitter.apply(Op::Iota { ty: ArrayType::new(DType::I64, [count]), axis: 0 }, &[]);
            let unwritten = emitter.full(&x.ty().with_dtype(DType::I64), -1.0);
            let replace = Program::replacement(DType::I64);
            let writer = scatter(replace, axes, unwritten, starts, positions.reshape(updates.shape()));
            let pick = Op::Gather { axes: Axes::from_elem(0, 1), sizes: [1].into() };
            let written = d_updates.map(|d| d.reshape([count]).apply(pick, &[writer]).reshape(x.shape()));
            Some(writer.is(Comparison::Lt, 0.0).select(dx.like(x), written))
        }
        _ => return Err("there are rules only for replacing, adding, taking extremes, and scaling by constants"),
    })
}

/// The cotangent of an operand of type `ty`, from that of the windows gathered from it.
pub(super) fn transpose_gather<'e>(
    axes: &Axes,
    sizes: &Shape,
    ty: &ArrayType,
    starts: &[Expr<'e>],
    cotangent: Expr<'e>,
) -> Expr<'e> {
    // A gather clamps where a scatter would skip.
    let clamped =
        Vec::from_iter(starts.iter().zip(axes).map(|(&start, &axis)| clamp(start, ty.shape[axis] - sizes[axis])));
    scatter(Program::combiner(Binary::Add, ty.dtype), axes, cotangent.emitter.full(ty, 0.0), &clamped, cotangent)
}

/// The cotangent of updates of type `ty`, from that of the array that they were added into.
pub(super) fn transpose_scatter<'e>(axes: &Axes, ty: &ArrayType, starts: &[Expr<'e>], cotangent: Expr<'e>) -> Expr<'e> {
    let shape = cotangent.shape();
    let batch = ty.shape.rank() - shape.rank();
    let sizes = Shape::from(&ty.shape[batch..]);
    let fits = |(&start, &axis): (&Expr<'e>, &usize)| start.is(Comparison::Eq, clamp(start, shape[axis] - sizes[axis]));
    let applied = starts.iter().zip(axes).map(fits).reduce(|all, next| all & next);
    let windows = cotangent.apply(Op::Gather { axes: axes.clone(), sizes }, starts);
    applied.map_or(windows, |applied| applied.spread(&ty.shape, &Axes::from_iter(0..batch)).select(windows, 0.0))
}

fn scatter<'e>(combiner: Region, axes: &Axes, x: Expr<'e>, starts: &[Expr<'e>], updates: Expr<'e>) -> Expr<'e> {
    x.apply(Op::Scatter { axes: axes.clone(), combiner }, &[starts, &[updates]].concat())
}

/// The gather that reads the windows of `x` that `updates` are scattered into.
fn gather(axes: &Axes, x: Expr<'_>, updates: Expr<'_>) -> Op {
    let shape = updates.shape();
    Op::Gather { axes: axes.clone(), sizes: shape[shape.rank() - x.shape().rank()..].into() }
}

fn clamp(start: Expr<'_>, last: usize) -> Expr<'_> {
    let dtype = start.dtype();
    let last = Scalar::from_integer(dtype, Scalar::highest(dtype).to_integer().min(last as i128));
    start.binary(Binary::Max, 0.0).binary(Binary::Min, start.emitter.scalar(last).spread(&start.shape(), &[]))
}
