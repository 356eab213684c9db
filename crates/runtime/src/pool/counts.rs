//! Counts the protocol's atomic operations on more threads than there are cores. The threads take turns, an operation
//! each, as if all ran at once and at one speed, so the counts are the same on every run.

#[expect(clippy::duplicate_mod, reason = "here its atomics are counted")]
#[path = "board.rs"]
mod board;
#[expect(clippy::duplicate_mod, dead_code, reason = "here its atomics are counted, and nobody rests")]
#[path = "crew.rs"]
mod crew;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::{BOARDS, FAN_OUT};

/// Those that wait for a turn, in order. Whoever has this has the turn.
struct Queue(VecDeque<Sender<Queue>>);

struct Player {
    queue: Queue,
    line: (Sender<Queue>, Receiver<Queue>),
    operations: usize,
}

thread_local!(static PLAYER: RefCell<Option<Player>> = const { RefCell::new(None) });

/// Lets each of the others have a turn, and counts `operations`.
fn take_turns(operations: usize) {
    PLAYER.with_borrow_mut(|player| {
        let Some(player) = player else { return };
        player.operations += operations;
        player.queue.0.push_back(player.line.0.clone());
        pass_on(Queue(std::mem::take(&mut player.queue.0)));
        player.queue = player.line.1.recv().unwrap();
    });
}

fn pass_on(mut queue: Queue) {
    queue.0.pop_front().map(|next| next.send(queue).unwrap()).unwrap_or_default();
}

/// Stops taking turns, and gives this thread's count.
fn leave() -> usize {
    let Some(player) = PLAYER.take() else { return 0 };
    pass_on(player.queue);
    player.operations
}

mod atomic {
    use std::sync::Mutex;
    pub use std::sync::atomic::Ordering;

    #[derive(Default)]
    pub struct Atomic<T>(Mutex<T>);

    pub type AtomicBool = Atomic<bool>;
    pub type AtomicU64 = Atomic<u64>;
    pub type AtomicUsize = Atomic<usize>;
    pub type AtomicPtr<T> = Atomic<*mut T>;

    // SAFETY: it holds only numbers and addresses, behind a lock.
    unsafe impl<T> Sync for Atomic<T> {}

    pub fn fence(_: Ordering) {
        super::take_turns(1);
    }

    impl<T: Copy + PartialEq> Atomic<T> {
        pub fn new(value: T) -> Self {
            Atomic(Mutex::new(value))
        }

        fn operate(&self, change: impl FnOnce(T) -> T) -> T {
            super::take_turns(1);
            let value = &mut *self.0.lock().unwrap();
            std::mem::replace(value, change(*value))
        }

        pub fn load(&self, _: Ordering) -> T {
            self.operate(|same| same)
        }

        pub fn store(&self, new: T, _: Ordering) {
            self.operate(|_| new);
        }

        pub fn compare_exchange(&self, expected: T, new: T, _: Ordering, _: Ordering) -> Result<T, T> {
            let old = self.operate(|old| if old == expected { new } else { old });
            if old == expected { Ok(old) } else { Err(old) }
        }

        pub fn fetch_update(&self, set: Ordering, get: Ordering, change: impl Fn(T) -> Option<T>) -> Result<T, T> {
            let mut old = self.load(get);
            loop {
                match self.compare_exchange(old, change(old).ok_or(old)?, set, get) {
                    Ok(old) => return Ok(old),
                    Err(found) => old = found,
                }
            }
        }
    }

    impl AtomicU64 {
        pub fn fetch_add(&self, amount: u64, _: Ordering) -> u64 {
            self.operate(|old| old + amount)
        }
    }
}

/// The operations of each thread that `comes` to a job of two pieces a share, in which a piece takes `turns` by its
/// thread's rank. The caller's are first. Waiting, for a job or for its end, is left out.
fn count(threads: usize, comes: fn(usize) -> bool, turns: fn(usize) -> usize) -> Vec<usize> {
    let crew = &crew::Crew::new(threads, |_| ());
    let (posted, waited) = (&std::sync::OnceLock::new(), std::cell::Cell::new(0));
    let job = |_, rank| {
        posted.get_or_init(|| ());
        (0..turns(rank)).for_each(|_| take_turns(0));
    };
    thread::scope(|scope| {
        let mut queue = Queue(VecDeque::new());
        let start = |rank: usize| {
            let line = channel();
            queue.0.push_back(line.0.clone());
            scope.spawn(move || {
                PLAYER.set(Some(Player { queue: line.1.recv().unwrap(), line, operations: 0 }));
                while posted.get().is_none() {
                    take_turns(0);
                }
                assert!(crew.help(rank - 1, &mut crew::Seen::default()));
                leave()
            })
        };
        let workers = Vec::from_iter((1..threads).filter(|&rank| comes(rank)).map(start));
        PLAYER.set(Some(Player { queue, line: channel(), operations: 0 }));
        let mut lease = crew.lease(0).unwrap();
        lease.run(threads - 1, threads, 2, &job, &|_| {
            waited.update(|operations| operations + leave());
            thread::yield_now();
        });
        let own = waited.get() + leave();
        Vec::from_iter([own].into_iter().chain(workers.into_iter().map(|worker| worker.join().unwrap())))
    })
}

/// Checks that twelve times the threads take at most twice the operations each, where a scan of all would take twelve.
fn grows_slowly(comes: fn(usize) -> bool, turns: fn(usize) -> usize) {
    let [few, many] = [16, 192].map(|threads| count(threads, comes, turns));
    let mean = |counts: &[usize]| counts.iter().sum::<usize>() / counts.len();
    println!("each: {} and {}; the caller: {} and {}", mean(&few), mean(&many), few[0], many[0]);
    assert!(mean(&many) <= 2 * mean(&few) && many[0] <= 2 * few[0], "{few:?}\n{many:?}");
}

#[test]
fn a_threads_cost_hardly_grows_when_all_keep_pace() {
    grows_slowly(|_| true, |_| 20);
}

#[test]
fn a_threads_cost_hardly_grows_when_some_are_slow() {
    grows_slowly(|_| true, |rank| if rank % 7 == 3 { 100 } else { 10 + rank % 5 });
}

#[test]
fn a_threads_cost_hardly_grows_when_some_never_come() {
    grows_slowly(|rank| rank % 3 != 1, |_| 20);
}
