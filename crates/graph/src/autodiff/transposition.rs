//! Transposition: runs a linear program backwards, from its outputs' cotangents to its inputs'.

use einloom_core::{ArrayType, Axes};

use super::partial::{Split, split};
use super::{DerivativeError, Rule, collectives, control, factors, fourier, indexing, products};
use crate::expression::{Emitter, Expr, Operand, Tangent, other_axes, plus};
use crate::marks::{count, marked, not, placed, present};
use crate::regions::try_region;
use crate::{Binary, Direction, Instruction, Op, Program, Region, Unary};

pub(super) const NOT_LINEAR: &str = "it is not linear, so it cannot be transposed";

type Transpose =
    for<'r> fn(&'r Emitter, &Program, &[Option<Expr<'r>>], &[Tangent<'r>]) -> Result<Vec<Tangent<'r>>, DerivativeError>;

/// From `(known inputs..., cotangents of the given outputs...)` to the cotangents of the other inputs.
pub(super) fn transpose_region(
    program: &Program,
    known: &[bool],
    given: &[bool],
    transpose: Transpose,
) -> Result<Region, DerivativeError> {
    let (inputs, outputs) =
        (Vec::from_iter(program.input_types().cloned()), Vec::from_iter(program.output_types().cloned()));
    try_region(&[marked(&inputs, known), marked(&outputs, given)].concat(), |emitter, arguments| {
        let (values, cotangents) = arguments.split_at(count(known));
        let all = transpose(emitter, program, &placed(values.to_vec(), known), &placed(cotangents.to_vec(), given))?;
        Ok((0..all.len()).filter(|&at| !known[at]).map(|at| or_zeros(emitter, all[at], &inputs[at])).collect())
    })
}

pub(super) fn or_zeros<'e>(emitter: &'e Emitter, cotangent: Tangent<'e>, ty: &ArrayType) -> Expr<'e> {
    cotangent.unwrap_or_else(|| emitter.full(ty, 0.0))
}

/// As [`transpose_onto`], for a program that has not been split.
pub(super) fn transpose_mixed<'e>(
    emitter: &'e Emitter,
    program: &Program,
    inputs: &[Option<Expr<'e>>],
    outputs: &[Tangent<'e>],
) -> Result<Vec<Tangent<'e>>, DerivativeError> {
    let linear = not(&present(inputs));
    let Split { known, unknown } = split(program, &linear, &vec![true; outputs.len()], None);
    let residuals = emitter.inline(&known, &Vec::from_iter(inputs.iter().flatten().copied()));
    let mut values = Vec::from_iter(residuals.iter().copied().map(Some));
    values.resize(unknown.inputs().len(), None);
    let cotangents = transpose_onto(emitter, &unknown, &values, outputs)?.split_off(residuals.len());
    Ok(placed(cotangents, &linear).into_iter().map(Option::flatten).collect())
}

/// Emits the cotangents of a program's inputs, from those of its `outputs`. It is linear in the `inputs` that have no
/// value, and is the late part of a split: every result of an instruction with a linear operand is linear.
pub(super) fn transpose_onto<'e>(
    emitter: &'e Emitter,
    program: &Program,
    inputs: &[Option<Expr<'e>>],
    outputs: &[Tangent<'e>],
) -> Result<Vec<Tangent<'e>>, DerivativeError> {
    let mut known: Vec<Option<Expr>> = vec![None; program.value_count()];
    program.inputs().iter().zip(inputs).for_each(|(input, &value)| known[input.index()] = value);
    let mut linear = Vec::new();
    for instruction @ Instruction { op, operands, results } in program.instructions() {
        let Some(operands) = operands.iter().map(|value| known[value.index()]).collect::<Option<Vec<_>>>() else {
            linear.push(instruction);
            continue;
        };
        let values = emitter.apply_many(op.clone(), &operands);
        results.iter().zip(values).for_each(|(result, value)| known[result.index()] = Some(value));
    }

    let mut cotangents: Vec<Tangent> = vec![None; program.value_count()];
    for (output, &cotangent) in program.outputs().iter().zip(outputs) {
        cotangents[output.index()] = plus(cotangents[output.index()], cotangent);
    }
    for Instruction { op, operands, results } in linear.into_iter().rev() {
        let dy = Vec::from_iter(results.iter().map(|&y| cotangents[y.index()].filter(|_| !is_empty(program.ty(y)))));
        let values = Vec::from_iter(operands.iter().map(|value| known[value.index()]));
        let shares = match dy[..] {
            _ if dy.iter().all(Option::is_none) => continue,
            _ if op.is_control() => control::transposition::pull_back(emitter, op, &values, &dy)?,
            [Some(dy)] => {
                let types = Vec::from_iter(operands.iter().map(|&value| program.ty(value)));
                shares(op, &types, &values, dy).map_err(|reason| DerivativeError::new(op, reason))?
            }
            _ => return Err(DerivativeError::new(op, NOT_LINEAR)),
        };
        for (operand, share) in operands.iter().zip(shares) {
            cotangents[operand.index()] = plus(cotangents[operand.index()], share);
        }
    }
    Ok(program.inputs().iter().map(|input| cotangents[input.index()]).collect())
}

/// Each operand's share of the cotangent `dy` of an op's one result.
fn shares<'e>(op: &Op, types: &[&ArrayType], values: &[Option<Expr<'e>>], dy: Expr<'e>) -> Rule<Vec<Tangent<'e>>> {
    let mut end = 0;
    let share = |(position, ty): (usize, &&ArrayType)| {
        let takes_part = values[position].is_none() && !is_empty(ty);
        if let Op::Concatenate(axis) = *op {
            end += ty.shape[axis];
            return Ok(takes_part.then(|| dy.slice(axis, end - ty.shape[axis], end)));
        }
        if takes_part { pull_back(op, position, types, values, dy) } else { Ok(None) }
    };
    types.iter().enumerate().map(share).collect()
}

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
        (Op::Scatter { axes, combiner }, 0) if indexing::replaces(combiner) => {
            dy.apply(op.clone(), &[starts(axes.len())?, vec![dy.emitter.full(types[axes.len() + 1], 0.0)]].concat())
        }
        (Op::Scatter { axes, combiner }, _) if indexing::replaces(combiner) => {
            indexing::transpose_replacement(axes, ty, &starts(axes.len())?, dy)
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
            let ranks = [0, 1].map(|operand| types[operand].shape.rank());
            products::factor_cotangent(dot, ranks, position, value(1 - position)?, dy)
        }
        (Op::Convolution(_), _) if is_empty(types[1 - position]) => return Ok(None),
        (Op::Convolution(how), 0) => products::input_cotangent(how, &ty.shape, value(1)?, dy),
        (Op::Convolution(how), _) => products::filter_cotangent(how, value(0)?, dy),
        (Op::Collective(collective), _) => collectives::transpose(collective, dy)?,
        (Op::Fft { kind, lengths }, _) => fourier::transpose(*kind, lengths, dy),
        (&Op::TriangularSolve { triangle, unit_diagonal }, 1) => {
            factors::transpose_solve(triangle, unit_diagonal, value(0)?, dy)
        }
        _ => return Err(NOT_LINEAR),
    }))
}
