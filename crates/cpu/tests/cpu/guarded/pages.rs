//! Buffers that lie against pages which cannot be touched.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Once;
use std::{ptr, slice, thread};

use einloom_core::Memory;

/// What memory holds at first: NaNs, and absurd indices. Around the buffers, it must still be there in the end.
const POISON: u8 = 0xff;

/// The end of a buffer that touches a guard page. Only a write is noticed at the other.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Start,
    End,
}

/// One mapping, with a guard page before and after the pages of each buffer.
pub struct Pages {
    base: *mut u8,
    len: usize,
    /// Each buffer, and the pages that it lies in.
    buffers: Vec<(Range<usize>, Range<usize>)>,
}

// SAFETY: the mapping is owned, like a `Box<[u8]>`.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// Buffers of these sizes, each followed by `slack` bytes that may be read.
    pub fn new(sizes: &[usize], slack: usize, side: Side) -> Pages {
        // SAFETY: the call has no conditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut len = page;
        let buffers = Vec::from_iter(sizes.iter().map(|&size| {
            let open = len..len + (size + slack).next_multiple_of(page);
            len = open.end + page;
            let start = match side {
                Side::Start => open.start,
                Side::End => open.end - slack - size,
            };
            (start..start + size, open)
        }));
        // SAFETY: the mapping is new, and the open pages lie within it.
        unsafe {
            let base = libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
            assert_ne!(base, libc::MAP_FAILED);
            // qemu refuses to protect an empty range.
            for (_, open) in buffers.iter().filter(|(_, open)| !open.is_empty()) {
                assert_eq!(libc::mprotect(base.add(open.start), open.len(), libc::PROT_READ | libc::PROT_WRITE), 0);
                base.add(open.start).write_bytes(POISON, open.len());
            }
            Pages { base: base.cast(), len, buffers }
        }
    }

    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// How far a buffer is from the base.
    pub fn offset(&self, buffer: usize) -> usize {
        self.buffers[buffer].0.start
    }

    fn read(&self, range: Range<usize>) -> &[u8] {
        // SAFETY: every range that is asked for lies in open pages, and no kernel runs while it is read.
        unsafe { slice::from_raw_parts(self.base.add(range.start), range.len()) }
    }
}

/// The first buffer.
impl Memory for Pages {
    fn bytes(&self) -> &[u8] {
        self.read(self.buffers[0].0.clone())
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: the buffer lies in open pages, and `&mut self` makes this the only reference.
        Some(unsafe { slice::from_raw_parts_mut(self.base.add(self.offset(0)), self.buffers[0].0.len()) })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let margins = self.buffers.iter().flat_map(|(buffer, open)| [open.start..buffer.start, buffer.end..open.end]);
        let is_intact = margins.map(|margin| self.read(margin)).all(|bytes| bytes == vec![POISON; bytes.len()]);
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.base.cast(), self.len) };
        assert!(is_intact || thread::panicking(), "something was written beside a buffer");
    }
}

thread_local!(static SEED: Cell<u64> = const { Cell::new(0) });

/// Makes a fault on this thread print `seed` before it ends the process.
pub fn blame(seed: u64) {
    extern "C" fn report(_: libc::c_int) {
        // The fault is in a kernel or a copy, so the allocator's lock is free.
        let message = format!("seed {} touched a guard page\n", SEED.get());
        // SAFETY: the bytes are the message's. On return the instruction runs again, and now gets the default action.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        }
    }
    static INSTALLED: Once = Once::new();
    // SAFETY: the handler has the signature that `signal` asks for.
    INSTALLED.call_once(|| _ = unsafe { libc::signal(libc::SIGSEGV, report as *const () as libc::sighandler_t) });
    SEED.set(seed);
}
