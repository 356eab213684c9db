//! How threads share out one caller's job. `model.rs` and `counts.rs` check this same file, on atomics of their own.
//!
//! A job is posted in one word. Each thread starts on its own share of the pieces, the same from kernel to kernel, which
//! keeps data in its core's cache. Then it steals from the far end of the others' shares, the nearest first. A tree over
//! the shares tells it which have pieces left, and adds up what is done, so no thread visits all the others and no word
//! is written for more than a few shares.
//!
//! Claiming a piece is what entitles a thread to read the job and to write to the tree: the caller cannot return, or
//! post another job, until that piece is reported. Shares and nodes are read and updated in one total order, which costs
//! nothing on x86, and leaves few enough stale values for loom to try them all.

use super::FAN_OUT;
use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicPtr, AtomicU64};

/// From a piece and the running thread's rank to nothing. It must not panic.
pub type Job<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// Waits for a while, or until what it is given comes true.
pub type Pause<'a> = &'a dyn Fn(&dyn Fn() -> bool);

pub struct Board {
    notice: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    /// A [`Taken`] for each rank.
    shares: Box<[Apart<AtomicU64>]>,
    /// The tree, from the level above the shares upwards. A node has a bit for each child whose pieces are all claimed,
    /// and above those a count of the pieces that are done. Between jobs it is zero, unless it was the last one's root.
    levels: Vec<Box<[Apart<AtomicU64>]>>,
}

/// A value on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub struct Apart<T>(pub T);

/// A job's number on its board, and its size.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Notice(u64);

impl Notice {
    /// At a million jobs a second, the 48 bits of this last for nine years.
    fn number(self) -> u64 {
        self.0 >> 16
    }

    fn next(self, threads: usize, pieces: u8) -> Notice {
        let number = (self.number() << 16).checked_add(1 << 16).expect("a board has numbers left");
        Notice(number | u64::from(u8::try_from(threads - 1).expect("ranks fit in a byte")) << 8 | u64::from(pieces))
    }

    pub fn threads(self) -> usize {
        usize::from((self.0 >> 8) as u8) + 1
    }

    /// How many each share has.
    fn pieces(self) -> usize {
        usize::from(self.0 as u8)
    }

    /// The lowest node that is above all the shares.
    fn root(self) -> Node {
        Node { height: (self.threads() - 1).max(1).ilog(FAN_OUT) + 1, first: 0 }
    }
}

/// How many pieces of a share have been claimed from each end, and in which job. In any later job none have, so posting
/// need not touch the shares.
#[derive(Clone, Copy)]
struct Taken {
    job: u64,
    front: usize,
    back: usize,
}

impl Taken {
    fn pack(self) -> u64 {
        self.job << 16 | (self.front << 8 | self.back) as u64
    }

    /// `None` if the share has no piece of this job left.
    fn unpack(bits: u64, notice: Notice) -> Option<Taken> {
        let (job, front, back) = (bits >> 16, usize::from((bits >> 8) as u8), usize::from(bits as u8));
        if job < notice.number() {
            return Some(Taken { job: notice.number(), front: 0, back: 0 });
        }
        (job == notice.number() && front + back < notice.pieces()).then_some(Taken { job, front, back })
    }
}

/// The shares from `first` that lie under one place in the tree. At height zero, that is a single share.
#[derive(Clone, Copy, PartialEq)]
struct Node {
    height: u32,
    first: usize,
}

impl Node {
    fn width(self) -> usize {
        FAN_OUT.pow(self.height)
    }

    fn shares(self, notice: Notice) -> usize {
        self.width().min(notice.threads() - self.first)
    }

    fn children(self, notice: Notice) -> usize {
        self.shares(notice).div_ceil(self.child(0).width())
    }

    fn child(self, position: usize) -> Node {
        Node { height: self.height - 1, first: self.first + position * FAN_OUT.pow(self.height - 1) }
    }

    fn parent(self) -> Node {
        Node { height: self.height + 1, first: self.first - self.position_of(self.first) * self.width() }
    }

    /// Where the node of this height that is above `rank` comes among its siblings.
    fn position_of(self, rank: usize) -> usize {
        rank / self.width() % FAN_OUT
    }
}

impl Board {
    pub fn new(threads: usize) -> Board {
        let words = |width: usize| (0..threads.div_ceil(width)).map(|_| Apart::default()).collect();
        let heights = 1..=Notice::default().next(threads, 0).root().height;
        let levels = heights.map(|height| words(FAN_OUT.pow(height))).collect();
        Board { notice: AtomicU64::default(), job: AtomicPtr::default(), shares: words(1), levels }
    }

    /// The latest job, which may be done.
    pub fn notice(&self) -> Notice {
        Notice(self.notice.load(Acquire))
    }

    /// Offers a share of `pieces`, which is not zero, to each of the first `threads` ranks, and works as rank 0 until all
    /// are done. It calls `pause` for as long as it waits, with what tells it when to stop.
    ///
    /// # Safety
    /// Every other call of this happens before or after.
    pub unsafe fn run(&self, threads: usize, pieces: u8, job: Job, opened: &impl Fn(usize), pause: Pause) {
        let last = self.notice();
        let notice = last.next(threads, pieces);
        self.word(last.root()).store(0, Relaxed);
        self.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        self.notice.store(notice.0, Release);
        self.work(notice, 0, opened);
        let (root, all) = (self.word(notice.root()), (threads * notice.pieces()) as u64);
        let is_done = || root.load(SeqCst) >> FAN_OUT == all;
        while !is_done() {
            pause(&is_done);
        }
    }

    /// Runs pieces of a job as one of its ranks, until there are none left to claim. Whoever claims a share's first
    /// piece calls `opened` with its rank.
    pub fn work(&self, notice: Notice, rank: usize, opened: &impl Fn(usize)) {
        self.drain(notice, rank, rank, opened);
        self.search(notice, notice.root(), rank, opened);
    }

    fn search(&self, notice: Notice, node: Node, rank: usize, opened: &impl Fn(usize)) {
        if node.height == 0 {
            return self.drain(notice, node.first, rank, opened);
        }
        // Starting from a place like its own sends a thief to its neighbours first, and different thieves different ways.
        let (children, start) = (node.children(notice), node.child(0).position_of(rank));
        let mut left = (1_u64 << children) - 1;
        loop {
            left &= !self.word(node).load(SeqCst);
            if left == 0 || self.notice() != notice {
                return;
            }
            let position = (left.rotate_right(start as u32).trailing_zeros() as usize + start) % u64::BITS as usize;
            left &= !(1 << position);
            self.search(notice, node.child(position), rank, opened);
        }
    }

    /// Runs what it can claim of one share, and reports that before it looks any further.
    fn drain(&self, notice: Notice, owner: usize, rank: usize, opened: &impl Fn(usize)) {
        let (share, mut done) = (Node { height: 0, first: owner }, 0);
        while let Some(Taken { front, back, .. }) = self.claim(notice, owner, rank) {
            let is_last = front + back + 1 == notice.pieces();
            if front + back == 0 {
                opened(owner);
            }
            if is_last {
                self.mark_claimed(notice, share);
            }
            // SAFETY: the notice was acquired after this job was stored, and its caller waits in `run`, where the job
            // lives, until this piece is reported below.
            let job = unsafe { *self.job.load(Relaxed) };
            job(owner * notice.pieces() + if owner == rank { front } else { notice.pieces() - 1 - back }, rank);
            done += 1;
            if is_last {
                break;
            }
        }
        if done > 0 {
            self.report(notice, share.parent(), done);
        }
    }

    /// Gives what had been taken before. A job that is done has left its number on all its shares, so none can be
    /// claimed late.
    fn claim(&self, notice: Notice, owner: usize, rank: usize) -> Option<Taken> {
        let take = |bits| {
            let Taken { job, front, back } = Taken::unpack(bits, notice)?;
            let (front, back) = if owner == rank { (front + 1, back) } else { (front, back + 1) };
            Some(Taken { job, front, back }.pack())
        };
        Taken::unpack(self.shares[owner].0.fetch_update(SeqCst, SeqCst, take).ok()?, notice)
    }

    fn mark_claimed(&self, notice: Notice, child: Node) {
        let (node, bit) = (child.parent(), 1 << child.position_of(child.first));
        let marks = self.word(node).fetch_add(bit, SeqCst) + bit;
        if node != notice.root() && marks.trailing_ones() as usize >= node.children(notice) {
            self.mark_claimed(notice, node);
        }
    }

    /// Whoever completes a node clears it for the next job, and reports all of it further up.
    fn report(&self, notice: Notice, node: Node, done: usize) {
        let before = self.word(node).fetch_add((done as u64) << FAN_OUT, SeqCst) >> FAN_OUT;
        let all = node.shares(notice) * notice.pieces();
        if node != notice.root() && before as usize + done == all {
            self.word(node).store(0, Relaxed);
            self.report(notice, node.parent(), all);
        }
    }

    fn word(&self, node: Node) -> &AtomicU64 {
        &self.levels[node.height as usize - 1][node.first / node.width()].0
    }
}
