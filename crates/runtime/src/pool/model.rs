//! Checks the protocol under loom, which tries the ways that threads can interleave and that their loads can be stale.

#[expect(clippy::duplicate_mod, reason = "here its atomics are loom's")]
#[path = "board.rs"]
mod board;

use board::Board;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{self, Ordering::Relaxed};
use loom::thread;

/// A count that loom refuses to let two threads touch, unless one's touch happens before the other's.
#[derive(Default)]
struct Count(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for Count {}

impl Count {
    fn add(&self, amount: usize) -> usize {
        // SAFETY: as above.
        self.0.with_mut(|count| unsafe {
            *count += amount;
            *count
        })
    }
}

/// `LOOM_MAX_PREEMPTIONS` asks for a deeper search.
fn explore(preemptions: usize, test: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(test);
}

/// Runs jobs of so many chunks and threads, while the worker of each of `ranks` comes by once, at any time.
fn share(ranks: &[usize], jobs: &[(u16, usize)]) {
    let board = Arc::new(Board::new(3));
    let start = |(rank, board): (usize, Arc<Board>)| thread::spawn(move || board.work(rank));
    let workers = Vec::from_iter(ranks.iter().map(|&rank| (rank, board.clone())).map(start));
    for &(chunks, threads) in jobs {
        let counts = Vec::from_iter((0..chunks).map(|_| Count::default()));
        let job = |chunk: usize, rank| assert!(rank < threads && counts[chunk].add(1) == 1);
        // SAFETY: only this thread posts.
        unsafe { board.run(chunks, threads, &job, |_| (), thread::yield_now) };
        assert!(counts.iter().all(|count| count.add(0) == 1));
    }
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

#[test]
fn each_chunk_runs_once_between_the_call_and_its_return() {
    explore(2, || share(&[1], &[(3, 2), (2, 2)]));
}

#[test]
fn a_late_worker_takes_no_part_in_a_job_for_fewer_threads() {
    explore(2, || share(&[2], &[(3, 3), (2, 2)]));
}

#[test]
fn two_workers_never_take_the_same_chunk() {
    explore(1, || share(&[1, 2], &[(2, 3)]));
}

#[test]
fn a_worker_that_parks_is_woken() {
    explore(3, || {
        let (board, helped) = (Arc::new(Board::new(2)), atomic::AtomicBool::new(false));
        let own = board.clone();
        let worker = thread::spawn(move || {
            own.rest(1, thread::park);
            own.work(1);
        });
        // The caller cannot finish alone, so a lost wake-up is a wait without end, which loom reports.
        let job = |_, rank| {
            helped.fetch_or(rank == 1, Relaxed);
            while !helped.load(Relaxed) {
                thread::yield_now();
            }
        };
        // SAFETY: only this thread posts.
        unsafe { board.run(2, 2, &job, |_| worker.thread().unpark(), thread::yield_now) };
        worker.join().unwrap();
    });
}
