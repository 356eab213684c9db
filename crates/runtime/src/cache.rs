//! A map that is bounded in bytes, and forgets what was used longest ago.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

/// A thread-safe map whose entries' sizes add up to at most a bound.
pub struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    entries: FxHashMap<Arc<K>, Entry<V>>,
    by_last_use: BTreeMap<u64, Arc<K>>,
    clock: u64,
    bytes: usize,
}

struct Entry<V> {
    value: V,
    bytes: usize,
    last_use: u64,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// An empty cache that holds up to `bytes`. The newest entry always stays, however large.
    pub fn new(bytes: usize) -> Cache<K, V> {
        let state = State { entries: FxHashMap::default(), by_last_use: BTreeMap::new(), clock: 0, bytes: 0 };
        Cache { capacity: bytes, state: Mutex::new(state) }
    }

    /// The value under `key`, which now counts as just used.
    pub fn get(&self, key: &K) -> Option<V> {
        let state = &mut *self.lock();
        let entry = state.entries.get_mut(key)?;
        if entry.last_use != state.clock {
            state.clock += 1;
            let key = state.by_last_use.remove(&entry.last_use).expect("every entry has a last use");
            state.by_last_use.insert(state.clock, key);
            entry.last_use = state.clock;
        }
        Some(entry.value.clone())
    }

    /// Stores `value`, which with its key takes `bytes`, and makes room for it.
    pub fn insert(&self, key: K, value: V, bytes: usize) {
        // Entries are dropped after the lock is released, since dropping may do anything.
        let mut evicted = Vec::new();
        let state = &mut *self.lock();
        evicted.extend(state.remove(&key));
        while let Some(oldest) = state.by_last_use.values().next().filter(|_| state.bytes + bytes > self.capacity) {
            evicted.extend(state.remove(&oldest.clone()));
        }
        let key = Arc::new(key);
        state.clock += 1;
        state.bytes += bytes;
        state.by_last_use.insert(state.clock, key.clone());
        state.entries.insert(key, Entry { value, bytes, last_use: state.clock });
    }

    /// The sum of the entries' sizes.
    pub fn bytes(&self) -> usize {
        self.lock().bytes
    }

    fn lock(&self) -> MutexGuard<'_, State<K, V>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<K: Eq + Hash, V> State<K, V> {
    fn remove(&mut self, key: &K) -> Option<(Arc<K>, Entry<V>)> {
        let (key, entry) = self.entries.remove_entry(key)?;
        self.by_last_use.remove(&entry.last_use);
        self.bytes -= entry.bytes;
        Some((key, entry))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_used_longest_ago_goes_first() {
        let cache = Cache::new(30);
        ["a", "b", "c"].into_iter().zip(1..).for_each(|(key, value)| cache.insert(key, value, 10));
        cache.get(&"a");
        cache.insert("d", 4, 10);
        assert_eq!(["a", "b", "c", "d"].map(|key| cache.get(&key)), [Some(1), None, Some(3), Some(4)]);
    }

    #[test]
    fn an_entry_past_the_bound_stays_alone() {
        let cache = Cache::new(30);
        cache.insert("small", 1, 10);
        cache.insert("huge", 2, 100);
        assert_eq!([cache.get(&"small"), cache.get(&"huge")], [None, Some(2)]);
    }
}
