//! When a graph that nothing reads is computed, which bounds its memory and the time to compile it.
//!
//! A loop should be cut at the same op of its body each time, so that every stretch is the same program. Each op has
//! a fingerprint of the last few that led to it. The least fingerprint of one lap recurs in the next, and marks the cut.

use std::hash::BuildHasher;

use einloom_graph::Op;
use rustc_hash::FxBuildHasher;

/// A graph of this many ops is computed at the next cut, and one of twice as many at once.
pub(super) const MAX_PENDING: usize = 512;
/// Each op pushes the earlier ones this many bits towards the end of a fingerprint, which so covers 16.
const FADE_BITS: u32 = 4;

/// An estimate of the pending ops behind a tensor, kept in constant time for each op.
#[derive(Clone, Copy)]
pub(super) struct Backlog {
    /// At most their number, unless some have been computed since, and at least the longest chain's.
    size: usize,
    /// Those that no reader has counted yet, so that a shared operand counts once.
    uncounted: usize,
    fingerprint: u64,
    /// The least fingerprint along the second half of the way to [`MAX_PENDING`].
    least: u64,
    /// Whether any of them reads a large array, which it so keeps alive.
    pub(super) holds_memory: bool,
}

impl Backlog {
    pub(super) const NONE: Backlog =
        Backlog { size: 0, uncounted: 0, fingerprint: 0, least: u64::MAX, holds_memory: false };

    /// That of an evaluated tensor, which may be large.
    pub(super) fn evaluated(holds_memory: bool) -> Backlog {
        Backlog { holds_memory, ..Backlog::NONE }
    }

    /// The backlog of `op`, from what [`hand_on`](Self::hand_on) gave for each operand.
    pub(super) fn after(op: &Op, operands: impl Iterator<Item = Backlog>) -> Backlog {
        let (mut heaviest, mut uncounted, mut holds_memory) = (Backlog::NONE, 1, false);
        for operand in operands {
            uncounted += operand.uncounted;
            holds_memory |= operand.holds_memory;
            heaviest = if operand.size > heaviest.size { operand } else { heaviest };
        }
        let size = uncounted.max(heaviest.size + 1);
        let fingerprint = (heaviest.fingerprint << FADE_BITS).wrapping_add(FxBuildHasher.hash_one(op.name()));
        let watching = (MAX_PENDING / 2..MAX_PENDING).contains(&size);
        let least = if watching { heaviest.least.min(fingerprint) } else { heaviest.least };
        Backlog { size, uncounted, fingerprint, least, holds_memory }
    }

    /// This backlog, for a reader that takes over its count.
    pub(super) fn hand_on(&mut self) -> Backlog {
        Backlog { uncounted: std::mem::take(&mut self.uncounted), ..*self }
    }

    pub(super) fn is_due(&self) -> bool {
        self.size >= 2 * MAX_PENDING || self.size >= MAX_PENDING && self.fingerprint <= self.least
    }
}
