//! What an array and its views share, and how a write reaches them all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use einloom::ArrayType;
use pyo3::prelude::*;

use crate::scope::{Scope, Writes};
use crate::value::Value;

/// The value of a whole array, and those of its views since the last write.
pub struct Memory {
    contents: Mutex<Contents>,
    pub made_in: Scope,
    pub writes: Writes,
}

#[derive(Default)]
struct Contents {
    whole: Option<Value>,
    /// By the address of each view. They are kept here so that a write can drop them, and then need copy nothing.
    parts: HashMap<usize, Value>,
}

impl Memory {
    pub fn empty() -> Memory {
        Memory { contents: Mutex::default(), made_in: Scope::current(), writes: Writes::default() }
    }

    pub fn whole(&self) -> Option<Value> {
        locked(&self.contents).whole.clone()
    }

    pub fn replace(&self, whole: Option<Value>) {
        // Dropping may run a lender's code, so it waits for the lock to be released.
        let _old = std::mem::replace(&mut *locked(&self.contents), Contents { whole, parts: HashMap::new() });
    }
}

/// Part of a memory.
pub struct View {
    pub memory: Arc<Memory>,
    /// A `Layout` of the Python package, which says where the elements lie.
    pub layout: Py<PyAny>,
    pub ty: ArrayType,
}

impl View {
    /// Its value, if that has been taken since the last write.
    pub fn remembered(&self) -> Option<Value> {
        locked(&self.memory.contents).parts.get(&self.address()).cloned()
    }

    /// Keeps a value that was taken when the memory had had `seen` writes, unless there has been another.
    pub fn remember(&self, value: Value, seen: u64) {
        if seen == self.memory.writes.count() {
            let _old = locked(&self.memory.contents).parts.insert(self.address(), value);
        }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let _old = locked(&self.memory.contents).parts.remove(&self.address());
    }
}

/// Where an array's elements are.
#[derive(Clone)]
pub enum Place {
    Whole(Arc<Memory>),
    Part(Arc<View>),
}

impl Place {
    pub fn memory(&self) -> &Arc<Memory> {
        match self {
            Place::Whole(memory) => memory,
            Place::Part(view) => &view.memory,
        }
    }

    /// Whether no other array has its memory.
    pub fn is_alone(&self) -> bool {
        Arc::strong_count(self.memory()) == 1
    }
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
