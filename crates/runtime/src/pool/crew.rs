//! How several callers share the workers, and how those sleep and are woken. It is checked along with `board.rs`.
//!
//! Each caller takes a board of its own, and idle workers watch them all. Whoever opens a share wakes the workers of a few
//! later ranks, so waking spreads as a tree, and goes round a worker that is busy or descheduled.

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicBool, AtomicUsize, fence};
use super::board::{Apart, Board, Job, Notice, Pause};
use super::{BOARDS, FAN_OUT};

pub struct Crew<Wake> {
    desks: [Desk; BOARDS],
    parked: Box<[AtomicBool]>,
    /// Unparks a worker.
    wake: Wake,
}

struct Desk {
    board: Apart<Board>,
    is_taken: Apart<AtomicBool>,
    /// How many workers there were when the latest job was posted.
    workers: AtomicUsize,
}

/// The latest job on each board that a worker has dealt with.
pub type Seen = [Notice; BOARDS];

/// Which worker has which rank on a board. Each board starts at another worker, so that jobs of a few threads run side by
/// side.
#[derive(Clone, Copy)]
struct Seating {
    workers: usize,
    first: usize,
}

impl Seating {
    fn new(board: usize, workers: usize) -> Seating {
        // The second starts halfway round, the next two at the quarters, and so on.
        Seating { workers, first: workers * usize::from((board as u8).reverse_bits()) / 256 }
    }

    fn rank(self, worker: usize) -> Option<usize> {
        (worker < self.workers).then(|| 1 + (worker + self.workers - self.first) % self.workers)
    }

    fn worker(self, rank: usize) -> usize {
        (self.first + rank - 1) % self.workers
    }
}

/// A board that is one caller's until it is dropped.
pub struct Lease<'a, Wake> {
    crew: &'a Crew<Wake>,
    pub board: usize,
}

impl<Wake: Fn(usize)> Crew<Wake> {
    /// For jobs of up to `threads`, their callers included.
    pub fn new(threads: usize, wake: Wake) -> Self {
        let desk =
            |_| Desk { board: Apart(Board::new(threads)), is_taken: Apart::default(), workers: AtomicUsize::new(0) };
        Crew { desks: std::array::from_fn(desk), parked: (1..threads).map(|_| AtomicBool::new(false)).collect(), wake }
    }

    /// A free board, and the `usual` one if that is free.
    pub fn lease(&self, usual: usize) -> Option<Lease<'_, Wake>> {
        let take =
            |&board: &usize| self.desks[board].is_taken.0.compare_exchange(false, true, Acquire, Relaxed).is_ok();
        (usual..BOARDS).chain(0..usual).find(take).map(|board| Lease { crew: self, board })
    }

    /// Works on each new job that has a rank for this worker, and says whether there was one.
    pub fn help(&self, worker: usize, seen: &mut Seen) -> bool {
        let mut was_wanted = false;
        for (board, (desk, seen)) in self.desks.iter().zip(seen).enumerate() {
            let notice = desk.board.0.notice();
            if std::mem::replace(seen, notice) == notice {
                continue;
            }
            // This may be a later job's seating, but only if nothing of this one is left to claim.
            let seating = Seating::new(board, desk.workers.load(Relaxed));
            if let Some(rank) = seating.rank(worker).filter(|&rank| rank < notice.threads()) {
                desk.board.0.work(notice, rank, &|opened| self.wake_after(opened, notice.threads(), seating));
                was_wanted = true;
            }
        }
        was_wanted
    }

    /// Calls `park` unless there is a new job. Any that is posted from then on wakes this worker, if it has a rank for it.
    pub fn rest(&self, worker: usize, seen: &Seen, park: impl FnOnce()) {
        self.parked[worker].store(true, Relaxed);
        fence(SeqCst);
        if self.desks.iter().zip(seen).all(|(desk, &seen)| desk.board.0.notice() == seen) {
            park();
        }
        self.parked[worker].store(false, Relaxed);
    }

    /// Wakes the ranks that it falls to this one to wake.
    fn wake_after(&self, rank: usize, threads: usize, seating: Seating) {
        let ranks = FAN_OUT * rank + 1..threads.min(FAN_OUT * (rank + 1) + 1);
        if !ranks.is_empty() {
            // This has seen the job and now looks at the flags. `rest` does the reverse, so one of the two sees the other.
            fence(SeqCst);
            let workers = ranks.map(|rank| seating.worker(rank));
            workers.filter(|&worker| self.parked[worker].load(Relaxed)).for_each(&self.wake);
        }
    }
}

impl<Wake: Fn(usize)> Lease<'_, Wake> {
    /// Runs `threads * pieces` pieces of a job, with the help of `threads - 1` of the first `workers`.
    pub fn run(&mut self, workers: usize, threads: usize, pieces: u8, job: Job, pause: Pause) {
        assert!(pieces > 0 && threads <= workers + 1);
        let (desk, seating) = (&self.crew.desks[self.board], Seating::new(self.board, workers));
        // It seldom changes, and a store would take it out of every worker's cache.
        if desk.workers.load(Relaxed) != workers {
            desk.workers.store(workers, Relaxed);
        }
        // SAFETY: a board has one lease at a time, which acquires what the last released.
        unsafe {
            desk.board.0.run(threads, pieces, job, &|opened| self.crew.wake_after(opened, threads, seating), pause)
        }
    }
}

impl<Wake> Drop for Lease<'_, Wake> {
    fn drop(&mut self) {
        self.crew.desks[self.board].is_taken.0.store(false, Release);
    }
}
