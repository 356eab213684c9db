//! Loops and branches.

use einloom_core::{Array, ArrayType, Layout};

use super::elements::{Writer, zeros};
use super::{Allocated, EvalError, run, views};
use crate::{Direction, Program, Region};

pub(super) fn repeat(condition: &Program, body: &Program, mut carried: Vec<Array>) -> Result<Vec<Array>, EvalError> {
    while run(condition, carried.clone())?[0].get(&[]).to() {
        carried = run(body, carried)?;
    }
    Ok(carried)
}

pub(super) fn case(branches: &[Region], mut operands: Vec<Array>) -> Result<Vec<Array>, EvalError> {
    let index = usize::try_from(operands.remove(0).get(&[]).to_integer()).unwrap_or(usize::MAX);
    run(&branches[index.min(branches.len() - 1)], operands)
}

pub(super) fn scan(
    body: &Program,
    length: usize,
    constants: usize,
    carries: usize,
    direction: Direction,
    mut operands: Vec<Array>,
    types: &[ArrayType],
) -> Result<Vec<Array>, EvalError> {
    let sequences = operands.split_off(constants + carries);
    let mut carried = operands.split_off(constants);
    let mut stacks = types[carries..].iter().map(zeros).collect::<Allocated<Vec<_>>>()?;
    let mut writers = Writer::all(&mut stacks)?;
    for step in 0..length {
        let index = if direction == Direction::Forward { step } else { length - 1 - step };
        let slices = sequences.iter().map(|sequence| views::row(sequence, index));
        carried = run(body, operands.iter().cloned().chain(carried).chain(slices).collect())?;
        for (writer, slice) in writers.iter_mut().zip(carried.split_off(carries)) {
            writer.place(&slice, &Layout { offset: index * slice.shape().numel(), ..Layout::row_major(slice.shape()) });
        }
    }
    carried.append(&mut stacks);
    Ok(carried)
}
