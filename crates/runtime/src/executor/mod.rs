//! Runs a plan: finds memory for its arguments, results and workspace, and starts its outermost frame.
#![allow(unsafe_code)]

mod block;
mod borrowed;
mod frame;
mod kernel;

use std::cell::Cell;

use einloom_core::{Array, ArrayType, Storage};
use einloom_loops::{ArrayId, Effects, Launch, Location, Place, Plan, Statement, Work};
use smallvec::SmallVec;

use self::block::{Block, Needs};
use self::frame::Frame;
use self::kernel::Workers;
use crate::profile::Tally;
use crate::{Backend, RuntimeError, pool};

type Pointers = SmallVec<[*mut u8; 16]>;

/// A plan with its kernels compiled.
pub(crate) struct Executor {
    block: Block,
    /// Each result's type, and the argument whose buffer it takes.
    outputs: Vec<(ArrayType, Option<usize>)>,
    /// The arguments whose buffers are written, or become results.
    consumed: Vec<usize>,
    /// Whether something can fail once an argument has been overwritten.
    may_fail_late: bool,
    needs: Needs,
}

impl Executor {
    pub fn new(
        plan: Plan,
        outputs: impl IntoIterator<Item = ArrayType>,
        backend: &dyn Backend,
    ) -> Result<Executor, RuntimeError> {
        let mut outputs: Vec<_> = outputs.into_iter().map(|ty| (ty, None)).collect();
        plan.in_place.iter().for_each(|alias| outputs[alias.output].1 = Some(alias.input));
        let overwritten = |step: &Statement<Launch, Plan>| {
            let input = |array: ArrayId| {
                if let Location::Input(position) = plan.arrays[array.0].1 { Some(position) } else { None }
            };
            step.writes().into_iter().filter_map(input).collect::<Vec<_>>()
        };
        let may_fail_late = plan.steps.iter().skip_while(|step| overwritten(step).is_empty()).any(can_fail);
        let mut consumed: Vec<usize> =
            plan.steps.iter().flat_map(overwritten).chain(plan.in_place.iter().map(|alias| alias.input)).collect();
        consumed.sort_unstable();
        consumed.dedup();
        let mut needs = Needs::default();
        let block = Block::new(plan, 0, backend, &mut needs)?;
        Ok(Executor { block, outputs, consumed, may_fail_late, needs })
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
        if !self.may_fail_late {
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
        for &position in &self.consumed {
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
        let (mut results, mut outputs) = (Vec::with_capacity(self.outputs.len()), Pointers::new());
        for (ty, argument) in &self.outputs {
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
        unsafe { self.start(&inputs, &outputs, threads, tallies) }.map(|()| results)
    }

    /// # Safety
    /// As for [`Frame::run`].
    unsafe fn start(
        &self,
        inputs: &[*mut u8],
        outputs: &[*mut u8],
        threads: usize,
        tallies: &[Tally],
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
        // SAFETY: the caller vouches for the inputs and the outputs, and the workspace has no other owner.
        let outcome = unsafe { frame.run(&[]) };
        WORKSPACE.set(Some(workspace));
        outcome
    }
}

fn can_fail(step: &Statement<Launch, Plan>) -> bool {
    matches!(step, Statement::Opaque { .. }) || step.bodies().iter().any(|plan| plan.steps.iter().any(can_fail))
}
