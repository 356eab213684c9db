//! Partial evaluation: parts what a program's first inputs determine from what needs the others too.

use crate::{Builder, Instruction, Program, ValueId, Values};

/// A program in two parts. The *residuals* are the values that the first part passes to the second.
#[derive(Clone, Debug)]
pub struct Split {
    /// From the known inputs to `(known outputs..., residuals...)`.
    pub known: Program,
    /// From `(residuals..., other inputs...)` to the other outputs.
    pub unknown: Program,
}

/// Splits `program` between its first `known_inputs` inputs and the rest.
///
/// # Panics
/// If one of the first `known_outputs` outputs depends on one of the rest.
pub fn split(program: &Program, known_inputs: usize, known_outputs: usize) -> Split {
    let (early_inputs, late_inputs) = program.inputs().split_at(known_inputs);
    let (early_outputs, late_outputs) = program.outputs().split_at(known_outputs);
    let mut is_late = vec![false; program.value_count()];
    late_inputs.iter().for_each(|value| is_late[value.index()] = true);
    let (late, early): (Vec<_>, Vec<_>) = program.instructions().iter().partition(|instruction| {
        let waits = instruction.operands.iter().any(|value| is_late[value.index()]);
        instruction.results.iter().for_each(|value| is_late[value.index()] = waits);
        waits
    });

    let read_late = late.iter().flat_map(|instruction| &instruction.operands).chain(late_outputs);
    let residuals: Vec<ValueId> =
        read_late.copied().filter(|value| !std::mem::replace(&mut is_late[value.index()], true)).collect();
    Split {
        known: extract(program, early_inputs, &early, &[early_outputs, &residuals].concat()),
        unknown: extract(program, &[&residuals, late_inputs].concat(), &late, late_outputs),
    }
}

/// Some of a program's instructions, as a program of their own.
fn extract(program: &Program, inputs: &[ValueId], instructions: &[&Instruction], outputs: &[ValueId]) -> Program {
    let mut builder = Builder::new();
    let mut copies = vec![None; program.value_count()];
    let copied = |copies: &[Option<ValueId>], values: &[ValueId]| -> Values {
        values.iter().map(|value| copies[value.index()].expect("a part reads only its own values")).collect()
    };
    inputs.iter().for_each(|&input| copies[input.index()] = Some(builder.input(program.ty(input).clone())));
    for Instruction { op, operands, results } in instructions {
        let new = builder.apply_many(op.clone(), &copied(&copies, operands)).expect("the program is well typed");
        results.iter().zip(new).for_each(|(result, copy)| copies[result.index()] = Some(copy));
    }
    builder.finish(&copied(&copies, outputs))
}
