//! The one thread pool. The caller works too, and waits for chunks rather than for workers, so a worker that is asleep
//! or descheduled costs nothing but its share of the speed.
#![allow(unsafe_code)]

mod board;
#[cfg(test)]
mod counts;
mod crew;
mod float_mode;
#[cfg(test)]
mod model;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{self, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use board::Job;
use crew::{Crew, Seen};
use float_mode::FloatMode;

/// The most threads that share a job.
pub(crate) const MAX_THREADS: usize = 256;
/// The most callers that get help at once. So many keep all workers busy, and each is one more word for those to watch.
const BOARDS: usize = 8;
/// How many threads write one word of a board, and how many one thread wakes. Three such steps reach them all.
const FAN_OUT: usize = 8;
/// How long an idle worker spins before it parks: longer than the gap between kernels, or between training steps.
const SPIN: Duration = Duration::from_micros(100);

/// Null until it is needed, and again in a forked process, which has none of its workers or its other callers.
static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());

struct Pool {
    crew: Crew<fn(usize)>,
    /// Each worker puts itself here before it first parks.
    handles: Box<[OnceLock<Thread>]>,
    workers: AtomicUsize,
    hiring: Mutex<()>,
}

/// Calls `job(chunk, rank)` for each chunk, on up to `threads` threads with distinct ranks below that number. Callers
/// share the workers, but one that finds [`BOARDS`] others there works alone.
///
/// Every chunk runs in the caller's floating-point mode. A panic in one reaches the caller once all are done. If the
/// caller has long to wait for the others' last chunks, it calls `meanwhile` now and then, which must not panic.
pub(crate) fn run(chunks: u16, threads: usize, job: Job, meanwhile: &dyn Fn()) {
    let (mode, first_panic) = (FloatMode::current(), Mutex::new(None));
    share(chunks.into(), threads, meanwhile, |chunk, rank| {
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
fn share(chunks: usize, threads: usize, meanwhile: &dyn Fn(), job: impl Fn(usize, usize) + Sync) {
    // A caller that keeps its board keeps its workers, and what they have in cache.
    thread_local!(static USUAL_BOARD: Cell<usize> = const { Cell::new(0) });
    let (pool, wanted) = (Pool::get(), threads.min(chunks).clamp(1, MAX_THREADS));
    let workers = pool.hire(wanted - 1);
    let threads = wanted.min(workers + 1);
    let Some(mut lease) = (threads > 1).then(|| pool.crew.lease(USUAL_BOARD.get())).flatten() else {
        return (0..chunks).for_each(|chunk| job(chunk, 0));
    };
    USUAL_BOARD.set(lease.board);
    let pieces = u8::try_from(chunks.div_ceil(threads)).unwrap_or(u8::MAX);
    let all = threads * usize::from(pieces);
    let piece = move |piece: usize, rank| {
        // A kernel mostly has a chunk for each piece, and dividing would show in its time.
        let boundary = |piece: usize| if all == chunks { piece } else { chunks * piece / all };
        (boundary(piece)..boundary(piece + 1)).for_each(|chunk| job(chunk, rank));
    };
    lease.run(workers, threads, pieces, &piece, &|is_done| {
        if !spin_until(is_done) {
            meanwhile();
            thread::yield_now();
        }
    });
}

impl Pool {
    fn get() -> &'static Pool {
        // SAFETY: a pool that has been published is never freed.
        unsafe { POOL.load(Acquire).as_ref() }.unwrap_or_else(Pool::start)
    }

    #[cold]
    fn start() -> &'static Pool {
        #[cfg(unix)]
        forget_in_forks();
        let wake: fn(usize) = |worker| Pool::get().handles[worker].wait().unpark();
        let (crew, handles) = (Crew::new(MAX_THREADS, wake), (1..MAX_THREADS).map(|_| OnceLock::new()).collect());
        let new = Box::into_raw(Box::new(Pool { crew, handles, workers: AtomicUsize::new(0), hiring: Mutex::new(()) }));
        if POOL.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire).is_err() {
            // SAFETY: another thread's came first, so nothing else knows of this one.
            drop(unsafe { Box::from_raw(new) });
        }
        Pool::get()
    }

    /// Starts workers until there are as many as are `wanted`, and says how many there are. If the system has no more
    /// threads to give, those that there are do the work.
    fn hire(&'static self, wanted: usize) -> usize {
        if self.workers.load(Relaxed) < wanted {
            let _hiring = self.hiring.lock();
            for worker in self.workers.load(Relaxed)..wanted {
                let builder = thread::Builder::new().name(format!("einloom-{}", worker + 1));
                if builder.spawn(move || self.serve(worker)).is_err() {
                    break;
                }
                self.workers.store(worker + 1, Relaxed);
            }
        }
        self.workers.load(Relaxed)
    }

    fn serve(&self, worker: usize) {
        self.handles[worker].get_or_init(thread::current);
        let mut seen = Seen::default();
        loop {
            if !spin_until(|| self.crew.help(worker, &mut seen)) {
                self.crew.rest(worker, &seen, thread::park);
            }
        }
    }
}

#[cfg(unix)]
fn forget_in_forks() {
    extern "C" fn in_child() {
        POOL.store(std::ptr::null_mut(), Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which a forked child may do.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Whether `ready` came true within [`SPIN`].
fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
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
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    /// Held by each test, since one that finds all boards taken gets no worker.
    static TURN: Mutex<()> = Mutex::new(());

    /// Runs `job` on the caller and on a worker, at the same time.
    fn run_on_both(job: impl Fn(usize) + Sync) {
        let together = Barrier::new(2);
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
        let _turn = TURN.lock();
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
        let (_turn, usual) = (TURN.lock(), FloatMode::current());
        for mode in [usual, FloatMode(usual.0 | FLUSH_TO_ZERO), usual] {
            mode.adopt();
            let half = || (std::hint::black_box(f32::MIN_POSITIVE) / 2.0).to_bits();
            run_on_both(|_| assert_eq!(half() == 0, mode != usual));
        }
    }

    #[test]
    fn a_second_caller_gets_help_while_the_first_is_at_work() {
        let (_turn, both_are_in) = (TURN.lock(), Barrier::new(2));
        let first = |rank| {
            if rank == 0 {
                both_are_in.wait();
                both_are_in.wait();
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| run_on_both(first));
            both_are_in.wait();
            run_on_both(|_| ());
            both_are_in.wait();
        });
    }

    #[test]
    fn sleeping_workers_all_wake_and_each_starts_on_the_same_chunk_every_time() {
        const THREADS: usize = FAN_OUT * FAN_OUT + 2 * FAN_OUT;
        let _turn = TURN.lock();
        let owners = || {
            let (together, owners) = (Barrier::new(THREADS), [const { OnceLock::new() }; THREADS]);
            let job = |chunk: usize, _| {
                owners[chunk].get_or_init(|| thread::current().id());
                together.wait();
            };
            run(THREADS as u16, THREADS, &job, &|| ());
            thread::sleep(100 * SPIN);
            owners
        };
        assert_eq!(owners(), owners());
    }

    #[test]
    fn every_chunk_runs_once_on_a_rank_of_its_own_whoever_else_calls() {
        let _turn = TURN.lock();
        let call = |round: usize| {
            let (chunks, threads) = if round == 0 { (u16::MAX.into(), 3) } else { (round % 37, 1 + round % 11) };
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
            for _ in 0..BOARDS + 2 {
                scope.spawn(|| (0..500).for_each(call));
            }
        });
    }
}
