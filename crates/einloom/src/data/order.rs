//! Seeded orders of examples, for shuffling and for splitting.
//!
//! A saved run finds its place in the data again from its seed, so these orders must never change.

/// Twice the four rounds that suffice for wide halves, since those of a small data set are narrow.
const ROUNDS: usize = 8;

/// Halves any narrower would reach the orders of a few examples unevenly.
const MIN_HALF_BITS: u32 = 4;

/// The stream of a seed's orders that splits. Epochs count up from zero.
const SPLITTING: u64 = u64::MAX;

/// A random order of `0..count` that is computed a position at a time, in no memory: a Feistel network permutes the
/// integers of enough bits, and is applied again until its result is in range.
pub(super) struct Permutation {
    count: u64,
    half_bits: u32,
    keys: [u64; ROUNDS],
}

impl Permutation {
    /// Each `stream` of a seed gives an independent order.
    pub fn new(count: usize, seed: u64, stream: u64) -> Permutation {
        let mut key = mix(seed) ^ stream;
        let keys = [(); ROUNDS].map(|()| {
            key = mix(key);
            key
        });
        let half_bits = (usize::BITS - count.leading_zeros()).div_ceil(2).max(MIN_HALF_BITS);
        Permutation { count: count as u64, half_bits, keys }
    }

    /// What stands at `position`, which is below the count.
    pub fn at(&self, position: usize) -> usize {
        let mut index = self.encipher(position as u64);
        while index >= self.count {
            index = self.encipher(index);
        }
        index as usize
    }

    fn encipher(&self, block: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        let (mut left, mut right) = (block >> self.half_bits, block & mask);
        for key in self.keys {
            (left, right) = (right, left ^ (mix(right ^ key) & mask));
        }
        (left << self.half_bits) | right
    }
}

/// One step of SplitMix64.
fn mix(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// The indices of the two parts of [`split`](super::split).
pub(super) fn partition(count: usize, share: f64, seed: u64) -> [Vec<usize>; 2] {
    let (order, held_out) = (Permutation::new(count, seed, SPLITTING), held_out(count, share));
    let (kept, held_out) = (0..count).partition(|&index| order.at(index) >= held_out);
    [kept, held_out]
}

fn held_out(count: usize, share: f64) -> usize {
    ((count as f64 * share).round() as usize).max(usize::from(share > 0.0)).min(count.saturating_sub(1))
}
