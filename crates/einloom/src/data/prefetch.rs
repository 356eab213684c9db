//! Runs an iterator ahead of its consumer, on a thread.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

/// The same `items`, made on another thread, of which up to `depth` wait to be taken.
///
/// Errors are items like any other, and a panic goes on in the consumer after the items before it. Dropping the
/// iterator ends the thread, once the item in hand is made. Tensors are lazy, so evaluate them within `items` if that
/// is the work to overlap; the thread sees installed settings, but not a scope's.
pub fn prefetch<I>(items: I, depth: usize) -> impl Iterator<Item = I::Item>
where
    I: Iterator<Item: Send> + Send + 'static,
{
    let (sender, receiver) = sync_channel(depth);
    let thread = thread::spawn(move || {
        for item in items {
            if sender.send(item).is_err() {
                break;
            }
        }
    });
    Prefetch { running: Some((receiver, thread)) }
}

struct Prefetch<T> {
    running: Option<(Receiver<T>, JoinHandle<()>)>,
}

impl<T> Prefetch<T> {
    fn stop(&mut self) -> thread::Result<()> {
        let Some((receiver, thread)) = self.running.take() else { return Ok(()) };
        // This makes the thread's next `send` fail.
        drop(receiver);
        thread.join()
    }
}

impl<T> Iterator for Prefetch<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let item = self.running.as_ref()?.0.recv().ok();
        if item.is_none() {
            self.stop().unwrap_or_else(|panic| resume_unwind(panic));
        }
        item
    }
}

impl<T> Drop for Prefetch<T> {
    fn drop(&mut self) {
        // A panic over an item that was never asked for is not the consumer's.
        let _ = self.stop();
    }
}
