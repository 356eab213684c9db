//! The transposes of linear scans, branches and calls.

use super::accumulation::scan_and_sum;
use crate::autodiff::DerivativeError;
use crate::autodiff::transposition::{NOT_LINEAR, or_zeros, transpose_mixed, transpose_onto, transpose_region};
use crate::expression::{Emitter, Expr, Tangent};
use crate::marks::{not, placed, present};
use crate::regions::{region, row_types, scan_groups, types};
use crate::{Derivative, Direction, Op, Region};

const UNCOUNTED: &str = "reverse mode must know the number of steps: write the loop with `scan` or `for_loop`, give it \
                         a rule with `custom_vjp`, or use forward mode";

/// The cotangents of an op's operands, from those of its results. The operands that are not linear have `values`.
pub(in crate::autodiff) fn pull_back<'e>(
    emitter: &'e Emitter,
    op: &Op,
    values: &[Option<Expr<'e>>],
    cotangents: &[Tangent<'e>],
) -> Result<Vec<Tangent<'e>>, DerivativeError> {
    let (known, given) = (present(values), present(cotangents));
    let operands = Vec::from_iter(values.iter().chain(cotangents).flatten().copied());
    let transposed = match op {
        Op::Scan { .. } => return scan(emitter, op, values, cotangents),
        Op::While { .. } => return Err(DerivativeError::new(op, UNCOUNTED)),
        Op::Case(branches) if known[0] => {
            let transpose = |branch: &Region| transpose_region(branch, &known[1..], &given, transpose_onto);
            Op::Case(branches.iter().map(transpose).collect::<Result<_, _>>()?)
        }
        Op::Call { body, derivative: Derivative::Transpose(rule) } => {
            let residuals = values.len() - rule.outputs().len();
            let cotangents = cotangents.iter().zip(body.output_types()).map(|(&dy, ty)| or_zeros(emitter, dy, ty));
            let inputs = Vec::from_iter(values[..residuals].iter().flatten().copied().chain(cotangents));
            let outputs = emitter.inline(rule, &inputs).into_iter().map(Some);
            return Ok(std::iter::repeat_n(None, residuals).chain(outputs).collect());
        }
        Op::Call { body, derivative: Derivative::Recomputation } => {
            let body = transpose_region(body, &known, &given, transpose_mixed)?;
            Op::Call { body, derivative: Derivative::Recomputation }
        }
        Op::Call { body, .. } => return transpose_mixed(emitter, body, values, cotangents),
        _ => return Err(DerivativeError::new(op, NOT_LINEAR)),
    };
    Ok(placed(emitter.apply_many(transposed, &operands), &not(&known)))
}

/// Runs the other way, with the carries' cotangents as its carries. Those of the constants are summed over the steps.
fn scan<'e>(
    emitter: &'e Emitter,
    op: &Op,
    values: &[Option<Expr<'e>>],
    cotangents: &[Tangent<'e>],
) -> Result<Vec<Tangent<'e>>, DerivativeError> {
    let &Op::Scan { ref body, length, constants, carries, direction } = op else { unreachable!("this is a scan") };
    // A carry is linear even if it starts from known zeros.
    let (mut known, mut given) = (present(values), present(cotangents));
    known[constants..][..carries].fill(false);
    given[..carries].fill(true);
    let transposed = transpose_region(body, &known, &given, transpose_onto)?;

    let [fixed, _, sequences] =
        scan_groups(values, constants, carries).map(|group| Vec::from_iter(group.iter().flatten().copied()));
    let carried = cotangents[..carries].iter().zip(body.output_types()).map(|(&dy, ty)| or_zeros(emitter, dy, ty));
    let (carried, rows) = (Vec::from_iter(carried), sequences.len());
    let sequences = Vec::from_iter(sequences.into_iter().chain(cotangents[carries..].iter().flatten().copied()));
    let step = region(&[types(&fixed), types(&carried), row_types(&sequences)].concat(), |emitter, inputs| {
        let [fixed, carried, slices] = scan_groups(inputs, fixed.len(), carries);
        emitter.inline(&transposed, &[fixed, &slices[..rows], carried, &slices[rows..]].concat())
    });
    let direction = if direction == Direction::Forward { Direction::Backward } else { Direction::Forward };
    let results =
        scan_and_sum(emitter, &step, constants - fixed.len(), length, direction, [&fixed, &carried, &sequences]);
    Ok(placed(results, &not(&known)))
}
