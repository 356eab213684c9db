//! Sorts, Fourier transforms and factorisations, by the routines that compiled programs call.

use einloom_core::{Array, ArrayType};

use super::elements::zeros;
use super::{EvalError, views};
use crate::{Op, routines};

pub(super) fn call(op: &Op, mut arrays: Vec<Array>, types: &[ArrayType]) -> Result<Vec<Array>, EvalError> {
    if types.iter().all(|ty| ty.shape.contains(&0)) {
        return Ok(types.iter().map(zeros).collect::<Result<_, _>>()?);
    }
    if !matches!(op, Op::Sort { .. } | Op::Fft { .. }) {
        return apply(op, &arrays);
    }
    let rank = arrays[0].shape().rank();
    for (axis, pass) in routines::passes(op, rank) {
        let swapped = |arrays: &[Array]| Vec::from_iter(arrays.iter().map(|array| views::swap(array, axis, rank - 1)));
        arrays = swapped(&apply(&pass, &swapped(&arrays))?);
    }
    Ok(arrays)
}

fn apply(op: &Op, operands: &[Array]) -> Result<Vec<Array>, EvalError> {
    let given = Vec::from_iter(operands.iter().map(Array::ty));
    let types = op.result_types(&given)?;
    Ok(routines::prepare(op, &given, &Vec::from_iter(&types))?.apply(operands, &types)?)
}
