//! Partial evaluation: parts what some of a program's inputs determine, which is *early*, from what is *late*.

use super::control::fission;
use crate::marks::{either, marked, not};
use crate::{Binary, Builder, Instruction, Op, Program, Unary, ValueId, Values};

/// A program in two parts. The *residuals* are the values that the first part passes to the second.
pub(super) struct Split {
    /// From the early inputs to `(early outputs..., residuals...)`.
    pub known: Program,
    /// From `(residuals..., inputs that are late or at hand...)` to the late outputs.
    pub unknown: Program,
}

impl Split {
    /// The first part without its residuals.
    pub(super) fn known_alone(&self, late_outputs: &[bool]) -> Program {
        let early = late_outputs.iter().filter(|&&late| !late).count();
        self.known.with_outputs(&Vec::from_iter((0..self.known.outputs().len()).map(|output| output < early)))
    }
}

/// Splits `program`. Every output that depends on a late input must be marked as late.
///
/// Within a loop or a branch, residuals cost memory. There, `at_hand` marks the inputs that the second part can have
/// for nothing, and it computes again whatever is cheaper to compute than to keep.
pub(super) fn split(program: &Program, late_inputs: &[bool], late_outputs: &[bool], at_hand: Option<&[bool]>) -> Split {
    let has_control = program.instructions().iter().any(|instruction| instruction.op.is_control());
    let separated = has_control.then(|| fission::separate(program, late_inputs));
    cut(separated.as_deref().unwrap_or(program), late_inputs, late_outputs, at_hand, |_| false)
}

/// Splits a loop's body into what its first `constants` inputs determine, and a step that gives all the outputs.
///
/// Calls stay in the step, since a custom rule for each step is not one for their sum.
pub(super) fn hoist(body: &Program, constants: usize) -> Split {
    let varies = Vec::from_iter((0..body.inputs().len()).map(|input| input >= constants));
    cut(body, &varies, &vec![true; body.outputs().len()], Some(&varies), Op::is_control)
}

/// As [`split`], with each instruction whole. It is late if an operand is, or if `stays_late` holds of its op.
fn cut(
    program: &Program,
    late_inputs: &[bool],
    late_outputs: &[bool],
    at_hand: Option<&[bool]>,
    stays_late: fn(&Op) -> bool,
) -> Split {
    let mut is_late = vec![false; program.value_count()];
    marked(program.inputs(), late_inputs).iter().for_each(|value| is_late[value.index()] = true);
    let (late, early): (Vec<_>, Vec<_>) = program.instructions().iter().partition(|instruction| {
        let waits = stays_late(&instruction.op) || instruction.operands.iter().any(|value| is_late[value.index()]);
        instruction.results.iter().for_each(|value| is_late[value.index()] = waits);
        waits
    });
    let (early_outputs, late_outputs) =
        (marked(program.outputs(), &not(late_outputs)), marked(program.outputs(), late_outputs));
    let passed = marked(program.inputs(), &either(late_inputs, at_hand.unwrap_or(late_inputs)));

    let mut needed = vec![false; program.value_count()];
    late.iter().flat_map(|step| &step.operands).chain(&late_outputs).for_each(|value| needed[value.index()] = true);
    let mut second = late;
    if at_hand.is_some() {
        let mut repeated = Vec::new();
        for instruction in worth_repeating(program, &early, &passed).into_iter().rev() {
            if needed[instruction.results[0].index()] {
                instruction.operands.iter().for_each(|value| needed[value.index()] = true);
                repeated.push(instruction);
            }
        }
        second.splice(..0, repeated.into_iter().rev());
    }
    second.iter().flat_map(|step| &step.results).chain(&passed).for_each(|value| needed[value.index()] = false);
    let residuals = marked(&Vec::from_iter((0..).map(ValueId).take(needed.len())), &needed);

    let early_inputs = marked(program.inputs(), &not(late_inputs));
    Split {
        known: extract(program, &early_inputs, &early, &[&early_outputs[..], &residuals].concat()),
        unknown: extract(program, &[residuals, passed].concat(), &second, &late_outputs),
    }
}

/// The cheap instructions whose result follows from the `free` values and at most one other, which is no larger.
fn worth_repeating<'p>(program: &Program, early: &[&'p Instruction], free: &[ValueId]) -> Vec<&'p Instruction> {
    let bytes = |value: ValueId| program.ty(value).shape.numel() * program.ty(value).dtype.size();
    // For each value, the one that must be kept to have it.
    let mut kept = Vec::from_iter((0..).map(ValueId).map(Some).take(program.value_count()));
    free.iter().for_each(|value| kept[value.index()] = None);
    let repeats = |Instruction { op, operands, results }: &&Instruction| {
        let mut roots = operands.iter().filter_map(|value| kept[value.index()]);
        let root = roots.next();
        let pays = is_cheap(op)
            && root.is_none_or(|root| bytes(root) <= bytes(results[0]) && roots.all(|other| other == root));
        if pays {
            kept[results[0].index()] = root;
        }
        pays
    };
    early.iter().copied().filter(repeats).collect()
}

/// Whether an op takes less time than storing and loading its result.
fn is_cheap(op: &Op) -> bool {
    match op {
        Op::Unary(function) => matches!(function, Unary::Neg | Unary::Abs | Unary::Sign | Unary::Not),
        Op::Binary(function) => {
            matches!(
                function,
                Binary::Add | Binary::Sub | Binary::Mul | Binary::Max | Binary::Min | Binary::And | Binary::Or
            )
        }
        Op::Constant(_) | Op::Iota { .. } => true,
        Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Reverse(_) | Op::Slice { .. } => true,
        _ => op.is_elementwise(),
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
