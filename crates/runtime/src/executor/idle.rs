//! The host's memory that is kept between programs.

use std::cell::Cell;

use einloom_core::Storage;

thread_local! {
    /// A program takes it while it runs. A custom op may run another meanwhile, which then finds none and makes one.
    pub static WORKSPACE: Cell<Option<Storage>> = const { Cell::new(None) };
}

/// Gives the system back this thread's workspace, the dropped results that wait for reuse, and the heap's free pages.
pub fn free_idle_memory() {
    WORKSPACE.set(None);
    Storage::free_spare();
    // Of itself, glibc gives back only the top of each heap.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: any thread may call it at any time, and it touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
