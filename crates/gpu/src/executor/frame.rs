//! A block at work: queues its kernels, and follows its loops and branches.

use std::sync::Arc;

use einloom_core::{Array, ArrayType};
use einloom_graph::{Op, evaluate};
use einloom_loops::{ArrayId, Swap, Tree, Turns};
use einloom_runtime::{RuntimeError, Watch};

use super::block::{Action, Block, Home};
use super::queue::Queue;
use crate::{Allocation, Buffer};

type Handle<'a> = &'a Arc<dyn Buffer>;

/// A block, with its buffers bound.
pub(super) struct Frame<'a> {
    block: &'a Block,
    /// Where each buffer that the steps touch is now.
    handles: Vec<Option<Handle<'a>>>,
    /// The arguments that no step writes, and that the host has too.
    on_host: &'a [Option<Array>],
}

impl<'a> Frame<'a> {
    pub fn new(
        block: &'a Block,
        [inputs, outputs, slots]: [&'a [Arc<Allocation>]; 3],
        on_host: &'a [Option<Array>],
    ) -> Frame<'a> {
        let handle = |home: &'a Home| match home {
            &Home::Input(position) => inputs[position].buffer(),
            &Home::Output(position) => outputs[position].buffer(),
            &Home::Slot(position) => slots[position].buffer(),
            Home::Constant(allocation) => allocation.buffer(),
        };
        Frame { block, handles: block.homes.iter().map(|home| home.as_ref().map(handle)).collect(), on_host }
    }

    pub fn run(&mut self, steps: &[Tree<Action>], queue: &mut Queue<'_>) -> Result<(), RuntimeError> {
        for step in steps {
            match step {
                Tree::Leaf(Action::Launch(kernel)) => {
                    queue.launch(kernel, kernel.arguments.iter().map(|&array| self.buffer(array).clone()).collect())?;
                }
                &Tree::Leaf(Action::Copy { source, target }) => {
                    queue.copy(self.buffer(source), self.buffer(target), self.ty(source).bytes())?;
                }
                Tree::Leaf(Action::Call { op, operands, results }) => self.call(op, operands, results, queue)?,
                Tree::Loop { turns, body, swaps } => self.repeat(turns, body, swaps, queue)?,
                Tree::Case { index, branches } => {
                    let index = u32::from_le_bytes(queue.read_scalar(self.buffer(*index))?) as usize;
                    self.run(&branches[index.min(branches.len() - 1)], queue)?;
                }
            }
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        turns: &Turns<Action>,
        body: &[Tree<Action>],
        swaps: &[Swap],
        queue: &mut Queue<'_>,
    ) -> Result<(), RuntimeError> {
        let (mut done, mut watch) = (0, Watch::default());
        while match turns {
            Turns::Counted(count) => done < count.turns,
            // Asking the device stops the host until it has caught up.
            Turns::While { test, verdict } => {
                self.run(test, queue)?;
                queue.read_scalar(self.buffer(*verdict))? != [0]
            }
        } {
            self.run(body, queue)?;
            swaps.iter().for_each(|swap| self.swap(swap));
            watch.tick()?;
            done += 1;
        }
        for swap in swaps.iter().filter(|_| done % 2 == 1) {
            self.swap(swap);
            queue.copy(self.buffer(swap.spare), self.buffer(swap.carry), self.ty(swap.carry).bytes())?;
        }
        Ok(())
    }

    fn swap(&mut self, Swap { carry, spare }: &Swap) {
        let [carry, spare] = [carry, spare].map(|array| self.block.arrays[array.0].1);
        self.handles.swap(carry.0, spare.0);
    }

    /// Runs a routine of the host's on copies.
    fn call(
        &self,
        op: &Op,
        operands: &[ArrayId],
        results: &[ArrayId],
        queue: &mut Queue<'_>,
    ) -> Result<(), RuntimeError> {
        let copies = operands.iter().map(|&array| self.fetch(array, queue)).collect::<Result<Vec<_>, _>>()?;
        for (&result, value) in results.iter().zip(evaluate(op, &copies)?) {
            assert_eq!(value.ty(), self.ty(result), "{} changed its mind about a result's type", op.name());
            let value = value.to_contiguous()?;
            queue.write(self.buffer(result), value.contiguous_bytes()?.expect("the array is contiguous"))?;
        }
        Ok(())
    }

    /// The elements of an array, for which the device is waited for only if the host lacks them.
    fn fetch(&self, array: ArrayId, queue: &mut Queue<'_>) -> Result<Array, RuntimeError> {
        let (ty, buffer) = &self.block.arrays[array.0];
        if let Some(Home::Input(position)) = self.block.homes[buffer.0]
            && let Some(argument) = self.on_host[position].as_ref().filter(|argument| argument.ty() == ty)
        {
            return Ok(argument.to_contiguous()?);
        }
        let mut copy = Array::zeros(ty.clone());
        queue.read(self.buffer(array), copy.bytes_mut()?)?;
        Ok(copy)
    }

    fn ty(&self, array: ArrayId) -> &'a ArrayType {
        &self.block.arrays[array.0].0
    }

    fn buffer(&self, array: ArrayId) -> Handle<'a> {
        self.handles[self.block.arrays[array.0].1.0].expect("a step touches the array")
    }
}
