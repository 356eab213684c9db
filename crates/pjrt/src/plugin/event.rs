//! Events: the end of a loan of the host's memory, and of a GPU's work. The processor's is over when its call returns.

use std::ffi::c_void;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::abi::{Out, calls};
use super::error::{Error, Status};

#[derive(Clone)]
pub enum Event {
    Done(Option<Error>),
    Later(Arc<Signal>),
}

impl Event {
    pub fn done() -> Box<Event> {
        Box::new(Event::Done(None))
    }

    /// An event that is done once the guard is dropped.
    pub fn later() -> (Event, Unfinished) {
        let signal = Arc::new(Signal { state: Mutex::new(State::Awaited(Vec::new())), raised: Condvar::new() });
        (Event::Later(signal.clone()), Unfinished { signal, failure: None })
    }

    /// Waits until it is done, and gives its failure.
    fn wait(&self) -> Status {
        let signal = match self {
            Event::Done(failure) => return failure.clone().map(Box::new),
            Event::Later(signal) => signal,
        };
        let mut state = signal.state();
        loop {
            match &*state {
                State::Raised(failure) => return failure.clone().map(Box::new),
                State::Awaited(_) => state = signal.raised.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

pub struct Signal {
    state: Mutex<State>,
    raised: Condvar,
}

enum State {
    Awaited(Vec<Listener>),
    Raised(Option<Error>),
}

impl Signal {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Listener(extern "C" fn(Status, *mut c_void), *mut c_void);

// SAFETY: PJRT lets any thread call a listener.
unsafe impl Send for Listener {}

pub struct Unfinished {
    signal: Arc<Signal>,
    failure: Option<Error>,
}

impl Unfinished {
    pub fn end(mut self, failure: Option<Error>) {
        self.failure = failure;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let before = std::mem::replace(&mut *self.signal.state(), State::Raised(self.failure.clone()));
        self.signal.raised.notify_all();
        if let State::Awaited(listeners) = before {
            listeners
                .into_iter()
                .for_each(|Listener(call, argument)| call(self.failure.clone().map(Box::new), argument));
        }
    }
}

calls! {
    fn Event_Destroy(event: Option<Box<Event>>) { *event = None }

    fn Event_IsReady(event: &'static Event, is_ready: Out<bool>) {
        is_ready.set(!matches!(event, Event::Later(signal) if matches!(*signal.state(), State::Awaited(_))));
    }

    /// It also serves as `Event_Error`, which is for events that are done.
    fn Event_Await(event: &'static Event) { event.wait().map_or(Ok(()), |error| Err(*error))? }

    fn Event_OnReady(event: &'static Event, listener: Listener) {
        if let Event::Later(signal) = event
            && let State::Awaited(listeners) = &mut *signal.state()
        {
            listeners.push(*listener);
            return Ok(());
        }
        listener.0(event.wait(), listener.1);
    }
}
