//! Runs a plan: binds its buffers, launches its kernels, and follows its loops and branches.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

use einloom_core::{Array, ArrayType, Axes, Storage};
use einloom_graph::{Op, evaluate};
use einloom_loops::{Alias, ArrayId, Effects, Launch, Location, Place, Plan, Statement, Work};
use smallvec::SmallVec;

use crate::profile::Tally;
use crate::{Backend, Code, RuntimeError, pool};

/// A thread's share of a kernel comes in this many chunks, so that others can take over what it is slow to do.
const CHUNKS_PER_THREAD: usize = 16;
/// Keeps each thread's scratch off its neighbours' cache lines, and off the pages that they prefetch.
const SCRATCH_ALIGNMENT: usize = 4096;
const CACHE_LINE: usize = 64;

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

struct Block {
    steps: Vec<Statement<Compiled, Block>>,
    arrays: Vec<(ArrayType, Location)>,
    /// Where the block's arena starts in the workspace's.
    base: usize,
    /// In a loop's body: the carries that alternate between their own buffer and a spare one, at this offset.
    spares: Vec<(Alias, usize)>,
}

struct Compiled {
    code: Arc<dyn Code>,
    grid: Vec<usize>,
    arguments: Vec<ArrayId>,
    useful_threads: usize,
    /// Its position among the program's kernels.
    number: usize,
}

/// Totals over a plan and those inside it.
#[derive(Default)]
struct Needs {
    arena_bytes: usize,
    scratch_bytes: usize,
    threads: usize,
    kernels: Vec<Work>,
    footprint: usize,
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
            inputs: &inputs,
            outputs: &outputs,
            arena,
            workers: Workers { threads, scratch, scratch_bytes },
            tallies,
        };
        // SAFETY: the pointers are to live, dense arrays of the planned types. Those that the plan writes, which are
        // the aliased inputs, the outputs and the workspace, have no other owner.
        let outcome = unsafe { frame.run() };
        WORKSPACE.set(Some(workspace));
        outcome.map(|()| results)
    }
}

fn can_fail(step: &Statement<Launch, Plan>) -> bool {
    matches!(step, Statement::Opaque { .. }) || step.bodies().iter().any(|plan| plan.steps.iter().any(can_fail))
}

impl Block {
    /// Compiles a plan whose arena starts `base` bytes into the workspace's.
    fn new(plan: Plan, base: usize, backend: &dyn Backend, needs: &mut Needs) -> Result<Block, RuntimeError> {
        let Plan { steps, mut arrays, arena_bytes, .. } = plan;
        let end = base.saturating_add(arena_bytes);
        needs.arena_bytes = needs.arena_bytes.max(end);
        needs.footprint += size_of_val(&arrays[..]);
        for (_, location) in &mut arrays {
            if let Location::Constant(value) = location {
                *value = value.to_contiguous()?;
                needs.footprint += value.storage().bytes()?.len();
            }
        }
        let mut compiled = Vec::with_capacity(steps.len());
        for step in steps {
            let mut nested_base = end;
            let mut spares = Vec::new();
            if let Statement::While { body, operands, .. } = &step {
                for &alias in &body.displaced {
                    spares.push((alias, nested_base));
                    let bytes = arrays[operands[alias.input].0].0.bytes();
                    nested_base = nested_base.saturating_add(bytes.next_multiple_of(CACHE_LINE));
                }
            }
            let step = step.try_map(|launch| Compiled::new(launch, backend, needs), Ok)?;
            let mut step = step.try_map(Ok, |body| Block::new(body, nested_base, backend, needs))?;
            if let Statement::While { body, .. } = &mut step {
                body.spares = spares;
            }
            compiled.push(step);
        }
        Ok(Block { steps: compiled, arrays, base, spares: Vec::new() })
    }
}

impl Compiled {
    fn new(launch: Launch, backend: &dyn Backend, needs: &mut Needs) -> Result<Compiled, RuntimeError> {
        let Launch { kernel, arguments, useful_threads, work } = launch;
        let (code, useful_threads) = (backend.compile(&kernel)?, useful_threads.min(kernel.grid.iter().product()));
        needs.scratch_bytes = needs.scratch_bytes.max(kernel.scratch_bytes.next_multiple_of(SCRATCH_ALIGNMENT));
        needs.threads = needs.threads.max(useful_threads);
        needs.kernels.push(work);
        needs.footprint += code.bytes();
        Ok(Compiled { code, grid: kernel.grid, arguments, useful_threads, number: needs.kernels.len() - 1 })
    }

    /// # Safety
    /// As for [`Code::run`], with scratch for each of the workers.
    unsafe fn launch(&self, arguments: &[*mut u8], workers: Workers) {
        let (tasks, threads) = (self.grid.iter().product::<usize>(), workers.threads.min(self.useful_threads));
        let chunks = if threads == 1 { 1 } else { tasks.min(threads * CHUNKS_PER_THREAD) };
        let shared = Shared((arguments, workers));
        let job = |chunk: usize, rank: usize| {
            let (arguments, workers) = *shared.get();
            let mut coordinates = Axes::from_elem(0, self.grid.len());
            for mut task in tasks * chunk / chunks..tasks * (chunk + 1) / chunks {
                for (coordinate, extent) in coordinates.iter_mut().zip(&self.grid).rev() {
                    (task, *coordinate) = (task / extent, task % extent);
                }
                // SAFETY: the caller vouches for the arguments; each task is in one chunk, and each rank on one thread.
                unsafe {
                    self.code.run(arguments, &coordinates, workers.scratch.wrapping_add(rank * workers.scratch_bytes))
                };
            }
        };
        if threads == 1 { job(0, 0) } else { pool::run(chunks as u16, threads, &job) }
    }
}

/// Pointers that a kernel's tasks share.
struct Shared<T>(T);

// SAFETY: the tasks of a kernel write disjoint cells, and read none that another writes.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// Through a method, a closure captures the wrapper rather than its field.
    fn get(&self) -> &T {
        &self.0
    }
}

#[derive(Clone, Copy)]
struct Workers {
    threads: usize,
    scratch: *mut u8,
    scratch_bytes: usize,
}

/// A block, with its buffers bound.
struct Frame<'a> {
    block: &'a Block,
    inputs: &'a [*mut u8],
    outputs: &'a [*mut u8],
    arena: *mut u8,
    workers: Workers,
    tallies: &'a [Tally],
}

impl<'a> Frame<'a> {
    /// # Safety
    /// Every pointer is to as many bytes as the plan says, and nothing else touches those that the plan writes.
    unsafe fn run(&self) -> Result<(), RuntimeError> {
        for step in &self.block.steps {
            // SAFETY: the plan gives each array a buffer of its size, and a step's sources and targets distinct ones,
            // but where a kernel overwrites a cell that it has just read. A nested plan's arrays are some of these.
            unsafe {
                match step {
                    Statement::Compute(kernel) => {
                        let timing = self.tallies.get(kernel.number).map(|tally| (tally, Instant::now()));
                        kernel.launch(&self.pointers(&kernel.arguments), self.workers);
                        timing.inspect(|(tally, start)| tally.add(start.elapsed()));
                    }
                    &Statement::Copy { source, target } => {
                        self.pointer(target).copy_from(self.pointer(source), self.ty(source).bytes())
                    }
                    Statement::Opaque { op, operands, results } => self.call(op, operands, results)?,
                    Statement::While { condition, body, operands, carried, verdict } => {
                        self.repeat(condition, body, operands, carried, *verdict)?;
                    }
                    Statement::Case { index, branches, operands, results } => {
                        let index = self.pointer(*index).cast::<u32>().read_unaligned() as usize;
                        let branch = &branches[index.min(branches.len() - 1)];
                        self.nested(branch, &self.pointers(operands), &self.pointers(results)).run()?;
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
        let (mut inputs, mut outputs, verdict) =
            (self.pointers(operands), self.pointers(carried), self.pointer(verdict));
        body.spares.iter().for_each(|&(alias, offset)| outputs[alias.output] = self.arena.wrapping_add(offset));
        // SAFETY: a spare is of its carry's size, and no arena overlaps it while the loop runs.
        unsafe {
            while self.nested(condition, &inputs, &[verdict]).run().map(|()| verdict.read() != 0)? {
                self.nested(body, &inputs, &outputs).run()?;
                body.spares
                    .iter()
                    .for_each(|(alias, _)| std::mem::swap(&mut inputs[alias.input], &mut outputs[alias.output]));
            }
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
