//! Builds a program one checked instruction at a time.

use einloom_core::{Array, ArrayType};
use smallvec::SmallVec;

use crate::{Instruction, Op, Program, TypeError, ValueId, Values};

/// A program under construction. Inputs may be added at any time.
#[derive(Debug, Default)]
pub struct Builder {
    program: Program,
}

impl Builder {
    /// An empty program.
    pub fn new() -> Builder {
        Builder::default()
    }

    /// Adds an argument.
    pub fn input(&mut self, ty: ArrayType) -> ValueId {
        let value = self.define(ty);
        self.program.inputs.push(value);
        value
    }

    /// Adds a constant.
    pub fn constant(&mut self, value: impl Into<Array>) -> ValueId {
        self.apply(Op::Constant(value.into()), &[]).expect("an array has a valid type")
    }

    /// Applies a primitive that has one result.
    pub fn apply(&mut self, op: Op, operands: &[ValueId]) -> Result<ValueId, TypeError> {
        let results = self.apply_many(op, operands)?;
        assert_eq!(results.len(), 1, "use `apply_many` for a primitive without exactly one result");
        Ok(results[0])
    }

    /// Applies a primitive, if its shape rule allows these operands.
    pub fn apply_many(&mut self, op: Op, operands: &[ValueId]) -> Result<Values, TypeError> {
        let types = op.result_types(&operands.iter().map(|&value| self.ty(value)).collect::<SmallVec<[_; 4]>>())?;
        let results: Values = types.into_iter().map(|ty| self.define(ty)).collect();
        self.program.instructions.push(Instruction { op, operands: operands.into(), results: results.clone() });
        Ok(results)
    }

    /// Copies in the instructions of `callee`, applied to `arguments`, and returns its results.
    pub fn inline(&mut self, callee: &Program, arguments: &[ValueId]) -> Result<Vec<ValueId>, TypeError> {
        let given: Vec<&ArrayType> = arguments.iter().map(|&value| self.ty(value)).collect();
        callee.check_arguments(&given)?;
        let mut renamed = vec![ValueId(u32::MAX); callee.value_count()];
        for (input, &argument) in callee.inputs().iter().zip(arguments) {
            renamed[input.index()] = argument;
        }
        for Instruction { op, operands, results } in callee.instructions() {
            let operands: Values = operands.iter().map(|operand| renamed[operand.index()]).collect();
            for (result, copy) in results.iter().zip(self.apply_many(op.clone(), &operands)?) {
                renamed[result.index()] = copy;
            }
        }
        Ok(callee.outputs().iter().map(|output| renamed[output.index()]).collect())
    }

    /// The type of a value.
    pub fn ty(&self, value: ValueId) -> &ArrayType {
        self.program.ty(value)
    }

    /// The program that gives `outputs`.
    pub fn finish(mut self, outputs: &[ValueId]) -> Program {
        self.program.outputs = outputs.to_vec();
        self.program
    }

    fn define(&mut self, ty: ArrayType) -> ValueId {
        let value = ValueId(u32::try_from(self.program.types.len()).expect("a program has under 2^32 values"));
        self.program.types.push(ty);
        value
    }
}
