//! A routine as a kernel: its items are the grid, it works in the plan's buffers, and its scratch is the workspace's.

use einloom_core::{ArrayType, Storage, Team};
use einloom_graph::{Op, routines};
use einloom_routines::{Items, Routine};

use super::action::Needs;
use super::call::{Argument, bytes, bytes_mut};
use super::kernel::Workers;
use crate::{RuntimeError, pool};

/// Work of about five microseconds: handing less to another thread does not pay.
const CHUNK_CYCLES: f64 = 12_000.0;
/// A thread's share comes in at most this many chunks, so that others can take over what it is slow to do.
const CHUNKS_PER_THREAD: usize = 16;

pub(super) struct Prepared {
    routine: Routine,
    useful_threads: usize,
    /// From one thread's scratch to the next one's.
    scratch_stride: usize,
}

impl Prepared {
    pub fn new(op: &Op, arguments: [&[Argument]; 2], needs: &mut Needs) -> Result<Prepared, RuntimeError> {
        let [operands, results]: [Vec<&ArrayType>; 2] = arguments.map(|each| each.iter().map(|it| &it.ty).collect());
        let routine = routines::prepare(op, &operands, &results)?;
        let useful_threads = ((routine.items as f64 * routine.cycles / CHUNK_CYCLES) as usize).max(1);
        let useful_threads = if routine.is_divisible { useful_threads } else { useful_threads.min(routine.items) };
        let scratch_stride = routine.scratch_bytes.checked_next_multiple_of(Storage::ALIGNMENT).unwrap_or(usize::MAX);
        needs.threads = needs.threads.max(useful_threads);
        needs.routines.push((useful_threads.min(routine.items), scratch_stride));
        needs.footprint += routine.table_bytes;
        Ok(Prepared { routine, useful_threads, scratch_stride })
    }

    /// # Safety
    /// `buffers` are the plan's, no result shares one with another argument, and nothing else is running on them. The
    /// workers' scratch is as large as the plan's needs say.
    pub unsafe fn run(&self, [operands, results]: [&[Argument]; 2], buffers: &[*mut u8], workers: Workers) {
        let (items, threads) = (self.routine.items, workers.threads.min(self.useful_threads));
        // Threads that each take whole items need no word with one another, so they do unless most would stay idle.
        let (threads, team) = match 2 * items <= threads {
            true => (1, Team { threads, share }),
            false => (threads.min(items), Team::ALONE),
        };
        let chunks = if threads == 1 { 1 } else { self.useful_threads.min(threads * CHUNKS_PER_THREAD).min(items) };
        let shared = Shared(buffers, workers.scratch);
        let job = |chunk: usize, rank: usize| {
            let Shared(buffers, scratch) = *shared.get();
            let [first, end] =
                [chunk, chunk + 1].map(|chunk| (items as u128 * chunk as u128 / chunks as u128) as usize);
            let part = |Argument { ty, buffer }: &Argument| {
                let each = ty.bytes() / items;
                (buffers[buffer.0].wrapping_add(first * each), (end - first) * each)
            };
            // SAFETY: the caller vouches for the memory; each item is in one chunk, and each rank on one thread.
            unsafe {
                let operands = operands.iter().map(part).map(|(start, len)| bytes(start, len)).collect();
                let results = results.iter().map(part).map(|(start, len)| bytes_mut(start, len)).collect();
                let scratch = bytes_mut(scratch.wrapping_add(rank * self.scratch_stride), self.scratch_stride);
                self.routine.run(Items { count: end - first, operands, results, team }, scratch);
            }
        };
        if threads == 1 { job(0, 0) } else { pool::run(chunks as u16, threads, &job, &|| ()) }
    }
}

fn share(count: usize, threads: usize, job: &(dyn Fn(usize) + Sync)) {
    let chunks = u16::try_from(count).unwrap_or(u16::MAX);
    pool::run(chunks, threads, &|chunk, _| (chunk..count).step_by(chunks.into()).for_each(job), &|| ());
}

/// The buffers and the scratch.
#[derive(Clone, Copy)]
struct Shared<'a>(&'a [*mut u8], *mut u8);

// SAFETY: the chunks of a routine write disjoint bytes, and read none that another writes.
unsafe impl Sync for Shared<'_> {}

impl Shared<'_> {
    /// Through a method, a closure captures the wrapper rather than its fields.
    fn get(&self) -> &Self {
        self
    }
}
