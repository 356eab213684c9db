//! Checks the protocol under loom, which tries the ways that threads can interleave and that their loads can be stale.

#[expect(clippy::duplicate_mod, reason = "here its atomics are loom's")]
#[path = "board.rs"]
mod board;
#[expect(clippy::duplicate_mod, reason = "here its atomics are loom's")]
#[path = "crew.rs"]
mod crew;

use std::cell::RefCell;
use std::rc::Rc;

use crew::Seen;
use loom::cell::UnsafeCell;
use loom::sync::atomic;
use loom::thread::{self, JoinHandle, Thread};

/// So few that three threads make a tree of two levels, and four are woken in two steps.
const FAN_OUT: usize = 2;
const BOARDS: usize = 2;

/// Loom runs all its threads on one, and need not explore how this is shared.
type Crew = Rc<crew::Crew<Box<dyn Fn(usize)>>>;

#[derive(Default)]
struct Shared<T>(T);

// SAFETY: loom runs one thread at a time.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// Through a method, a closure captures the wrapper rather than its field.
    fn get(&self) -> &T {
        &self.0
    }
}

/// A count that loom refuses to let two threads touch, unless one's touch happens before the other's.
type Count = Shared<UnsafeCell<usize>>;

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

fn crew(wake: impl Fn(usize) + 'static) -> Crew {
    Rc::new(crew::Crew::new(4, Box::new(wake)))
}

fn spawn(crew: &Crew, work: impl FnOnce(&Crew) + 'static) -> JoinHandle<()> {
    let crew = crew.clone();
    thread::spawn(move || work(&crew))
}

/// A worker that comes by once, at any time.
fn visitor(crew: &Crew, worker: usize) -> JoinHandle<()> {
    spawn(crew, move |crew| _ = crew.help(worker, &mut Seen::default()))
}

fn call(crew: &Crew, workers: usize, threads: usize, pieces: u8) {
    call_during(crew, [workers, threads], pieces, || ());
}

/// Runs a job whose first piece does `first`. Checks that each runs once before it returns, and no rank on two threads.
fn call_during(crew: &Crew, [workers, threads]: [usize; 2], pieces: u8, first: impl Fn()) {
    let counts = |count: usize| Vec::from_iter((0..count).map(|_| Count::default()));
    let (runs, ranks, first) = (counts(threads * usize::from(pieces)), counts(threads), Shared(first));
    let job = |piece: usize, rank: usize| {
        assert!(ranks[rank].add(1) > 0 && runs[piece].add(1) == 1);
        if piece == 0 {
            first.get()();
        }
    };
    crew.lease(0).expect("a board is free").run(workers, threads, pieces, &job, &|_| thread::yield_now());
    assert!(runs.iter().all(|count| count.add(0) == 1));
}

/// Runs jobs of so many threads and pieces for each, while each of `workers` comes by.
fn share(workers: &[usize], jobs: &[(usize, u8)]) {
    let crew = crew(|_| ());
    let workers = Vec::from_iter(workers.iter().map(|&worker| visitor(&crew, worker)));
    jobs.iter().for_each(|&(threads, pieces)| call(&crew, 2, threads, pieces));
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

#[test]
fn each_piece_runs_once_between_the_call_and_its_return() {
    explore(2, || share(&[0], &[(2, 2), (2, 1)]));
}

#[test]
fn a_late_worker_takes_no_part_in_a_job_for_fewer_threads() {
    explore(1, || share(&[1], &[(3, 1), (2, 1)]));
}

#[test]
fn a_job_leaves_the_tree_clear_for_a_larger_one() {
    explore(1, || share(&[0], &[(2, 1), (3, 1)]));
}

#[test]
fn two_workers_never_take_the_same_piece() {
    // They come and go while the caller is in its piece, so that the search is spent on their races with each other.
    explore(2, || {
        let crew = crew(|_| ());
        call_during(&crew, [2, 3], 1, || {
            [0, 1].map(|worker| visitor(&crew, worker)).into_iter().for_each(|worker| worker.join().unwrap());
        });
    });
}

#[test]
fn two_callers_share_a_worker_and_hand_on_their_boards() {
    explore(1, || {
        let crew = crew(|_| ());
        let others = [spawn(&crew, |crew| call(crew, 1, 2, 1)), visitor(&crew, 0)];
        call(&crew, 1, 2, 1);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn a_rank_has_one_worker_though_the_crew_grows() {
    explore(1, || {
        let crew = crew(|_| ());
        let (_first_board, workers) = (crew.lease(0), [0, 1].map(|worker| visitor(&crew, worker)));
        (1..=2).for_each(|hired| call(&crew, hired, 2, 1));
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

/// Runs a job whose last rank may have parked. A lost wake-up leaves it so for ever, which loom reports.
fn wake_the_last_of(threads: usize, visitors: &[usize]) {
    let (sleeper, handle) = (threads - 2, Rc::new(RefCell::new(None::<Thread>)));
    let known = handle.clone();
    let crew = crew(move |worker| known.borrow().iter().filter(|_| worker == sleeper).for_each(Thread::unpark));
    let mut workers = vec![spawn(&crew, move |crew| {
        *handle.borrow_mut() = Some(thread::current());
        crew.rest(sleeper, &Seen::default(), thread::park);
    })];
    workers.extend(visitors.iter().map(|&worker| visitor(&crew, worker)));
    crew.lease(0).expect("a board is free").run(threads - 1, threads, 1, &|_, _| (), &|_| thread::yield_now());
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

#[test]
fn a_worker_that_parks_is_woken() {
    explore(3, || wake_the_last_of(2, &[]));
}

#[test]
fn a_worker_is_woken_whether_or_not_the_one_that_should_wake_it_comes() {
    explore(1, || wake_the_last_of(4, &[0]));
}
