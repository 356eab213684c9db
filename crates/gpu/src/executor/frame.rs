//! A block at work: queues its kernels, and follows its loops and branches.

use std::ops::Range;
use std::sync::Arc;

use einloom_core::{Array, ArrayType};
use einloom_graph::{Op, evaluate};
use einloom_loops::{ArrayId, Statement};
use einloom_runtime::{RuntimeError, Watch};

use super::block::{Block, Home};
use super::queue::Queue;
use crate::Buffer;

type Handle<'a> = &'a Arc<dyn Buffer>;

/// A block, with its buffers bound.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub block: &'a Block,
    pub inputs: &'a [Handle<'a>],
    pub outputs: &'a [Handle<'a>],
    pub slots: &'a [Handle<'a>],
}

impl<'a> Frame<'a> {
    fn run(self, queue: &mut Queue<'_>) -> Result<(), RuntimeError> {
        self.run_part(0..self.block.steps.len(), queue)
    }

    pub fn run_part(self, steps: Range<usize>, queue: &mut Queue<'_>) -> Result<(), RuntimeError> {
        for step in &self.block.steps[steps] {
            match step {
                Statement::Compute(kernel) => {
                    queue.launch(kernel, kernel.arguments.iter().map(|&array| self.buffer(array).clone()).collect())?;
                }
                &Statement::Copy { source, target } => {
                    queue.copy(self.buffer(source), self.buffer(target), self.ty(source).bytes())?;
                }
                Statement::Opaque { op, operands, results } => self.call(op, operands, results, queue)?,
                Statement::While { condition, body, operands, carried, verdict, turns } => {
                    // Asking the device stops the host until it has caught up.
                    let verdict = self.buffer(*verdict);
                    let goes_on = |turn, inputs: &[Handle], queue: &mut Queue| match *turns {
                        Some(turns) => Ok(turn < turns),
                        None => {
                            Frame { block: condition, inputs, outputs: &[verdict], slots: self.slots }.run(queue)?;
                            Ok(queue.read_scalar(verdict)? != [0])
                        }
                    };
                    self.repeat(body, operands, carried, goes_on, queue)?;
                }
                Statement::Case { index, branches, operands, results } => {
                    let index = u32::from_le_bytes(queue.read_scalar(self.buffer(*index))?) as usize;
                    let block = &branches[index.min(branches.len() - 1)];
                    Frame { block, inputs: &self.buffers(operands), outputs: &self.buffers(results), ..self }
                        .run(queue)?;
                }
            }
        }
        Ok(())
    }

    fn repeat(
        self,
        body: &Block,
        operands: &[ArrayId],
        carried: &[ArrayId],
        goes_on: impl Fn(usize, &[Handle], &mut Queue) -> Result<bool, RuntimeError>,
        queue: &mut Queue<'_>,
    ) -> Result<(), RuntimeError> {
        let (mut inputs, mut outputs) = (self.buffers(operands), self.buffers(carried));
        body.spares.iter().for_each(|&(alias, slot)| outputs[alias.output] = self.slots[slot]);
        let (mut turn, mut watch) = (0, Watch::default());
        while goes_on(turn, &inputs, queue)? {
            Frame { block: body, inputs: &inputs, outputs: &outputs, ..self }.run(queue)?;
            body.spares
                .iter()
                .for_each(|(alias, _)| std::mem::swap(&mut inputs[alias.input], &mut outputs[alias.output]));
            watch.tick()?;
            turn += 1;
        }
        for (alias, _) in &body.spares {
            let carry = operands[alias.input];
            queue.copy(inputs[alias.input], self.buffer(carry), self.ty(carry).bytes())?;
        }
        Ok(())
    }

    /// Runs a routine of the host's on copies.
    fn call(
        self,
        op: &Op,
        operands: &[ArrayId],
        results: &[ArrayId],
        queue: &mut Queue<'_>,
    ) -> Result<(), RuntimeError> {
        let mut copies = Vec::from_iter(operands.iter().map(|&array| Array::zeros(self.ty(array).clone())));
        for (&operand, copy) in operands.iter().zip(&mut copies) {
            queue.read(self.buffer(operand), copy.bytes_mut()?)?;
        }
        for (&result, value) in results.iter().zip(evaluate(op, &copies)?) {
            assert_eq!(value.ty(), self.ty(result), "{} changed its mind about a result's type", op.name());
            let value = value.to_contiguous()?;
            queue.write(self.buffer(result), value.contiguous_bytes()?.expect("the array is contiguous"))?;
        }
        Ok(())
    }

    fn array(self, array: ArrayId) -> &'a (ArrayType, Home) {
        self.block.arrays[array.0].as_ref().expect("a step touches the array")
    }

    fn ty(self, array: ArrayId) -> &'a ArrayType {
        &self.array(array).0
    }

    fn buffer(self, array: ArrayId) -> Handle<'a> {
        match &self.array(array).1 {
            &Home::Input(position) => self.inputs[position],
            &Home::Output(position) => self.outputs[position],
            &Home::Slot(position) => self.slots[position],
            Home::Constant(allocation) => allocation.buffer(),
        }
    }

    fn buffers(self, arrays: &[ArrayId]) -> Vec<Handle<'a>> {
        arrays.iter().map(|&array| self.buffer(array)).collect()
    }
}
