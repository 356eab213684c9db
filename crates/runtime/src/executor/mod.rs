//! Runs a plan: finds memory for its arguments, results and workspace, and starts its frame.
#![allow(unsafe_code)]

mod action;
mod borrowed;
mod call;
mod copy;
mod frame;
mod idle;
mod kernel;
mod routine;

use std::sync::Arc;

use einloom_core::{AllocationError, Array, Storage};
use einloom_loops::{Buffer, BufferId, Location, Place, Plan, Tree, Work};
use smallvec::SmallVec;

use self::action::{Action, Needs};
use self::frame::Frame;
use self::idle::WORKSPACE;
pub use self::idle::free_idle_memory;
use self::kernel::Workers;
use crate::profile::Tally;
use crate::{Backend, Convention, RuntimeError, pool};

type Pointers = SmallVec<[*mut u8; 16]>;

/// A plan with its kernels compiled.
pub(crate) struct Executor {
    steps: Vec<Tree<Action>>,
    /// The buffer of each array.
    arrays: Vec<BufferId>,
    buffers: Vec<Buffer>,
    convention: Convention,
    needs: Needs,
}

impl Executor {
    pub fn new(mut plan: Plan, backend: &dyn Backend) -> Result<Executor, RuntimeError> {
        backend.relocate(&mut plan);
        let convention = Convention::of(&plan);
        let mut needs = Needs { arena_bytes: plan.arena_bytes, ..Needs::default() };
        let steps = std::mem::take(&mut plan.steps);
        let steps = Tree::try_map(steps, &mut |step| Action::new(step, &plan, backend, &mut needs))?;
        for Buffer { location, .. } in &mut plan.buffers {
            if let Location::Constant(value) = location {
                *value = value.to_contiguous()?;
                needs.footprint += value.storage().bytes()?.len();
            }
        }
        needs.footprint += size_of_val(&plan.buffers[..]);
        let copied = Tree::nodes(&steps).flat_map(|step| match step {
            Tree::Leaf(Action::Copy { source, .. }) => Some(plan.buffers[source.0].bytes),
            Tree::Loop { swaps, .. } => swaps.iter().map(|swap| plan.ty(swap.carry).bytes()).max(),
            _ => None,
        });
        needs.threads = copied.map(copy::useful_threads).fold(needs.threads, usize::max);
        let arrays = plan.arrays.into_iter().map(|(_, buffer)| buffer).collect();
        Ok(Executor { steps, arrays, buffers: plan.buffers, convention, needs })
    }

    pub fn kernels(&self) -> &[Work] {
        &self.needs.kernels
    }

    pub fn footprint(&self) -> usize {
        self.needs.footprint
    }

    /// Runs on arguments of the program's types, and on what its prelude has `prepared`. The aliased arguments then
    /// share storage with their results. With a tally for each kernel, launches are timed.
    pub fn run(
        &self,
        arguments: &mut [Array],
        prepared: &[Arc<Array>],
        threads: usize,
        tallies: &[Tally],
    ) -> Result<Vec<Array>, RuntimeError> {
        if !self.convention.may_fail_late {
            return self.run_in_place(arguments, prepared, threads, tallies, Storage::recycled);
        }
        self.run_in_place(&mut arguments.to_vec(), prepared, threads, tallies, Storage::recycled)
    }

    /// As [`run`](Self::run), for results that will stay for long.
    pub fn run_lasting(&self, arguments: &[Array], threads: usize) -> Result<Vec<Array>, RuntimeError> {
        self.run_in_place(&mut arguments.to_vec(), &[], threads, &[], Storage::lasting)
    }

    fn run_in_place(
        &self,
        arguments: &mut [Array],
        prepared: &[Arc<Array>],
        threads: usize,
        tallies: &[Tally],
        allocate: fn(usize) -> Result<Storage, AllocationError>,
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
                    let mut storage = allocate(ty.bytes())?;
                    let pointer = storage.bytes_mut()?.as_mut_ptr();
                    (Array::from_storage(ty.clone(), storage), pointer)
                }
            };
            results.push(result);
            outputs.push(pointer);
        }
        inputs.extend(prepared.iter().map(|array| address(array)));
        // SAFETY: the pointers are to live, dense arrays of the planned types. Those that the plan writes, which are
        // the aliased inputs and the outputs, have no other owner.
        unsafe { self.start(&inputs, &outputs, threads, tallies, || self.convention.forfeit(arguments)) }
            .map(|()| results)
    }

    /// Runs the plan, and calls `spoil` if it fails once it has begun to overwrite arguments.
    ///
    /// # Safety
    /// Every pointer is to as many bytes as the plan says, and nothing else touches those that the plan writes.
    unsafe fn start(
        &self,
        inputs: &[*mut u8],
        outputs: &[*mut u8],
        threads: usize,
        tallies: &[Tally],
        spoil: impl FnOnce(),
    ) -> Result<(), RuntimeError> {
        let Needs { arena_bytes, scratch_bytes, .. } = self.needs;
        let threads = threads.min(self.needs.threads).clamp(1, pool::MAX_THREADS);
        let all_scratch = self.needs.all_scratch(threads);
        let bytes = arena_bytes.saturating_add(all_scratch).saturating_add(Place::SLACK_BYTES);
        let mut workspace =
            WORKSPACE.take().filter(|kept| kept.len() >= bytes).unwrap_or_else(|| Storage::zeros(bytes));
        let scratch = workspace.bytes_mut()?.as_mut_ptr();
        let arena = scratch.wrapping_add(all_scratch);
        let pointer = |buffer: &Buffer| match &buffer.location {
            &Location::Input(position) => inputs[position],
            &Location::Output(position) => outputs[position],
            &Location::Arena(offset) => arena.wrapping_add(offset),
            Location::Constant(value) => address(value),
        };
        let (pointers, workers) =
            (self.buffers.iter().map(pointer).collect(), Workers { threads, scratch, scratch_bytes });
        let mut frame = Frame { executor: self, pointers, workers, tallies };
        let (harmless, rest) = self.steps.split_at(self.convention.harmless_steps);
        // SAFETY: the caller vouches for the inputs and the outputs, and the workspace has no other owner.
        let outcome = unsafe { frame.run(harmless).and_then(|()| frame.run(rest).inspect_err(|_| spoil())) };
        WORKSPACE.set(Some(workspace));
        outcome
    }
}

/// Where a dense array lies, for a plan that only reads it.
fn address(array: &Array) -> *mut u8 {
    array.contiguous_bytes().ok().flatten().expect("constants and a prelude's results are dense").as_ptr().cast_mut()
}
