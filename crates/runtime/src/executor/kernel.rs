//! A compiled kernel, and how its tasks are shared among threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use einloom_core::Axes;
use einloom_loops::{BufferId, Launch, Plan};

use super::Pointers;
use super::action::Needs;
use crate::{Backend, Code, RuntimeError, Tally, is_interrupted, pool};

/// A thread's share of a kernel comes in this many chunks, so that others can take over what it is slow to do.
const CHUNKS_PER_THREAD: usize = 16;
/// Keeps each thread's scratch off its neighbours' cache lines, and off the pages that they prefetch.
const SCRATCH_ALIGNMENT: usize = 4096;

pub(super) struct Compiled {
    code: Arc<dyn Code>,
    grid: Vec<usize>,
    arguments: Vec<BufferId>,
    has_loops: bool,
    useful_threads: usize,
    /// Its position among the program's kernels.
    number: usize,
}

impl Compiled {
    pub fn new(
        launch: Launch,
        plan: &Plan,
        backend: &dyn Backend,
        needs: &mut Needs,
    ) -> Result<Compiled, RuntimeError> {
        let Launch { kernel, arguments, useful_threads, work, .. } = launch;
        let (arguments, has_loops) = (arguments.iter().map(|&array| plan.buffer(array)).collect(), kernel.has_loops());
        let (code, useful_threads) = (backend.compile(&kernel)?, useful_threads.min(kernel.grid.iter().product()));
        needs.scratch_bytes = needs.scratch_bytes.max(kernel.scratch_bytes.next_multiple_of(SCRATCH_ALIGNMENT));
        needs.threads = needs.threads.max(useful_threads);
        needs.kernels.push(work);
        needs.footprint += code.bytes();
        Ok(Compiled { code, grid: kernel.grid, arguments, has_loops, useful_threads, number: needs.kernels.len() - 1 })
    }

    /// With a tally for each of the program's kernels, the launch is timed, and on one thread each task too.
    ///
    /// # Safety
    /// `buffers` are the plan's, and suit [`Code::run`]. There is scratch for each of the workers.
    pub unsafe fn launch(&self, buffers: &[*mut u8], workers: Workers, tallies: &[Tally]) -> Result<(), RuntimeError> {
        let timing = tallies.get(self.number).map(|tally| (tally, Instant::now()));
        let (mut arguments, alarm) = (Pointers::new(), AtomicBool::new(false));
        arguments.extend(self.arguments.iter().map(|buffer| buffers[buffer.0]));
        arguments.extend(self.has_loops.then_some(alarm.as_ptr().cast()));
        // SAFETY: as the caller vouches.
        unsafe { self.run_tasks(&arguments, workers, &alarm, timing.map(|(tally, _)| tally)) };
        timing.inspect(|(tally, start)| tally.add(start.elapsed()));
        if alarm.into_inner() { Err(RuntimeError::Interrupted) } else { Ok(()) }
    }

    /// # Safety
    /// As for [`Code::run`], with scratch for each of the workers.
    unsafe fn run_tasks(&self, arguments: &[*mut u8], workers: Workers, alarm: &AtomicBool, tally: Option<&Tally>) {
        if self.grid.is_empty() {
            // SAFETY: the caller vouches for the arguments and the scratch.
            return unsafe { self.code.run(arguments, &[], workers.scratch) };
        }
        let (tasks, threads) = (self.grid.iter().product::<usize>(), workers.threads.min(self.useful_threads));
        let tally = tally.filter(|_| workers.threads == 1);
        let chunks = match (threads, tally) {
            (_, Some(_)) => tasks,
            (1, None) => 1,
            (_, None) => tasks.min(threads * CHUNKS_PER_THREAD),
        };
        let shared = Shared((arguments, workers));
        let job = |chunk: usize, rank: usize| {
            let (arguments, workers) = *shared.get();
            let mut coordinates = Axes::from_elem(0, self.grid.len());
            for mut task in (tasks * chunk / chunks..tasks * (chunk + 1) / chunks).take_while(|_| !alarm.load(Relaxed))
            {
                for (coordinate, extent) in coordinates.iter_mut().zip(&self.grid).rev() {
                    (task, *coordinate) = (task / extent, task % extent);
                }
                // SAFETY: the caller vouches for the arguments; each task is in one chunk, and each rank on one thread.
                unsafe {
                    self.code.run(arguments, &coordinates, workers.scratch.wrapping_add(rank * workers.scratch_bytes))
                };
            }
        };
        if let Some(tally) = tally {
            let timed = |task| {
                let start = Instant::now();
                job(task, 0);
                start.elapsed()
            };
            tally.add_tasks((0..tasks).map(timed), self.useful_threads);
        } else if threads == 1 {
            job(0, 0)
        } else {
            // Only the caller can be interrupted, and it may have to wait for the loops of others.
            pool::run(chunks as u16, threads, &job, &|| _ = alarm.fetch_or(self.has_loops && is_interrupted(), Relaxed))
        }
        einloom_graph::ranks::poll();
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
pub(super) struct Workers {
    pub threads: usize,
    pub scratch: *mut u8,
    pub scratch_bytes: usize,
}
