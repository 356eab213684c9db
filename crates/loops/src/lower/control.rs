//! Loops and branches: each region becomes a routine of its own.

use einloom_core::{ArrayType, DType};
use einloom_graph::{Program, Region, counted_turns};

use super::{Lowering, TooMuchWork, lower, lower_to};
use crate::{Alias, ArrayId, Statement};

impl Lowering {
    /// Values that the body passes on unchanged are only read. The others are copied once, and updated in place.
    pub(super) fn repeat(
        &mut self,
        condition: &Program,
        body: &Program,
        operands: &[ArrayId],
        results: &mut [ArrayId],
    ) -> Result<(), TooMuchWork> {
        let turns = counted_turns(condition, body, |position| self.splats.get(&operands[position]).copied());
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
        let processor = self.routine.processor;
        let (condition, body) =
            (lower(condition, &[], 0, processor)?, lower_to(body, &outputs, &aliases, 0, processor)?);
        self.routine.statements.push(Statement::While {
            condition,
            body,
            operands: results.to_vec(),
            carried,
            verdict,
            turns,
        });
        Ok(())
    }

    pub(super) fn case(
        &mut self,
        branches: &[Region],
        operands: &[ArrayId],
        results: &[ArrayId],
    ) -> Result<(), TooMuchWork> {
        self.expose(&[operands, results].concat());
        let branches =
            branches.iter().map(|branch| lower(branch, &[], 0, self.routine.processor)).collect::<Result<_, _>>()?;
        let (index, operands, results) = (operands[0], operands[1..].to_vec(), results.to_vec());
        self.routine.statements.push(Statement::Case { index, branches, operands, results });
        Ok(())
    }
}
