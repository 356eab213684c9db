//! Buffers that wait to be used again, since asking a driver for one takes longer than most kernels.

use std::collections::BTreeMap;
use std::sync::Arc;

use einloom_runtime::MemoryUse;

use crate::Buffer;

/// Idle buffers may always take this much, however little has been in use.
const IDLE_BYTES: usize = 64 << 20;
/// Drivers align buffers to this anyway.
const GRANULE: usize = 256;

/// What the pool knows a buffer by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tag {
    bytes: usize,
    serial: u64,
}

/// A buffer may come back while kernels still use it: a device has one queue, so the next owner's come after them.
#[derive(Default)]
pub(crate) struct Pool {
    idle: BTreeMap<Tag, Arc<dyn Buffer>>,
    serial: u64,
    usage: MemoryUse,
}

impl Pool {
    /// The size of the buffer that holds `bytes`. Near sizes share one, at the price of at most a thirty-second more.
    pub(super) fn class(bytes: usize) -> usize {
        let step = (1_usize << bytes.max(1).ilog2() >> 5).max(GRANULE);
        bytes.max(1).checked_next_multiple_of(step).unwrap_or(bytes)
    }

    /// The oldest idle buffer of a class. Equal calls so get the same buffers, which lets a driver replay them.
    pub(super) fn take(&mut self, bytes: usize) -> Option<(Tag, Arc<dyn Buffer>)> {
        let class = Tag { bytes, serial: 0 }..=Tag { bytes, serial: u64::MAX };
        let found = self.idle.extract_if(class, |_, _| true).next()?;
        self.usage.idle -= bytes;
        self.count(bytes);
        Some(found)
    }

    /// Enters a new buffer of a class, which is in use.
    pub(super) fn enter(&mut self, bytes: usize) -> Tag {
        self.count(bytes);
        self.serial += 1;
        Tag { bytes, serial: self.serial }
    }

    pub(super) fn give_back(&mut self, tag: Tag, buffer: Arc<dyn Buffer>) {
        self.usage.used -= tag.bytes;
        self.usage.idle += tag.bytes;
        self.idle.insert(tag, buffer);
    }

    /// Whether more lies idle than has ever been in use.
    pub(super) fn is_bloated(&self) -> bool {
        self.usage.idle > self.usage.peak.max(IDLE_BYTES)
    }

    pub fn free_idle(&mut self) {
        self.idle.clear();
        self.usage.idle = 0;
    }

    pub fn usage(&self) -> MemoryUse {
        self.usage
    }

    fn count(&mut self, bytes: usize) {
        self.usage.used += bytes;
        self.usage.peak = self.usage.peak.max(self.usage.used);
    }
}
