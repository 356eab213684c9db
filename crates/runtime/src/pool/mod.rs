//! The one thread pool. The caller works too, and waits for chunks rather than for workers, so a worker that is asleep
//! or descheduled costs nothing but its share of the speed.
#![allow(unsafe_code)]

mod board;
mod float_mode;
#[cfg(test)]
mod model;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{self, AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use board::{Board, Job};
use float_mode::FloatMode;

/// The most threads that share a job.
pub(crate) const MAX_THREADS: usize = 256;
/// How long an idle worker spins before it parks: longer than the gap between kernels, or between training steps.
const SPIN: Duration = Duration::from_micros(100);

static BOARD: LazyLock<Board> = LazyLock::new(|| Board::new(MAX_THREADS));
/// The workers, from rank 1. Holding the lock is holding the pool.
static WORKERS: Mutex<Vec<Thread>> = Mutex::new(Vec::new());
/// Whether this process was forked since it started its workers, and so has none of them.
static FORKED: AtomicBool = AtomicBool::new(false);

/// Calls `job(chunk, rank)` for each chunk, on up to `threads` threads with distinct ranks below that number. While
/// another caller has the pool, this one works alone, and so does a process that was forked meanwhile.
///
/// Every chunk runs in the caller's floating-point mode. A panic in one reaches the caller once all are done. If the
/// caller has long to wait for the others' last chunks, it calls `meanwhile` now and then, which must not panic.
pub(crate) fn run(chunks: u16, threads: usize, job: Job, meanwhile: &dyn Fn()) {
    let (mode, first_panic) = (FloatMode::current(), Mutex::new(None));
    share(chunks, threads, meanwhile, &|chunk, rank| {
        mode.adopt();
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| job(chunk, rank))) {
            first_panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    });
    if let Some(payload) = first_panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        panic::resume_unwind(payload);
    }
}

/// As [`run`], for a job that never panics.
fn share(chunks: u16, threads: usize, meanwhile: &dyn Fn(), job: Job) {
    let Ok(mut workers) = WORKERS.try_lock() else {
        return (0..chunks.into()).for_each(|chunk| job(chunk, 0));
    };
    if FORKED.load(Relaxed) {
        FORKED.store(false, Relaxed);
        workers.clear();
    }
    let (board, wanted) = (&*BOARD, threads.clamp(1, MAX_THREADS));
    while workers.len() + 1 < wanted {
        #[cfg(unix)]
        notice_forks();
        let rank = workers.len() + 1;
        // If the system has no more threads to give, those that there are do the work.
        let Ok(worker) = thread::Builder::new().name(format!("einloom-{rank}")).spawn(move || serve(board, rank))
        else {
            break;
        };
        workers.push(worker.thread().clone());
    }
    let pause = || {
        if !spin_until(|| board.is_done()) {
            meanwhile();
            thread::yield_now();
        }
    };
    // SAFETY: this thread holds the pool.
    unsafe { board.run(chunks, wanted.min(workers.len() + 1), job, |rank| workers[rank - 1].unpark(), pause) }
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

fn serve(board: &Board, rank: usize) {
    loop {
        if spin_until(|| board.has_work(rank)) {
            board.work(rank);
        } else {
            board.rest(rank, thread::park);
        }
    }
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
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    /// Held by each test, since one that finds the pool taken gets no worker.
    static POOL: Mutex<()> = Mutex::new(());

    /// Runs `job` on the caller and on a worker, at the same time.
    fn run_on_both(job: impl Fn(usize) + Sync) {
        let together = std::sync::Barrier::new(2);
        run(
            2,
            2,
            &|_, rank| {
                together.wait();
                job(rank);
            },
            &|| (),
        );
    }

    #[test]
    fn a_panic_on_any_thread_reaches_the_caller_once_the_others_are_done() {
        let _pool = POOL.lock();
        for failing in [0, 1, 0] {
            let finished = AtomicBool::new(false);
            let job = |rank| {
                if rank == failing {
                    panic::resume_unwind(Box::new(rank));
                }
                thread::sleep(Duration::from_millis(10));
                finished.store(true, SeqCst);
            };
            let payload = panic::catch_unwind(|| run_on_both(job)).unwrap_err();
            assert_eq!((payload.downcast_ref(), finished.into_inner()), (Some(&failing), true));
        }
    }

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[test]
    fn workers_flush_to_zero_if_and_only_if_the_caller_does() {
        const FLUSH_TO_ZERO: u64 = if cfg!(target_arch = "x86_64") { 1 << 15 } else { 1 << 24 };
        let (_pool, usual) = (POOL.lock(), FloatMode::current());
        for mode in [usual, FloatMode(usual.0 | FLUSH_TO_ZERO), usual] {
            mode.adopt();
            let half = || (std::hint::black_box(f32::MIN_POSITIVE) / 2.0).to_bits();
            run_on_both(|_| assert_eq!(half() == 0, mode != usual));
        }
    }

    #[test]
    fn every_chunk_runs_once_on_a_rank_of_its_own_whoever_else_calls() {
        let _pool = POOL.lock();
        let call = |round: usize| {
            let (chunks, threads) = (round % 37, 1 + round % 4);
            let runs: Vec<AtomicUsize> = (0..chunks).map(|_| AtomicUsize::new(0)).collect();
            let (busy, clashes) = ([const { AtomicBool::new(false) }; MAX_THREADS], AtomicUsize::new(0));
            run(
                chunks as u16,
                threads,
                &|chunk, rank| {
                    clashes.fetch_add(usize::from(rank >= threads || busy[rank].swap(true, SeqCst)), Relaxed);
                    runs[chunk].fetch_add(1, Relaxed);
                    busy[rank].store(false, SeqCst);
                },
                &|| (),
            );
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
