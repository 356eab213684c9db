//! Quicksort on one thread.

use std::hint::select_unpredictable;

use bytemuck::{Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use crate::lanes::{Key, Lanes};
use crate::network::{self, MAX_REGISTERS};

/// The vectors that a partition reads at once. Where it reads next depends on all of their comparisons.
const BLOCK: usize = MAX_REGISTERS / 2;
/// A pivot is the median of this many keys.
const SAMPLE: usize = 15;

pub(crate) fn sort<T: Key, L: Lanes<T>>(lanes: L, keys: &mut [T]) {
    sort_within(lanes, keys, 2 * keys.len().max(1).ilog2());
}

/// Pivots that are so poor as to need more than `depth` partitions leave the rest to a sort with no bad case.
pub(crate) fn sort_within<T: Key, L: Lanes<T>>(lanes: L, mut keys: &mut [T], mut depth: u32) {
    while keys.len() > MAX_REGISTERS * L::COUNT {
        let Some(rest) = depth.checked_sub(1) else { return keys.sort_unstable() };
        depth = rest;
        let mut sample: [T; SAMPLE] = sample(keys);
        network::sort(lanes, &mut sample);
        let pivot = sample[SAMPLE / 2];
        let mut below = partition(lanes, keys, pivot);
        if below > 0 {
            sort_within(lanes, &mut keys[..below], depth);
        } else {
            // The pivot is the least key, so its equals are done once they are in front.
            below = pivot.successor().map_or(keys.len(), |next| partition(lanes, keys, next));
        }
        keys = &mut keys[below..];
    }
    network::sort(lanes, keys);
}

/// Keys at even steps.
pub(crate) fn sample<T: Key, const COUNT: usize>(keys: &[T]) -> [T; COUNT] {
    let step = keys.len() / COUNT;
    std::array::from_fn(|position| keys[position * step + step / 2])
}

/// Moves the keys below `pivot` to the front, and counts them. There must be too many for a network.
#[inline(never)]
pub(crate) fn partition<T: Key, L: Lanes<T>>(lanes: L, keys: &mut [T], pivot: T) -> usize {
    lanes.enter(
        #[inline(always)]
        || {
            // A block from each end is set aside, which leaves room to write whole vectors at both.
            let (block, len) = (BLOCK * L::COUNT, keys.len());
            let (mut start, mut end) = (block + len % block, len - block);
            let mut aside = [L::Vector::zeroed(); 3 * BLOCK];
            cast_slice_mut(&mut aside)[..block].copy_from_slice(&keys[end..]);
            cast_slice_mut(&mut aside)[block..][..start].copy_from_slice(&keys[..start]);
            let (whole, ragged) = ((block + start) / L::COUNT, start % L::COUNT);

            let mut pivots = [L::Vector::zeroed()];
            cast_slice_mut(&mut pivots).fill(pivot);
            let mut room = Room { keys, low: 0, high: len };
            while start < end {
                let is_tighter = start - room.low <= room.high - end;
                let from = select_unpredictable(is_tighter, start, end - block);
                (start, end) = select_unpredictable(is_tighter, (start + block, end), (start, end - block));
                for vector in pod_read_unaligned::<[L::Vector; BLOCK]>(cast_slice(&room.keys[from..][..block])) {
                    let (vector, below) = lanes.split(vector, pivots[0]);
                    room.put(bytes_of(&vector), below);
                }
            }
            // The odd keys go first, so that the two places of a vector are either apart or the same.
            for key in &cast_slice::<_, T>(&aside[whole..])[..ragged] {
                room.put(bytes_of(key), usize::from(*key < pivot));
            }
            for &vector in &aside[..whole] {
                let (vector, below) = lanes.split(vector, pivots[0]);
                room.put(bytes_of(&vector), below);
            }
            room.low
        },
    )
}

/// The keys before `low` are below the pivot, and those from `high` on are not.
struct Room<'a, T> {
    keys: &'a mut [T],
    low: usize,
    high: usize,
}

impl<T: Key> Room<'_, T> {
    /// Writes some keys at both ends, and keeps the first few at the one and the rest at the other.
    #[inline(always)]
    fn put(&mut self, bytes: &[u8], below: usize) {
        let count = bytes.len() / size_of::<T>();
        for start in [self.low, self.high - count] {
            cast_slice_mut(&mut self.keys[start..start + count]).copy_from_slice(bytes);
        }
        (self.low, self.high) = (self.low + below, self.high + below - count);
    }
}
