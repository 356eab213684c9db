//! The signatures that regions must have.

use einloom_core::{ArrayType, DType};

use super::{Rule, owned, same_types};
use crate::{Derivative, Op, Program, Region};

pub(super) fn repeat(operands: &[&ArrayType], condition: &Program, body: &Program) -> Rule<Vec<ArrayType>> {
    let carried = owned(operands);
    signature("condition", condition, &carried, &[ArrayType::scalar(DType::Bool)])?;
    signature("body", body, &carried, &carried)?;
    Ok(carried)
}

pub(super) fn case(operands: &[&ArrayType], branches: &[Region]) -> Rule<Vec<ArrayType>> {
    require!(operands.first() == Some(&&ArrayType::scalar(DType::I32)), "the index must be an i32 scalar");
    let results: Vec<_> = branches.first().ok_or("there is no branch")?.output_types().cloned().collect();
    branches.iter().try_for_each(|branch| signature("branch", branch, &owned(&operands[1..]), &results))?;
    Ok(results)
}

pub(super) fn call(operands: &[&ArrayType], body: &Program, derivative: &Derivative) -> Rule<Vec<ArrayType>> {
    let (x, y) = (&owned(operands)[..], &Vec::from_iter(body.output_types().cloned())[..]);
    same_types("the body's inputs", x.iter(), body.input_types())?;
    let from = |first: usize| x.get(first..).ok_or_else(|| format!("does not take {} operands", x.len()));
    match *derivative {
        Derivative::Forward { captured, ref rule } => signature("rule", rule, &[x, y, from(captured)?].concat(), y)?,
        Derivative::Backward { captured, ref rule } => signature("rule", rule, &[x, y, y].concat(), from(captured)?)?,
        Derivative::Transpose(ref rule) => {
            let (residuals, tangents) = x.split_at(x.len().saturating_sub(rule.outputs().len()));
            signature("rule", rule, &[residuals, y].concat(), tangents)?;
        }
        Derivative::Plain | Derivative::Checkpoint | Derivative::Recomputation | Derivative::TooDeep => {}
    }
    Ok(y.to_vec())
}

pub(super) fn scan(
    operands: &[&ArrayType],
    body: &Program,
    length: usize,
    fixed: usize,
    carries: usize,
) -> Rule<Vec<ArrayType>> {
    require!(fixed + carries <= operands.len(), "does not take {} operands", operands.len());
    let (whole, sequences) = operands.split_at(fixed + carries);
    let mut inputs = owned(whole);
    for sequence in sequences {
        require!(sequence.shape.first() == Some(&length), "cannot take {length} steps along {sequence}");
        inputs.push(sequence.with_shape(&sequence.shape[1..]));
    }
    same_types("the body's inputs", inputs.iter(), body.input_types())?;
    same_types("the body's carries", whole[fixed..].iter().copied(), body.output_types().take(carries))?;
    let stacked = body.output_types().skip(carries).map(|ty| ty.with_shape([&[length], &ty.shape[..]].concat()));
    Ok(owned(&whole[fixed..]).into_iter().chain(stacked).collect())
}

pub(super) fn combines(combiner: &Program, arrays: &[&ArrayType]) -> Rule<()> {
    let dtypes = arrays.iter().map(|ty| ty.dtype);
    scalar_region("combiner", combiner, dtypes.clone().chain(dtypes.clone()), dtypes)
}

pub(super) fn scalar_region(
    role: &str,
    region: &Program,
    inputs: impl IntoIterator<Item = DType>,
    outputs: impl IntoIterator<Item = DType>,
) -> Rule<()> {
    let inputs: Vec<_> = inputs.into_iter().map(ArrayType::scalar).collect();
    signature(role, region, &inputs, &outputs.into_iter().map(ArrayType::scalar).collect::<Vec<_>>())?;
    for instruction in region.instructions() {
        let (op, scalar) =
            (&instruction.op, instruction.results.iter().all(|&value| region.ty(value).shape.is_empty()));
        let allowed = op.is_elementwise() || matches!(op, Op::Constant(_) | Op::Bitcast(_));
        require!(allowed && scalar, "the {role} may only hold elementwise ops on scalars, but holds {}", op.name());
    }
    Ok(())
}

fn signature(role: &str, region: &Program, inputs: &[ArrayType], outputs: &[ArrayType]) -> Rule<()> {
    same_types(format_args!("the {role}'s inputs"), inputs.iter(), region.input_types())?;
    same_types(format_args!("the {role}'s results"), outputs.iter(), region.output_types())
}
