//! What a job needs of whatever carries its bytes.

use std::ops::Range;

use einloom_core::{AllocationError, Array, Storage};
use einloom_graph::Binary;

/// One rank's connection to the others. Nothing here waits for them.
pub trait Transport {
    /// This rank's number.
    fn rank(&self) -> usize;

    /// How many ranks there are.
    fn ranks(&self) -> usize;

    /// Starts messages to and from other ranks. Those between two ranks that have one tag match in order.
    fn exchange(&mut self, messages: Messages) -> Box<dyn Transfer>;

    /// Starts to fold the contiguous `operand` of all ranks into `result`, with the same bits on each. All make the
    /// same calls of this and of [`broadcast`](Self::broadcast) in the same order, and only where `can_reduce` holds.
    fn reduce(&mut self, fold: Binary, operand: Array, result: Storage) -> Box<dyn Transfer>;

    /// Starts to copy the bytes of `root` over those of all other ranks.
    fn broadcast(&mut self, root: usize, bytes: Storage) -> Box<dyn Transfer>;
}

/// Some messages, each with its peer and its place in a buffer.
pub struct Messages {
    /// At most [`Messages::MAX_TAG`].
    pub tag: u16,
    /// A contiguous array, whose bytes are allocated.
    pub outgoing: Array,
    /// Bytes of `outgoing`.
    pub sends: Vec<(usize, Range<usize>)>,
    /// What the transfer will give.
    pub incoming: Storage,
    /// Bytes of `incoming`, which do not overlap.
    pub receives: Vec<(usize, Range<usize>)>,
}

impl Messages {
    /// The greatest tag that every MPI library takes.
    pub const MAX_TAG: u16 = 32767;
}

/// Bytes on their way. It may be dropped at any time.
pub trait Transfer {
    /// Helps it along, and says whether it is over.
    fn poll(&mut self) -> bool;

    /// What has arrived, once it is over.
    fn into_bytes(self: Box<Self>) -> Result<Storage, AllocationError>;
}
