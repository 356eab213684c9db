//! Runs a plan: finds memory for its arguments, results and workspace, and starts its outermost frame.
#![allow(unsafe_code)]

mod block;
mod borrowed;
mod frame;
mod kernel;

use std::cell::Cell;

use einloom_core::{Array, ArrayType, Storage};
use einloom_loops::{Place, Plan, Work};
use smallvec::SmallVec;

use self::block::{Block, Needs};
use self::frame::Frame;
use self::kernel::Workers;
use crate::profile::Tally;
use crate::{Backend, Convention, RuntimeError, pool};

type Pointers = SmallVec<[*mut u8; 16]>;

/// A plan with its kernels compiled.
pub(crate) struct Executor {
    block: Block,
    convention: Convention,
    needs: Needs,
}

impl Executor {
    pub fn new(
        mut plan: Plan,
        outputs: impl IntoIterator<Item = ArrayType>,
        backend: &dyn Backend,
    ) -> Result<Executor, RuntimeError> {
        backend.relocate(&mut plan);
        let convention = Convention::of(&plan, outputs);
        let mut needs = Needs::default();
        let block = Block::new(plan, 0, backend, &mut needs)?;
        Ok(Executor { block, convention, needs })
    }

    pub fn kernels(&self) -> &[Work] {
        &self.needs.kernels
    }

    pub fn footprint(&self) -> usize {
        self.needs.footprint
    }

    /// Runs on arguments of the program's types. The aliased ones then share storage with their results.
    /// With a tally for each kernel, launches are timed.
    pub fn run(&self, arguments: &mut [Array], threads: usize, tallies: &[Tally]) -> Result<Vec<Array>, RuntimeError> {
        if !self.convention.may_fail_late {
            return self.run_in_place(arguments, threads, tallies);
        }
        self.run_in_place(&mut arguments.to_vec(), threads, tallies)
    }

    fn run_in_place(
        &self,
        arguments: &mut [Array],
        threads: usize,
        tallies: &[Tally],
    ) -> Result<Vec<Array>, RuntimeError> {
        let mut inputs = Pointers::from_elem(std::ptr::null_mut(), arguments.len());
        for &position in &self.convention.consumed {
            inputs[position] = arguments[position].bytes_mut()?.as_mut_ptr();
        }
        let mut copies = Vec::new();
        for (input, argument) in inputs.iter_mut().zip(&*arguments).filter(|(input, _)| input.is_null()) {
            *input = match argument.contiguous_bytes()? {
                Some(bytes) => bytes.as_ptr().cast_mut(),
                None => {
                    let mut copy = argument.to_contiguous()?;
                    let pointer = copy.bytes_mut()?.as_mut_ptr();
                    copies.push(copy);
                    pointer
                }
            };
        }
        let (mut results, mut outputs) = (Vec::with_capacity(self.convention.outputs.len()), Pointers::new());
        for (ty, argument) in &self.convention.outputs {
            let (result, pointer) = match *argument {
                Some(position) => (arguments[position].clone(), inputs[position]),
                None => {
                    let mut storage = Storage::recycled(ty.bytes())?;
                    let pointer = storage.bytes_mut()?.as_mut_ptr();
                    (Array::from_storage(ty.clone(), storage), pointer)
                }
            };
            results.push(result);
            outputs.push(pointer);
        }
        // SAFETY: the pointers are to live, dense arrays of the planned types. Those that the plan writes, which are
        // the aliased inputs and the outputs, have no other owner.
        unsafe { self.start(&inputs, &outputs, threads, tallies, || self.convention.forfeit(arguments)) }
            .map(|()| results)
    }

    /// Runs the plan, and calls `spoil` if it fails once it has begun to overwrite arguments.
    ///
    /// # Safety
    /// As for [`Frame::run_part`].
    unsafe fn start(
        &self,
        inputs: &[*mut u8],
        outputs: &[*mut u8],
        threads: usize,
        tallies: &[Tally],
        spoil: impl FnOnce(),
    ) -> Result<(), RuntimeError> {
        // A custom op may run a program of its own meanwhile, which then finds no workspace and makes one.
        thread_local!(static WORKSPACE: Cell<Option<Storage>> = const { Cell::new(None) });
        let Needs { arena_bytes, scratch_bytes, .. } = self.needs;
        let threads = threads.min(self.needs.threads).clamp(1, pool::MAX_THREADS);
        let bytes =
            arena_bytes.saturating_add(threads.saturating_mul(scratch_bytes)).saturating_add(Place::SLACK_BYTES);
        let mut workspace =
            WORKSPACE.take().filter(|kept| kept.len() >= bytes).unwrap_or_else(|| Storage::zeros(bytes));
        let scratch = workspace.bytes_mut()?.as_mut_ptr();
        let arena = scratch.wrapping_add(threads * scratch_bytes);
        let frame = Frame {
            block: &self.block,
            inputs,
            outputs,
            arena,
            workers: Workers { threads, scratch, scratch_bytes },
            tallies,
        };
        let (harmless, all) = (self.convention.harmless_steps, self.block.steps.len());
        // SAFETY: the caller vouches for the inputs and the outputs, and the workspace has no other owner.
        let outcome = unsafe {
            frame.run_part(0..harmless, &[]).and_then(|()| frame.run_part(harmless..all, &[]).inspect_err(|_| spoil()))
        };
        WORKSPACE.set(Some(workspace));
        outcome
    }
}
