//! A block at work: launches its kernels, and follows its loops and branches.

use std::ops::Range;
use std::time::Instant;

use einloom_core::{Array, ArrayType};
use einloom_graph::{Op, evaluate};
use einloom_loops::{ArrayId, Location, Statement};

use super::Pointers;
use super::block::Block;
use super::kernel::{Compiled, Workers};
use crate::RuntimeError;
use crate::interrupt::Watch;
use crate::profile::Tally;

/// A block, with its buffers bound.
pub(super) struct Frame<'a> {
    pub block: &'a Block,
    pub inputs: &'a [*mut u8],
    pub outputs: &'a [*mut u8],
    pub arena: *mut u8,
    pub workers: Workers,
    pub tallies: &'a [Tally],
}

impl<'a> Frame<'a> {
    /// Runs the steps. `bound` is empty, or what [`bind`](Self::bind) gave.
    ///
    /// # Safety
    /// Every pointer is to as many bytes as the plan says, and nothing else touches those that the plan writes.
    unsafe fn run(&self, bound: &[Pointers]) -> Result<(), RuntimeError> {
        // SAFETY: as the caller vouches.
        unsafe { self.run_part(0..self.block.steps.len(), bound) }
    }

    /// Runs these of the steps.
    ///
    /// # Safety
    /// As for [`run`](Self::run), and the earlier steps have run.
    pub unsafe fn run_part(&self, steps: Range<usize>, bound: &[Pointers]) -> Result<(), RuntimeError> {
        for (position, step) in steps.clone().zip(&self.block.steps[steps]) {
            // SAFETY: the plan gives each array a buffer of its size, and a step's sources and targets distinct ones,
            // but where a kernel overwrites a cell that it has just read. A nested plan's arrays are some of these.
            unsafe {
                match step {
                    Statement::Compute(kernel) => {
                        let timing = self.tallies.get(kernel.number).map(|tally| (tally, Instant::now()));
                        match bound.get(position) {
                            Some(arguments) => kernel.launch(arguments, self.workers),
                            None => kernel.launch(&self.pointers(&kernel.arguments), self.workers),
                        }
                        timing.inspect(|(tally, start)| tally.add(start.elapsed()));
                    }
                    &Statement::Copy { source, target } => {
                        self.pointer(target).copy_from(self.pointer(source), self.ty(source).bytes())
                    }
                    Statement::Opaque { op, operands, results } => self.call(op, operands, results)?,
                    Statement::While { condition, body, operands, carried, verdict, .. } => {
                        self.repeat(condition, body, operands, carried, *verdict)?;
                    }
                    Statement::Case { index, branches, operands, results } => {
                        let index = self.pointer(*index).cast::<u32>().read_unaligned() as usize;
                        let branch = &branches[index.min(branches.len() - 1)];
                        self.nested(branch, &self.pointers(operands), &self.pointers(results)).run(&[])?;
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn repeat(
        &self,
        condition: &Block,
        body: &Block,
        operands: &[ArrayId],
        carried: &[ArrayId],
        verdict: ArrayId,
    ) -> Result<(), RuntimeError> {
        let (inputs, mut outputs, verdict) = (self.pointers(operands), self.pointers(carried), [self.pointer(verdict)]);
        body.spares.iter().for_each(|&(alias, offset)| outputs[alias.output] = self.arena.wrapping_add(offset));
        let mut buffers = [(inputs.clone(), outputs.clone()), (inputs, outputs)];
        let (inputs, outputs) = &mut buffers[1];
        body.spares.iter().for_each(|(alias, _)| std::mem::swap(&mut inputs[alias.input], &mut outputs[alias.output]));
        // Finding a small kernel's arguments takes longer than running it, so that is done once for each turn.
        let turns = buffers.each_ref().map(|(inputs, outputs)| {
            [self.nested(condition, inputs, &verdict), self.nested(body, inputs, outputs)]
                .map(|frame| (frame.bind(), frame))
        });
        // SAFETY: a spare is of its carry's size, and no arena overlaps it while the loop runs.
        unsafe {
            let (mut turn, mut watch) = (0, Watch::default());
            while let [(test, condition), (step, body)] = &turns[turn]
                && condition.run(test).map(|()| verdict[0].read() != 0)?
            {
                body.run(step)?;
                watch.tick()?;
                turn ^= 1;
            }
            let inputs = &buffers[turn].0;
            for (alias, _) in &body.spares {
                let carry = operands[alias.input];
                self.pointer(carry).copy_from(inputs[alias.input], self.ty(carry).bytes());
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn call(&self, op: &Op, operands: &[ArrayId], results: &[ArrayId]) -> Result<(), RuntimeError> {
        let read = |&array: &ArrayId| {
            // SAFETY: the array's buffer holds that many initialised bytes, and no kernel is running.
            let bytes = unsafe { std::slice::from_raw_parts(self.pointer(array), self.ty(array).bytes()) };
            Array::from_bytes(self.ty(array).clone(), bytes)
        };
        let values = evaluate(op, &operands.iter().map(read).collect::<Result<Vec<_>, _>>()?)?;
        for (&result, value) in results.iter().zip(values) {
            assert_eq!(value.ty(), self.ty(result), "{} changed its mind about a result's type", op.name());
            let value = value.to_contiguous()?;
            let bytes = value.contiguous_bytes()?.expect("the array is contiguous");
            // SAFETY: the result's buffer is of this type, and the plan's to write.
            unsafe { self.pointer(result).copy_from(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }

    /// The arguments of each step that is a kernel.
    fn bind(&self) -> Vec<Pointers> {
        let arguments = |step: &Statement<Compiled, Block>| match step {
            Statement::Compute(kernel) => self.pointers(&kernel.arguments),
            _ => Pointers::new(),
        };
        self.block.steps.iter().map(arguments).collect()
    }

    fn nested(&self, block: &'a Block, inputs: &'a [*mut u8], outputs: &'a [*mut u8]) -> Frame<'a> {
        Frame { block, inputs, outputs, ..*self }
    }

    fn ty(&self, array: ArrayId) -> &ArrayType {
        &self.block.arrays[array.0].0
    }

    fn pointer(&self, array: ArrayId) -> *mut u8 {
        match &self.block.arrays[array.0].1 {
            &Location::Input(position) => self.inputs[position],
            &Location::Output(position) => self.outputs[position],
            &Location::Arena(offset) => self.arena.wrapping_add(self.block.base + offset),
            Location::Constant(value) => {
                let bytes = value.contiguous_bytes().ok().flatten().expect("constants were made dense");
                bytes.as_ptr().cast_mut()
            }
        }
    }

    fn pointers(&self, arrays: &[ArrayId]) -> Pointers {
        arrays.iter().map(|&array| self.pointer(array)).collect()
    }
}
