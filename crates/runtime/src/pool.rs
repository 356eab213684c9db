//! The one thread pool. The caller works too, and waits for chunks rather than for workers, so a worker that is asleep
//! or descheduled costs nothing but its share of the speed.
//!
//! Each thread starts on its own run of chunks, the same from kernel to kernel, which keeps data in its core's cache.
//! Then it steals from the far end of the others' runs. Claiming a chunk is what entitles a thread to read the job:
//! the caller cannot return, or post another job, until that chunk is done.
#![allow(unsafe_code)]

use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The most threads that share a job.
pub(crate) const MAX_THREADS: usize = 256;
/// How long an idle worker spins before it parks: longer than the gap between kernels, or between training steps.
const SPIN: Duration = Duration::from_micros(100);

/// From a chunk and the running thread's rank to nothing. It must not panic.
type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// One thread's chunks, on cache lines of their own.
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

static SHARES: [Share; MAX_THREADS] =
    [const { Share { run: AtomicU64::new(0), parked: AtomicBool::new(false) } }; MAX_THREADS];
static JOB: AtomicPtr<Job<'static>> = AtomicPtr::new(std::ptr::null_mut());
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
/// The workers, from rank 1. Holding the lock is holding the pool.
static WORKERS: Mutex<Vec<Thread>> = Mutex::new(Vec::new());
/// Whether this process was forked since it started its workers, and so has none of them.
static FORKED: AtomicBool = AtomicBool::new(false);

/// Calls `job(chunk, rank)` for each chunk, on up to `threads` threads with distinct ranks below that number. While
/// another caller has the pool, this one works alone, and so does a process that was forked meanwhile.
pub(crate) fn run(chunks: u16, threads: usize, job: Job) {
    let Ok(mut workers) = WORKERS.try_lock() else {
        return (0..chunks.into()).for_each(|chunk| job(chunk, 0));
    };
    if FORKED.load(Relaxed) {
        FORKED.store(false, Relaxed);
        workers.clear();
    }
    let wanted = threads.clamp(1, MAX_THREADS);
    while workers.len() + 1 < wanted {
        #[cfg(unix)]
        notice_forks();
        let rank = workers.len() + 1;
        // If the system has no more threads to give, those that there are do the work.
        let Ok(worker) = thread::Builder::new().name(format!("einloom-{rank}")).spawn(move || serve(rank)) else {
            break;
        };
        workers.push(worker.thread().clone());
    }
    let threads = wanted.min(workers.len() + 1);

    JOB.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
    UNFINISHED.store(chunks.into(), Relaxed);
    let boundary = |rank: usize| (usize::from(chunks) * rank / threads) as u16;
    for (rank, share) in SHARES[..threads].iter().enumerate() {
        share.run.store(Run { start: boundary(rank), end: boundary(rank + 1), threads: threads as u16 }.pack(), SeqCst);
        if share.parked.load(SeqCst) {
            workers[rank - 1].unpark();
        }
    }
    work(0);
    while !spin_until(|| UNFINISHED.load(Acquire) == 0) {
        thread::yield_now();
    }
}

#[cfg(unix)]
fn notice_forks() {
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which a forked child may do.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

fn serve(rank: usize) {
    let share = &SHARES[rank];
    let has_work = || {
        let run = Run::unpack(share.run.load(SeqCst));
        run.start < run.end
    };
    loop {
        if spin_until(has_work) {
            work(rank);
            continue;
        }
        // The caller posts and then looks at the flag; this does the reverse, so one of the two sees the other.
        share.parked.store(true, SeqCst);
        if !has_work() {
            thread::park();
        }
        share.parked.store(false, SeqCst);
    }
}

fn work(rank: usize) {
    let threads = usize::from(Run::unpack(SHARES[rank].run.load(Relaxed)).threads);
    let mut done = 0;
    for owner in (rank..threads).chain(0..rank) {
        while let Some(chunk) = claim(owner, rank) {
            // SAFETY: the claim acquired the post of this job, and its caller waits in `run`, where the job lives,
            // until this chunk is counted as done below.
            let job = unsafe { *JOB.load(Relaxed) };
            job(chunk, rank);
            done += 1;
        }
    }
    if done > 0 {
        UNFINISHED.fetch_sub(done, Release);
    }
}

fn claim(owner: usize, rank: usize) -> Option<usize> {
    let take = |bits| {
        let run = Some(Run::unpack(bits)).filter(|run| run.start < run.end && rank < run.threads.into())?;
        Some(if owner == rank { Run { start: run.start + 1, ..run } } else { Run { end: run.end - 1, ..run } }.pack())
    };
    let run = Run::unpack(SHARES[owner].run.fetch_update(AcqRel, Relaxed, take).ok()?);
    Some(if owner == rank { run.start } else { run.end - 1 }.into())
}

/// Whether `ready` came true within [`SPIN`].
fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_runs_once_on_a_rank_of_its_own_whoever_else_calls() {
        let call = |round: usize| {
            let (chunks, threads) = (round % 37, 1 + round % 4);
            let runs: Vec<AtomicUsize> = (0..chunks).map(|_| AtomicUsize::new(0)).collect();
            let (busy, clashes) = ([const { AtomicBool::new(false) }; MAX_THREADS], AtomicUsize::new(0));
            run(chunks as u16, threads, &|chunk, rank| {
                clashes.fetch_add(usize::from(rank >= threads || busy[rank].swap(true, SeqCst)), Relaxed);
                runs[chunk].fetch_add(1, Relaxed);
                busy[rank].store(false, SeqCst);
            });
            assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
            assert_eq!(clashes.into_inner(), 0);
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..2000).for_each(call));
            }
        });
    }
}
