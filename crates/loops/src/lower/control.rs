//! Loops and branches: each region becomes a routine of its own.

use einloom_core::{ArrayType, DType};
use einloom_graph::rewrite::Interval;
use einloom_graph::{Builder, Counting, Op, Program, Region, ValueId, counting, rewrite};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lowering, TooMuchWork, lower, lower_to};
use crate::{Alias, ArrayId, Count, Statement};

impl Lowering {
    /// Values that the body passes on unchanged are only read. The others are copied once, and updated in place.
    pub(super) fn repeat(
        &mut self,
        condition: &Program,
        body: &Program,
        operands: &[ArrayId],
        results: &mut [ArrayId],
    ) -> Result<(), TooMuchWork> {
        let counted = counting(condition, body, |position| self.splats.get(&operands[position]).copied());
        let within = |(position, &operand)| Interval::carried(condition, body, position, self.interval(operand));
        let intervals = Vec::from_iter(operands.iter().enumerate().map(within));
        let (mut carried, mut outputs, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (&operand, result)) in operands.iter().zip(results.iter_mut()).enumerate() {
            if body.inputs()[position] == body.outputs()[position] {
                *result = operand;
            } else {
                self.initialize(operand, *result);
                aliases.push(Alias { input: position, output: outputs.len() });
                outputs.push(body.outputs()[position]);
                carried.push(*result);
            }
        }
        let verdict = self.temporary(ArrayType::scalar(DType::Bool));
        self.expose(&[results, &[verdict][..]].concat());
        let (processor, is_masked) = (self.routine.processor, rewrite::is_masked(condition, body));
        let is_fixed =
            |(&operand, &result): (&ArrayId, &ArrayId)| operand == result && self.routine.arrays[operand].fixed;
        let fixed = Vec::from_iter(operands.iter().zip(&*results).map(is_fixed));
        let condition = lower(condition, &[], 0, processor)?;
        let body = lower_to(body, &outputs, &aliases, &fixed, processor, &intervals)?;
        self.routine.statements.push(Statement::While {
            condition,
            body,
            operands: results.to_vec(),
            carried,
            verdict,
            is_masked,
            count: counted.map(|Counting { turns, counter, first }| Count { turns, counter: results[counter], first }),
        });
        Ok(())
    }

    /// A result that some branch passes on, or writes only a part of, starts as that operand and is updated in place.
    pub(super) fn case(
        &mut self,
        branches: &[Region],
        operands: &[ArrayId],
        results: &[ArrayId],
    ) -> Result<(), TooMuchWork> {
        let (index, mut aliases) = (operands[0], Vec::<Alias>::new());
        let (branches, mut operands) = taking_each_once(branches, &operands[1..]);
        for (output, &result) in results.iter().enumerate() {
            let kept = branches.iter().find_map(|branch| updated_input(branch, branch.outputs()[output]));
            if let Some(input) = kept.filter(|&input| aliases.iter().all(|alias| alias.input != input)) {
                self.initialize(std::mem::replace(&mut operands[input], result), result);
                aliases.push(Alias { input, output });
            }
        }
        self.expose(&[&[index], &operands[..], results].concat());
        let branches = branches.iter().map(|branch| lower(branch, &aliases, 0, self.routine.processor));
        let (branches, results) = (branches.collect::<Result<_, _>>()?, results.to_vec());
        self.routine.statements.push(Statement::Case { index, branches, operands, results });
        Ok(())
    }
}

/// The same branches without the inputs that repeat an operand, and the operands that are left.
fn taking_each_once(branches: &[Region], operands: &[ArrayId]) -> (Vec<Region>, Vec<ArrayId>) {
    let mut seen = FxHashSet::default();
    let distinct = Vec::from_iter(operands.iter().copied().filter(|&operand| seen.insert(operand)));
    let narrowed = |branch: &Region| {
        let (mut builder, mut inputs) = (Builder::new(), FxHashMap::default());
        let mut input = |(&operand, ty): (&ArrayId, &ArrayType)| {
            *inputs.entry(operand).or_insert_with(|| builder.input(ty.clone()))
        };
        let arguments = Vec::from_iter(operands.iter().zip(branch.input_types()).map(&mut input));
        let outputs = builder.inline(branch, &arguments).expect("one array has one type");
        Region::new(builder.finish(&outputs))
    };
    (
        if distinct.len() == operands.len() { branches.to_vec() } else { branches.iter().map(narrowed).collect() },
        distinct,
    )
}

/// The position of the input that `value` is, but for what scatters, loops and branches may have written over it.
fn updated_input(program: &Program, mut value: ValueId) -> Option<usize> {
    for instruction in program.instructions().iter().rev() {
        let Some(result) = instruction.results.iter().position(|&result| result == value) else { continue };
        value = instruction.operands[match &instruction.op {
            Op::Scatter { .. } | Op::While { .. } => result,
            Op::Case(branches) => 1 + branches.iter().find_map(|it| updated_input(it, it.outputs()[result]))?,
            _ => return None,
        }];
    }
    program.inputs().iter().position(|&input| input == value)
}
