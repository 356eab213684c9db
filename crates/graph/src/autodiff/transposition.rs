//! Transposition: runs a linear program backwards, from its outputs' cotangents to its inputs'.

use einloom_core::{ArrayType, Axes};

use super::expression::{Emitter, Expr, Operand, Tangent, other_axes, plus};
use super::{DerivativeError, Rule, factors, fourier, indexing, products};
use crate::{Binary, Direction, Instruction, Op, Program, Unary};

/// From `(residuals..., cotangents of the outputs...)` to the cotangents of the other inputs.
///
/// The program is the unknown part of a [`split`](super::split) [`jvp`](super::jvp): it is linear in all but its first
/// `residuals` inputs, and every instruction depends on one of those.
pub fn transpose(program: &Program, residuals: usize) -> Result<Program, DerivativeError> {
    let emitter = Emitter::default();
    let (fixed, linear) = program.inputs().split_at(residuals);
    let mut known: Vec<Option<Expr>> = vec![None; program.value_count()];
    let mut cotangents: Vec<Tangent> = vec![None; program.value_count()];
    fixed.iter().for_each(|&input| known[input.index()] = Some(emitter.input(program.ty(input))));
    for &output in program.outputs() {
        cotangents[output.index()] = plus(cotangents[output.index()], Some(emitter.input(program.ty(output))));
    }

    for Instruction { op, operands, results } in program.instructions().iter().rev() {
        let failed = |reason| DerivativeError::new(op, reason);
        let &[result] = &results[..] else { return Err(failed(NOT_LINEAR)) };
        let Some(cotangent) = cotangents[result.index()].filter(|_| !is_empty(program.ty(result))) else { continue };
        let types = Vec::from_iter(operands.iter().map(|&value| program.ty(value)));
        let values = Vec::from_iter(operands.iter().map(|value| known[value.index()]));
        let mut start = 0;
        for (position, operand) in operands.iter().enumerate() {
            let part = if values[position].is_some() || is_empty(types[position]) {
                None
            } else if let Op::Concatenate(axis) = *op {
                Some(cotangent.slice(axis, start, start + types[position].shape[axis]))
            } else {
                pull_back(op, position, &types, &values, cotangent).map_err(failed)?
            };
            if let Op::Concatenate(axis) = *op {
                start += types[position].shape[axis];
            }
            cotangents[operand.index()] = plus(cotangents[operand.index()], part);
        }
    }
    let zeros = |input| emitter.full(program.ty(input), 0.0);
    let outputs = Vec::from_iter(linear.iter().map(|&input| cotangents[input.index()].unwrap_or_else(|| zeros(input))));
    Ok(emitter.finish(&outputs))
}

const NOT_LINEAR: &str = "it is not linear, so it cannot be transposed";

fn is_empty(ty: &ArrayType) -> bool {
    ty.shape.contains(&0)
}

/// The share of the result's cotangent `dy` that goes to the operand at `position`. The operands that are not linear
/// have `values`.
fn pull_back<'e>(
    op: &Op,
    position: usize,
    types: &[&ArrayType],
    values: &[Option<Expr<'e>>],
    dy: Expr<'e>,
) -> Rule<Tangent<'e>> {
    let ty = types[position];
    let value = |position: usize| values[position].ok_or(NOT_LINEAR);
    let starts = |count: usize| (1..=count).map(value).collect::<Rule<Vec<_>>>();
    let adds = |combiner: &Program| combiner.as_binary() == Some(Binary::Add);
    Ok(Some(match (op, position) {
        (Op::Binary(Binary::Add), _) | (Op::Binary(Binary::Sub), 0) => dy,
        (Op::Unary(Unary::Neg), _) | (Op::Binary(Binary::Sub), _) => -dy,
        (Op::Binary(Binary::Mul), _) => dy * value(1 - position)?,
        (Op::Binary(Binary::Div), 0) => dy / value(1)?,
        (Op::Select, 1) => value(0)?.select(dy, 0.0),
        (Op::Select, 2) => value(0)?.select(0.0.like(dy), dy),
        (Op::Check(check), _) => dy.apply(Op::Check(check.transposed().into()), &[]),
        (Op::Convert(_), _) => dy.convert(ty.dtype),
        // A cotangent `c` stands for the function `z ↦ re(c z)`.
        (Op::Unary(Unary::Real), _) => dy.convert(ty.dtype),
        (Op::Unary(Unary::Imag), _) => 0.0.like(dy).binary(Binary::Complex, -dy),
        (Op::Binary(Binary::Complex), 0) => dy.real(),
        (Op::Binary(Binary::Complex), _) => -dy.unary(Unary::Imag),

        (Op::Broadcast { shape, axes }, _) => {
            let kept: Axes =
                axes.iter().zip(ty.shape.iter()).filter(|(_, n)| **n != 1).map(|(&axis, _)| axis).collect();
            let order = kept.iter().map(|axis| kept.iter().filter(|&other| other < axis).count());
            dy.sum(&other_axes(shape, &kept)).permute(order).reshape(&ty.shape)
        }
        (Op::Reshape(_), _) => dy.reshape(&ty.shape),
        (Op::Transpose(permutation), _) => {
            dy.permute((0..permutation.len()).filter_map(|axis| permutation.iter().position(|&from| from == axis)))
        }
        (Op::Reverse(_), _) => dy.apply(op.clone(), &[]),
        (Op::Slice { start, stride, .. }, _) => {
            let taken = dy.shape();
            let after = |axis: usize| (ty.shape[axis] - 1 - start[axis] - (taken[axis] - 1) * stride[axis]) as isize;
            let (low, high) = (0..taken.rank()).map(|axis| (start[axis] as isize, after(axis))).unzip();
            dy.apply(Op::Pad { low, high, interior: stride.iter().map(|step| step - 1).collect() }, &[dy.scalar(0.0)])
        }
        (Op::Pad { low, high, interior }, 0) => {
            let negated = |amounts: &[isize]| amounts.iter().map(|amount| -amount).collect();
            let zeros = Axes::from_elem(0, interior.len());
            let unpad = Op::Pad { low: negated(low), high: negated(high), interior: zeros.clone() };
            let spaced = dy.apply(unpad, &[dy.scalar(0.0)]);
            let stride = interior.iter().map(|gap| gap + 1).collect();
            spaced.apply(Op::Slice { start: zeros, limit: Axes::from_slice(&spaced.shape()), stride }, &[])
        }

        (Op::Gather { axes, sizes }, 0) => indexing::transpose_gather(axes, sizes, ty, &starts(axes.len())?, dy),
        (Op::Scatter { combiner, .. }, 0) if adds(combiner) => dy,
        (Op::Scatter { axes, combiner }, _) if adds(combiner) => {
            indexing::transpose_scatter(axes, ty, &starts(axes.len())?, dy)
        }

        (Op::Reduce { axes, combiner }, 0) if adds(combiner) => dy.repeat_along(&ty.shape, axes),
        (Op::ReduceWindow { window, .. }, 0) if window.iter().any(|axis| axis.size == 0) => return Ok(None),
        (Op::ReduceWindow { window, combiner }, 0) if adds(combiner) => {
            let window = products::transposed(window, &ty.shape, &dy.shape());
            dy.apply(Op::ReduceWindow { window, combiner: combiner.clone() }, &[dy.scalar(0.0)])
        }
        (&Op::Cumulative { axis, direction, ref combiner }, 0) if adds(combiner) => {
            let direction = if direction == Direction::Forward { Direction::Backward } else { Direction::Forward };
            dy.apply(Op::Cumulative { axis, direction, combiner: combiner.clone() }, &[dy.scalar(0.0)])
        }
        (Op::SelectAndGather { window, select }, 1) => {
            let (window, select, combiner) = (window.clone(), select.clone(), Program::combiner(Binary::Add, ty.dtype));
            value(0)?.apply(Op::SelectAndScatter { window, select, combiner }, &[dy, dy.scalar(0.0)])
        }
        (Op::SelectAndScatter { window, select, combiner }, 1) if adds(combiner) => {
            value(0)?.apply(Op::SelectAndGather { window: window.clone(), select: select.clone() }, &[dy])
        }

        (Op::Dot(dot), _) => {
            let labels = products::labels(dot, types[0].shape.rank(), types[1].shape.rank());
            products::contract((dy, &labels[2]), (value(1 - position)?, &labels[1 - position]), &labels[position])
        }
        (Op::Convolution { .. }, _) if is_empty(types[1 - position]) => return Ok(None),
        (Op::Convolution { window, groups }, 0) => products::input_cotangent(window, *groups, &ty.shape, value(1)?, dy),
        (Op::Convolution { window, groups }, _) => products::filter_cotangent(window, *groups, value(0)?, dy),
        (Op::Fft { kind, lengths }, _) => fourier::transpose(*kind, lengths, dy),
        (&Op::TriangularSolve { triangle, unit_diagonal }, 1) => {
            factors::transpose_solve(triangle, unit_diagonal, value(0)?, dy)
        }
        _ => return Err(NOT_LINEAR),
    }))
}
