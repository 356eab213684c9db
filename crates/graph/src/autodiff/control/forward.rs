//! Forward rules for loops, branches and calls. Within a region, each tangent comes right after its value.

use std::sync::Arc;

use einloom_core::ArrayType;

use crate::autodiff::DerivativeError;
use crate::autodiff::forward::{Duals, Purpose, push_forward};
use crate::autodiff::transposition::transpose_mixed;
use crate::dependence::{Dependence, is_continuous, useful_operands};
use crate::expression::{Emitter, Expr, Operand, Tangent, plus};
use crate::marks::{both, count, marked, present};
use crate::regions::{region, scan_groups, try_region, types};
use crate::{Derivative, Op, Program, Region};

const NOT_LINEAR: &str = "forward mode needs a backward rule that is linear in its cotangents: use reverse mode, or \
                          write the rule with `custom_jvp`";
const TOO_DEEP: &str = "it lies within too many other custom rules: let a rule use the result that it is given, \
                        instead of calling its own function";

/// Emits `op` on `x`, and gives its results and the tangents of those that are `useful`.
pub(in crate::autodiff) fn duals<'e>(
    op: &Op,
    x: &[Expr<'e>],
    dx: &[Tangent<'e>],
    useful: &[bool],
    purpose: Purpose,
) -> Result<Duals<'e>, DerivativeError> {
    let emitter = x[0].emitter;
    let needed = useful_operands(op, useful, x.len());
    let mut active = both(&present(dx), &needed);
    let mut wanted = both(&Dependence::Smooth.results(op, &active, useful.len()), useful);
    // A carry may need a tangent for the sake of another, and has it on the way in as on the way out.
    let mut carry = |body: &Program, first: usize, carries: usize| {
        active = both(&Dependence::Smooth.settle(body, &active, first, carries).0, &needed);
        wanted[..carries].copy_from_slice(&active[first..][..carries]);
    };
    let paired = match *op {
        Op::Scan { ref body, length, constants, carries, direction } => {
            carry(body, constants, carries);
            let [constants, carries, _] =
                scan_groups(&active, constants, carries).map(|marks| marks.len() + count(marks));
            Op::Scan { body: pair(body, &active, &wanted, purpose)?, length, constants, carries, direction }
        }
        Op::While { ref condition, ref body } => {
            carry(body, 0, x.len());
            let condition = pair(condition, &active, &[false], purpose)?;
            Op::While { condition, body: pair(body, &active, &wanted, purpose)? }
        }
        Op::Case(ref branches) => Op::Case(
            branches.iter().map(|branch| pair(branch, &active[1..], &wanted, purpose)).collect::<Result<_, _>>()?,
        ),
        Op::Call { ref body, derivative: ref derivative @ (Derivative::Checkpoint | Derivative::Recomputation) } => {
            Op::Call { body: pair(body, &active, &wanted, purpose)?, derivative: derivative.clone() }
        }
        _ => return custom(op, x, dx, useful, purpose),
    };
    Ok(unzip(&emitter.apply_many(paired, &zip(x, dx, &active)), &wanted))
}

/// The region that also takes the tangents of the active inputs, and gives those of the wanted outputs.
fn pair(program: &Program, active: &[bool], wanted: &[bool], purpose: Purpose) -> Result<Region, DerivativeError> {
    let repeat = |(ty, &active): (&ArrayType, &bool)| vec![ty.clone(); 1 + usize::from(active)];
    try_region(&Vec::from_iter(program.input_types().zip(active).flat_map(repeat)), |emitter, inputs| {
        let (x, dx) = unzip(inputs, active);
        let (y, dy) = push_forward(emitter, program, &x, &dx, wanted, purpose)?;
        Ok(zip(&y, &dy, wanted))
    })
}

fn zip<'e>(values: &[Expr<'e>], tangents: &[Tangent<'e>], marks: &[bool]) -> Vec<Expr<'e>> {
    let pair = |at: usize| std::iter::once(values[at]).chain(marks[at].then(|| tangents[at].like(values[at])));
    (0..values.len()).flat_map(pair).collect()
}

fn unzip<'e>(values: &[Expr<'e>], marks: &[bool]) -> Duals<'e> {
    let mut values = values.iter().copied();
    let mut next = || values.next().expect("there is a tangent for each mark");
    marks.iter().map(|&mark| (next(), mark.then(&mut next))).unzip()
}

/// A call with a custom rule. The call itself stays, so that its rule holds at every order.
fn custom<'e>(
    op: &Op,
    x: &[Expr<'e>],
    dx: &[Tangent<'e>],
    useful: &[bool],
    purpose: Purpose,
) -> Result<Duals<'e>, DerivativeError> {
    let (Op::Call { body, derivative }, emitter) = (op, x[0].emitter) else { unreachable!("{} is no call", op.name()) };
    let (captured, rule) = match derivative {
        Derivative::Forward { captured, rule } | Derivative::Backward { captured, rule } => (*captured, rule),
        Derivative::TooDeep => return Err(DerivativeError::new(op, TOO_DEEP)),
        _ => return push_forward(emitter, body, x, dx, useful, purpose),
    };
    let y = emitter.apply_many(op.clone(), x);
    let (residuals, (d_captured, d_arguments)) = ([x, &y].concat(), dx.split_at(captured));

    let by_rule = match (derivative, purpose) {
        _ if d_arguments.iter().all(Option::is_none) => vec![None; y.len()],
        (Derivative::Forward { .. }, _) => {
            let tangents = d_arguments.iter().zip(&x[captured..]).map(|(dx, &x)| dx.like(x));
            emitter.inline(rule, &[residuals, tangents.collect()].concat()).into_iter().map(Some).collect()
        }
        (_, Purpose::Transposing) => untransposed(emitter, rule, &residuals, d_arguments, &types(&y)),
        (_, Purpose::Running) => {
            let cotangents = y.iter().map(|&y| (!is_continuous(&y.ty())).then(|| 0.0.like(y)));
            let inputs = Vec::from_iter(residuals.iter().copied().map(Some).chain(cotangents));
            let tangents = transpose_mixed(emitter, rule, &inputs, d_arguments);
            tangents.map_err(|_| DerivativeError::new(op, NOT_LINEAR))?.split_off(residuals.len())
        }
    };
    let by_body = if d_captured.iter().any(Option::is_some) {
        push_forward(emitter, body, x, &[d_captured, &vec![None; d_arguments.len()]].concat(), useful, purpose)?.1
    } else {
        vec![None; y.len()]
    };
    let total = |at: usize| useful[at].then(|| plus(by_rule[at], by_body[at])).flatten();
    let dy = (0..y.len()).map(total).collect();
    Ok((y, dy))
}

/// Stands for the tangents of results of these types, until transposition puts the backward `rule` in its place.
fn untransposed<'e>(
    emitter: &'e Emitter,
    rule: &Program,
    residuals: &[Expr<'e>],
    tangents: &[Tangent<'e>],
    results: &[ArrayType],
) -> Vec<Tangent<'e>> {
    // Only what the rule reads is kept for it.
    let mut rule = rule.with_outputs(&present(tangents));
    let mut read = rule.inputs_read();
    read[residuals.len()..].fill(true);
    rule.inputs = marked(&rule.inputs, &read);

    let operands = Vec::from_iter(marked(residuals, &read).into_iter().chain(tangents.iter().flatten().copied()));
    let body = region(&types(&operands), |emitter, _| results.iter().map(|ty| emitter.full(ty, 0.0)).collect());
    let call = Op::Call { body, derivative: Derivative::Transpose(Arc::new(rule)) };
    emitter.apply_many(call, &operands).into_iter().map(Some).collect()
}
