//! Uploads through a ring of pinned memory. The device copies from that in its own time, so the host need not wait.

#![expect(unsafe_code, reason = "foreign calls")]

use std::sync::Arc;

use cudarc::driver::sys::{CU_MEMHOSTALLOC_WRITECOMBINED, CUdeviceptr};
use cudarc::driver::{CudaEvent, CudaStream, DriverError, result};

use super::memory::ALIGNMENT;

/// The host fills one part of the ring while the device empties the others.
const PARTS: usize = 4;
/// Enough for a copy to reach the speed of the bus.
const PART_BYTES: usize = 8 << 20;

pub(super) struct Staging {
    ring: *mut u8,
    /// For each part, the end of the copies from it, as of when it was last left.
    emptied: Vec<CudaEvent>,
    /// The part that is being filled, and how much of it is.
    part: usize,
    filled: usize,
    stream: Arc<CudaStream>,
}

// SAFETY: the ring is this value's alone, and any thread may write it.
unsafe impl Send for Staging {}

impl Staging {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Staging, DriverError> {
        let emptied = (0..PARTS).map(|_| stream.context().new_event(None)).collect::<Result<_, _>>()?;
        // SAFETY: making the events gave this thread the context. The host only ever writes the ring, as the flag needs.
        let ring = unsafe { result::malloc_host(PARTS * PART_BYTES, CU_MEMHOSTALLOC_WRITECOMBINED) }?.cast();
        Ok(Staging { ring, emptied, part: 0, filled: 0, stream: stream.clone() })
    }

    /// Queues a copy of `bytes`. It waits only if the device is a whole ring behind, and then not for later work.
    ///
    /// # Safety
    /// `target` has room for them until the stream has run the copy, and the stream's context is this thread's.
    pub unsafe fn upload(&mut self, target: CUdeviceptr, bytes: &[u8]) -> Result<(), DriverError> {
        for (target, piece) in (target..).step_by(PART_BYTES).zip(bytes.chunks(PART_BYTES)) {
            let start = self.reserve(piece.len())?;
            // SAFETY: that room is inside the ring, and no queued copy reads it. The caller vouches for the target.
            unsafe {
                let staged = self.ring.add(start);
                staged.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                let staged = std::slice::from_raw_parts(staged, piece.len());
                result::memcpy_htod_async(target, staged, self.stream.cu_stream())?;
            }
        }
        Ok(())
    }

    /// Where in the ring there is room for at most a part's bytes.
    fn reserve(&mut self, bytes: usize) -> Result<usize, DriverError> {
        if self.filled + bytes > PART_BYTES {
            let next = (self.part + 1) % PARTS;
            self.emptied[self.part].record(&self.stream)?;
            self.emptied[next].synchronize()?;
            (self.part, self.filled) = (next, 0);
        }
        let start = self.part * PART_BYTES + self.filled;
        self.filled += bytes.next_multiple_of(ALIGNMENT);
        Ok(start)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // SAFETY: the ring came from `malloc_host`, and no copy reads it once the stream has been waited for.
        let freed = self.stream.synchronize().and_then(|()| unsafe { result::free_host(self.ring.cast()) });
        self.stream.context().record_err(freed);
    }
}
