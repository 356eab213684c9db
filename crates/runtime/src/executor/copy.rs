//! Copies a buffer, on several threads if it is large.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use einloom_core::Storage;

use crate::pool;

/// About five microseconds of copying: handing less to another core does not pay.
const THREAD_BYTES: usize = 128 << 10;
/// A thread's share comes in this many chunks: enough to even out the threads, and still long runs for `memcpy`.
const CHUNKS_PER_THREAD: usize = 4;

/// The most threads that a copy is worth.
pub(super) fn useful_threads(bytes: usize) -> usize {
    (bytes / THREAD_BYTES).clamp(1, pool::MAX_THREADS)
}

/// Each thread takes the part that it would have in a kernel over the same array.
///
/// # Safety
/// Each pointer is to `bytes` that nothing else writes meanwhile. The two are the same, or do not overlap.
pub(super) unsafe fn copy(source: *const u8, target: *mut u8, bytes: usize, threads: usize) {
    let threads = threads.min(useful_threads(bytes));
    if threads <= 1 {
        // SAFETY: as the caller vouches.
        return unsafe { target.copy_from(source, bytes) };
    }
    let (chunks, ends) = (threads * CHUNKS_PER_THREAD, [source.cast_mut(), target].map(AtomicPtr::new));
    let boundary = |chunk: usize| (bytes.div_ceil(chunks) * chunk).next_multiple_of(Storage::ALIGNMENT).min(bytes);
    let job = |chunk: usize, _| {
        let [source, target] = ends.each_ref().map(|end| end.load(Relaxed).wrapping_add(boundary(chunk)));
        // SAFETY: as the caller vouches, and the chunks do not overlap.
        unsafe { target.copy_from(source, boundary(chunk + 1) - boundary(chunk)) }
    };
    pool::run(chunks as u16, threads, &job, &|| ());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_any_length_moves_its_bytes_and_no_others() {
        let source = (1..=251).collect::<Vec<u8>>().repeat(4 << 10);
        for (bytes, threads) in [(0, 4), (1000, 4), (2 * THREAD_BYTES, 2), (3 * THREAD_BYTES + 1, 3), (999_999, 64)] {
            let mut target = vec![0; bytes + 2];
            // SAFETY: both vectors are long enough.
            unsafe { copy(source.as_ptr(), target[1..].as_mut_ptr(), bytes, threads) };
            assert!(target == [&[0], &source[..bytes], &[0]].concat(), "{bytes} bytes on {threads} threads");
        }
    }
}
