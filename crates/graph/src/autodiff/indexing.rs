//! The derivatives of gathers and scatters, which transpose into one another, and of sorting.

use einloom_core::{ArrayType, Axes, Scalar, Shape};

use super::Rule;
use super::folds::combine;
use super::forward::as_spelled_out;
use crate::expression::{Expr, Operand, Tangent};
use crate::regions::{region, stacked};
use crate::{Binary, Comparison, Direction, Op, Program, Region};

/// The tangents of a scatter whose first result is `y`.
pub(super) fn scatter_tangents<'e>(
    axes: &Axes,
    combiner: &Region,
    operands: &[Expr<'e>],
    tangents: &[Tangent<'e>],
    y: Expr<'e>,
) -> Rule<Vec<Tangent<'e>>> {
    let last = operands.len() - 1;
    let (x, starts, updates) = (operands[0], &operands[1..last], operands[last]);
    let (dx, d_updates) = (tangents[0], tangents[last]);
    let add = |x: Expr<'e>, updates| scatter(Program::combiner(Binary::Add, x.dtype()), axes, x, starts, updates);
    Ok(vec![match combiner.as_binary() {
        _ if updates.shape().contains(&0) => return Ok(tangents[..combiner.outputs().len()].to_vec()),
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
        None if replaces(combiner) => {
            Some(scatter(combiner.clone(), axes, dx.like(x), starts, d_updates.like(updates)))
        }
        _ => return as_spelled_out(operands, tangents, |operands| window_by_window(axes, combiner, operands)),
    }])
}

/// Whether a combiner keeps its one new value, and drops the old.
pub(crate) fn replaces(combiner: &Program) -> bool {
    combiner.outputs() == &combiner.inputs()[1..]
}

/// Any scatter, as a loop that reads a window, combines it and writes it back.
fn window_by_window<'e>(axes: &Axes, combiner: &Program, operands: &[Expr<'e>]) -> Vec<Expr<'e>> {
    let (targets, rest) = operands.split_at(combiner.outputs().len());
    let (places, shape) = (if axes.is_empty() { Shape::scalar() } else { rest[0].shape() }, rest[axes.len()].shape());
    let (count, sizes) = (places.numel(), Shape::from(&shape[places.rank()..]));
    let sequences = Vec::from_iter(rest.iter().map(|x| x.reshape(stacked(count, &x.shape()[places.rank()..]))));
    targets[0].emitter.scan(count, Direction::Forward, [&[], targets, &sequences], |_, [_, targets, rows]| {
        let (starts, updates) = rows.split_at(axes.len());
        let old = targets.iter().map(|x| x.apply(Op::Gather { axes: axes.clone(), sizes: sizes.clone() }, starts));
        let new = combine(combiner, &Vec::from_iter(old.chain(updates.iter().copied())));
        targets
            .iter()
            .zip(new)
            .map(|(&x, new)| scatter(Program::replacement(x.dtype()), axes, x, starts, new))
            .collect()
    })
}

/// Tangents move as their values do, which sorting the positions along with those shows.
pub(super) fn sort_tangents<'e>(axis: usize, less: &Program, x: &[Expr<'e>], dx: &[Tangent<'e>]) -> Vec<Tangent<'e>> {
    let (emitter, shape) = (x[0].emitter, x[0].shape());
    if shape.contains(&0) {
        return vec![None; x.len()];
    }
    let mut sources = Vec::from_iter((0..shape.rank()).map(|axis| emitter.indices(&shape, axis)));
    let mut scalars = Vec::from_iter(less.input_types().cloned());
    scalars.extend(vec![ArrayType::scalar(sources[axis].dtype()); 2]);
    let less = region(&scalars, |emitter, pairs| emitter.inline(less, &pairs[..2 * x.len()]));
    sources[axis] = emitter.apply_many(Op::Sort { axis, less }, &[x, &[sources[axis]]].concat())[x.len()];
    let pick = Op::Gather { axes: (0..shape.rank()).collect(), sizes: shape.iter().map(|_| 1).collect() };
    dx.iter().map(|dx| dx.map(|dx| dx.apply(pick.clone(), &sources).reshape(&shape))).collect()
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
    // Many windows may read one cell, and a scatter rounds after each that it adds.
    let wide = if is_one_window(starts) { ty.dtype } else { ty.dtype.accumulator() };
    let zeros = cotangent.emitter.full(&ty.with_dtype(wide), 0.0);
    scatter(Program::combiner(Binary::Add, wide), axes, zeros, &clamped, cotangent.convert(wide)).convert(ty.dtype)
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

/// As [`transpose_scatter`], for updates that replace: only the last write to each cell counts.
pub(super) fn transpose_replacement<'e>(
    axes: &Axes,
    ty: &ArrayType,
    starts: &[Expr<'e>],
    cotangent: Expr<'e>,
) -> Expr<'e> {
    let (emitter, all) = (cotangent.emitter, transpose_scatter(axes, ty, starts, cotangent));
    if is_one_window(starts) {
        return all;
    }
    // Scattering each update's position shows which write came last.
    let positions = emitter.indices(&[ty.shape.numel()].into(), 0).reshape(&ty.shape);
    let unwritten = emitter.full(&cotangent.ty().with_dtype(positions.dtype()), -1.0);
    let writers = scatter(Program::replacement(positions.dtype()), axes, unwritten, starts, positions);
    writers.apply(gather(axes, writers, positions), starts).is(Comparison::Eq, positions).select(all, 0.0)
}

fn is_one_window(starts: &[Expr<'_>]) -> bool {
    starts.iter().all(|start| start.shape().numel() == 1)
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
