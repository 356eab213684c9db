//! Forward mode: carries a tangent beside each value.

use einloom_core::ArrayType;

use super::{DerivativeError, Rule, collectives, control, elementwise, factors, folds, indexing};
use crate::dependence::{is_continuous, useful_values};
use crate::expression::{Emitter, Expr, Operand, Tangent, plus};
use crate::regions::{region, types};
use crate::{Binary, Comparison, Instruction, Op, Program};

/// Some values, and their tangents.
pub(super) type Duals<'e> = (Vec<Expr<'e>>, Vec<Tangent<'e>>);

/// What the tangents are for, which matters only to custom backward rules.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Running,
    Transposing,
}

/// Forward mode: from `(inputs..., tangents of the active inputs...)` to
/// `(outputs..., tangents of the wanted outputs...)`.
///
/// There is a flag for each input and each output. Only floats, real or complex, may be flagged.
pub fn jvp(program: &Program, active: &[bool], wanted: &[bool]) -> Result<Program, DerivativeError> {
    with_tangents(program, active, wanted, Purpose::Running)
}

pub(super) fn with_tangents(
    program: &Program,
    active: &[bool],
    wanted: &[bool],
    purpose: Purpose,
) -> Result<Program, DerivativeError> {
    assert_eq!((active.len(), wanted.len()), (program.inputs().len(), program.outputs().len()));
    let mut flagged = program.input_types().zip(active).chain(program.output_types().zip(wanted));
    if let Some((ty, _)) = flagged.find(|&(ty, &flag)| flag && !is_continuous(ty)) {
        return Err(DerivativeError { op: ty.to_string(), reason: "only floats have derivatives".into() });
    }
    let emitter = Emitter::default();
    let inputs: Vec<Expr> = program.input_types().map(|ty| emitter.input(ty)).collect();
    let tangent = |(ty, &active): (&ArrayType, &bool)| active.then(|| emitter.input(ty));
    let tangents: Vec<Tangent> = program.input_types().zip(active).map(tangent).collect();
    let (mut outputs, tangents) = push_forward(&emitter, program, &inputs, &tangents, wanted, purpose)?;
    for (position, tangent) in tangents.into_iter().enumerate().filter(|&(position, _)| wanted[position]) {
        outputs.push(tangent.like(outputs[position]));
    }
    Ok(emitter.finish(&outputs))
}

/// Emits `program` on `inputs`, and gives its outputs and the tangents of those that are wanted.
pub(super) fn push_forward<'e>(
    emitter: &'e Emitter,
    program: &Program,
    inputs: &[Expr<'e>],
    input_tangents: &[Tangent<'e>],
    wanted: &[bool],
    purpose: Purpose,
) -> Result<Duals<'e>, DerivativeError> {
    let useful = useful_values(program, wanted);
    let mut duals: Vec<Option<(Expr, Tangent)>> = vec![None; program.value_count()];
    for (input, (&primal, &tangent)) in program.inputs().iter().zip(inputs.iter().zip(input_tangents)) {
        duals[input.index()] = Some((primal, tangent));
    }
    for Instruction { op, operands, results } in program.instructions() {
        let (x, dx): (Vec<_>, Vec<_>) = operands.iter().filter_map(|value| duals[value.index()]).unzip();
        let useful = Vec::from_iter(results.iter().map(|value| useful[value.index()]));
        let (y, dy) = if dx.iter().all(Option::is_none) || !useful.contains(&true) {
            (emitter.apply_many(op.clone(), &x), vec![None; results.len()])
        } else if op.is_control() {
            control::forward::duals(op, &x, &dx, &useful, purpose)?
        } else {
            let y = emitter.apply_many(op.clone(), &x);
            let dy = tangents(op, &x, &dx, &y).map_err(|reason| DerivativeError::new(op, reason))?;
            (y, dy)
        };
        for (result, dual) in results.iter().zip(y.into_iter().zip(dy)) {
            duals[result.index()] = Some(dual);
        }
    }
    Ok(program.outputs().iter().filter_map(|value| duals[value.index()]).unzip())
}

/// The tangents of a fold or a scatter of `x`, from those of what `spell_out` makes of it in simpler ops.
pub(super) fn as_spelled_out<'e>(
    x: &[Expr<'e>],
    dx: &[Tangent<'e>],
    spell_out: impl for<'r> FnOnce(&[Expr<'r>]) -> Vec<Expr<'r>>,
) -> Rule<Vec<Tangent<'e>>> {
    let spelled = region(&types(x), |_, x| spell_out(x));
    let duals = push_forward(x[0].emitter, &spelled, x, dx, &vec![true; spelled.outputs().len()], Purpose::Running);
    duals.map(|(_, dy)| dy).map_err(|_| "its combiner holds an op without a derivative rule")
}

/// The tangents of `y = op(x)`.
fn tangents<'e>(op: &Op, x: &[Expr<'e>], dx: &[Tangent<'e>], y: &[Expr<'e>]) -> Rule<Vec<Tangent<'e>>> {
    let emitter = y[0].emitter;
    let tangent = match op {
        Op::Constant(_) | Op::Iota { .. } | Op::Compare(_) | Op::StopGradient => None,
        Op::Unary(function) => dx[0].map_or(Ok(None), |dx| elementwise::unary(*function, x[0], dx, y[0]))?,
        Op::Binary(function) => elementwise::binary(*function, [x[0], x[1]], [dx[0], dx[1]], y[0])?,
        Op::Select => Some(x[0].select(dx[1].like(x[1]), dx[2])),
        Op::Check(check) => dx[0].map(|dx| dx.apply(Op::Check(check.differentiated().into()), &[])),
        Op::Bitcast(dtype) if *dtype == x[0].dtype() => dx[0],
        Op::Bitcast(_) => return Err("its result is not a smooth function of its operand"),

        // These are linear in their first operand, and any others are indices.
        Op::Convert(_)
        | Op::Broadcast { .. }
        | Op::Reshape(_)
        | Op::Transpose(_)
        | Op::Reverse(_)
        | Op::Slice { .. }
        | Op::Fft { .. }
        | Op::Gather { .. } => dx[0].map(|dx| dx.apply(op.clone(), &x[1..])),
        Op::SelectAndGather { .. } => dx[1].map(|dx| x[0].apply(op.clone(), &[dx])),
        Op::Concatenate(_) => {
            Some(emitter.apply(op.clone(), &Vec::from_iter(dx.iter().zip(x).map(|(dx, &x)| dx.like(x)))))
        }
        Op::Pad { .. } => affine(x[0], [dx[0], dx[1]], |array, scalar| array.apply(op.clone(), &[scalar])),
        Op::Dot(_) | Op::Convolution(_) => {
            plus(dx[0].map(|dx| dx.apply(op.clone(), &[x[1]])), dx[1].map(|dx| x[0].apply(op.clone(), &[dx])))
        }

        Op::BlockDot(_) if dx[1..].iter().any(Option::is_some) => return Err("packed weights have no derivative"),
        Op::BlockDot(format) => dx[0].map(|dx| format.expanded(dx, &x[1..])),

        Op::Scatter { axes, combiner } => return indexing::scatter_tangents(axes, combiner, x, dx, y[0]),
        Op::Sort { axis, less } => return Ok(indexing::sort_tangents(*axis, less, x, dx)),
        Op::SelectAndScatter { combiner, .. } if combiner.as_binary() == Some(Binary::Add) => {
            affine(x[1], [dx[1], dx[2]], |source, scalar| x[0].apply(op.clone(), &[source, scalar]))
        }
        Op::SelectAndScatter { .. } => return Err("there is a rule only for adding"),
        Op::Reduce { combiner, .. } | Op::ReduceWindow { combiner, .. } | Op::Cumulative { combiner, .. } => {
            return folds::tangents(op, combiner, x, dx, y);
        }
        Op::Factor(factorization) => return factors::tangents(*factorization, x[0], dx[0], y),
        &Op::TriangularSolve { triangle, unit_diagonal } => {
            factors::solve_tangent(triangle, unit_diagonal, x[0], [dx[0], dx[1]], y[0])
        }
        Op::Collective(collective) => Some(collectives::tangent(collective, x[0], dx[0].like(x[0]), y[0])?),
        Op::Custom(_) => return Err("it has no derivative rule: give it one with `custom_jvp` or `custom_vjp`"),
        Op::While { .. } | Op::Case(_) | Op::Scan { .. } | Op::Call { .. } => {
            unreachable!("control flow has its own rules")
        }
    };
    Ok(vec![tangent])
}

/// The tangent of a function that is linear in an array and a scalar together. The scalar's share is a product, so
/// that transposition only ever meets such a function with a scalar of zero.
pub(super) fn affine<'e>(
    array: Expr<'e>,
    [d_array, d_scalar]: [Tangent<'e>; 2],
    function: impl Fn(Expr<'e>, Expr<'e>) -> Expr<'e>,
) -> Tangent<'e> {
    let from_scalar = d_scalar.map(|d_scalar| {
        let uses = function(0.0.like(array), array.scalar(1.0));
        (d_scalar.spread(&uses.shape(), &[]) * uses).unless(uses.is(Comparison::Eq, 0.0), 0.0)
    });
    plus(d_array.map(|d_array| function(d_array, array.scalar(0.0))), from_scalar)
}
