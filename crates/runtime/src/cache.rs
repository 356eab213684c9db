//! A map that is bounded in bytes, and forgets what was used longest ago.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;

/// A thread-safe map whose entries' sizes add up to at most a bound.
pub struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    /// Each value, with its size.
    entries: LruCache<K, (V, usize), FxBuildHasher>,
    bytes: usize,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// An empty cache that holds up to `bytes`. The newest entry always stays, however large.
    pub fn new(bytes: usize) -> Cache<K, V> {
        let state = State { entries: LruCache::unbounded_with_hasher(FxBuildHasher), bytes: 0 };
        Cache { capacity: bytes, state: Mutex::new(state) }
    }

    /// The value under `key`, which now counts as just used.
    pub fn get(&self, key: &K) -> Option<V> {
        self.lock().entries.get(key).map(|(value, _)| value.clone())
    }

    /// Stores `value`, which with its key takes `bytes`, and makes room for it.
    pub fn insert(&self, key: K, value: V, bytes: usize) {
        // Entries are dropped after the lock is released, since dropping may do anything.
        let mut evicted = Vec::new();
        let state = &mut *self.lock();
        evicted.extend(state.entries.pop_entry(&key).inspect(|(_, (_, freed))| state.bytes -= freed));
        while state.bytes + bytes > self.capacity
            && let Some(oldest @ (_, (_, freed))) = state.entries.pop_lru()
        {
            state.bytes -= freed;
            evicted.push(oldest);
        }
        state.entries.put(key, (value, bytes));
        state.bytes += bytes;
    }

    /// The sum of the entries' sizes.
    pub fn bytes(&self) -> usize {
        self.lock().bytes
    }

    fn lock(&self) -> MutexGuard<'_, State<K, V>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, LazyLock};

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

    #[test]
    fn what_is_replaced_or_evicted_is_dropped_outside_the_lock() {
        static CACHE: LazyLock<Cache<u8, Arc<Witness>>> = LazyLock::new(|| Cache::new(30));
        struct Witness;
        impl Drop for Witness {
            fn drop(&mut self) {
                assert!(CACHE.state.try_lock().is_ok());
            }
        }
        let totals = [(0, 10), (0, 20), (1, 10), (2, 15)].map(|(key, bytes)| {
            CACHE.insert(key, Arc::new(Witness), bytes);
            CACHE.bytes()
        });
        assert_eq!(totals, [10, 20, 30, 25]);
    }
}
