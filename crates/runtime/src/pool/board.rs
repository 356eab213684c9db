//! The protocol by which threads share out a job's chunks. `model.rs` checks this same file, on atomics of its own.
//!
//! Each thread starts on its own run of chunks, the same from kernel to kernel, which keeps data in its core's cache.
//! Then it steals from the far end of the others' runs. Claiming a chunk is what entitles a thread to read the job:
//! the caller cannot return, or post another job, until that chunk is done.

use super::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};

/// From a chunk and the running thread's rank to nothing. It must not panic.
pub type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub struct Board {
    shares: Box<[Share]>,
    job: AtomicPtr<Job<'static>>,
    unfinished: AtomicUsize,
}

/// One thread's chunks, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
struct Share {
    run: AtomicU64,
    parked: AtomicBool,
}

/// Unclaimed chunks, and how many threads may claim them.
#[derive(Clone, Copy)]
struct Run {
    start: u16,
    end: u16,
    threads: u16,
}

impl Run {
    fn pack(self) -> u64 {
        u64::from(self.start) | u64::from(self.end) << 16 | u64::from(self.threads) << 32
    }

    fn unpack(bits: u64) -> Run {
        Run { start: bits as u16, end: (bits >> 16) as u16, threads: (bits >> 32) as u16 }
    }
}

impl Board {
    pub fn new(threads: usize) -> Board {
        let shares = (0..threads).map(|_| Share::default()).collect();
        Board { shares, job: AtomicPtr::default(), unfinished: AtomicUsize::new(0) }
    }

    /// Offers the chunks to the first `threads` ranks, and works as rank 0 until all are done. It calls `wake` with
    /// each rank that may be parked, and `pause` for as long as it waits.
    ///
    /// # Safety
    /// No other call of this may be under way.
    pub unsafe fn run(&self, chunks: u16, threads: usize, job: Job, wake: impl Fn(usize), pause: impl Fn()) {
        self.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        self.unfinished.store(chunks.into(), Relaxed);
        let boundary = |rank: usize| (usize::from(chunks) * rank / threads) as u16;
        for (rank, share) in self.shares[..threads].iter().enumerate() {
            let run = Run { start: boundary(rank), end: boundary(rank + 1), threads: threads as u16 };
            share.run.store(run.pack(), Release);
        }
        // This posts and then looks at the flags; `rest` does the reverse, so one of the two sees the other.
        fence(SeqCst);
        (1..threads).filter(|&rank| self.shares[rank].parked.load(Relaxed)).for_each(wake);
        self.work(0);
        while !self.is_done() {
            pause();
        }
    }

    pub fn is_done(&self) -> bool {
        self.unfinished.load(Acquire) == 0
    }

    pub fn has_work(&self, rank: usize) -> bool {
        let run = Run::unpack(self.shares[rank].run.load(Relaxed));
        run.start < run.end
    }

    /// Calls `park` unless there is work. Whoever posts some from then on wakes this rank.
    pub fn rest(&self, rank: usize, park: impl FnOnce()) {
        let parked = &self.shares[rank].parked;
        parked.store(true, Relaxed);
        fence(SeqCst);
        if !self.has_work(rank) {
            park();
        }
        parked.store(false, Relaxed);
    }

    /// Runs chunks until there are none left to claim.
    pub fn work(&self, rank: usize) {
        let threads = usize::from(Run::unpack(self.shares[rank].run.load(Relaxed)).threads);
        let mut done = 0;
        for owner in (rank..threads).chain(0..rank) {
            while let Some(chunk) = self.claim(owner, rank) {
                // SAFETY: the claim acquired the post of this job, and its caller waits in `run`, where the job lives,
                // until this chunk is counted as done below.
                let job = unsafe { *self.job.load(Relaxed) };
                job(chunk, rank);
                done += 1;
            }
        }
        if done > 0 {
            self.unfinished.fetch_sub(done, Release);
        }
    }

    fn claim(&self, owner: usize, rank: usize) -> Option<usize> {
        let take = |bits| {
            let run = Some(Run::unpack(bits)).filter(|run| run.start < run.end && rank < run.threads.into())?;
            let rest =
                if owner == rank { Run { start: run.start + 1, ..run } } else { Run { end: run.end - 1, ..run } };
            Some(rest.pack())
        };
        let run = Run::unpack(self.shares[owner].run.fetch_update(AcqRel, Relaxed, take).ok()?);
        Some(if owner == rank { run.start } else { run.end - 1 }.into())
    }
}
