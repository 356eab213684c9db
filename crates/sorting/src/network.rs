//! A bitonic network over a few registers.
//!
//! A key's place in the order is `lane * REGISTERS + register`. The shortest steps, which are the most common, thus pair
//! whole registers, and move no lanes.

use bytemuck::{Zeroable, cast_slice_mut};

use crate::lanes::{Key, Lanes};

/// The most registers in a network.
pub(crate) const MAX_REGISTERS: usize = 16;

/// Sorts keys that fit in [`MAX_REGISTERS`].
pub(crate) fn sort<T: Key, L: Lanes<T>>(lanes: L, keys: &mut [T]) {
    match keys.len().div_ceil(L::COUNT) {
        0..=1 => sort_in::<T, L, 1>(lanes, keys),
        2 => sort_in::<T, L, 2>(lanes, keys),
        3..=4 => sort_in::<T, L, 4>(lanes, keys),
        5..=8 => sort_in::<T, L, 8>(lanes, keys),
        _ => sort_in::<T, L, MAX_REGISTERS>(lanes, keys),
    }
}

#[inline(never)]
fn sort_in<T: Key, L: Lanes<T>, const REGISTERS: usize>(lanes: L, keys: &mut [T]) {
    lanes.enter(
        #[inline(always)]
        || {
            let mut padded = [L::Vector::zeroed(); REGISTERS];
            cast_slice_mut(&mut padded).fill(T::MAX);
            cast_slice_mut(&mut padded)[..keys.len()].copy_from_slice(keys);
            padded = sorted(lanes, padded);
            keys.copy_from_slice(&cast_slice_mut(&mut padded)[..keys.len()]);
        },
    );
}

/// A loop that is sure to be unrolled, so that its variable is a constant.
macro_rules! unrolled {
    (for $name:ident in [$($value:expr),*] $body:block) => {$({
        let $name: usize = $value;
        $body
    })*};
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn sorted<T: Key, L: Lanes<T>, const REGISTERS: usize>(
    lanes: L,
    mut vectors: [L::Vector; REGISTERS],
) -> [L::Vector; REGISTERS] {
    unrolled!(for size in [2, 4, 8, 16, 32, 64, 128, 256] {
        if size <= REGISTERS * L::COUNT {
            // Each half of a run is in order. Its mirror image meets it, and then ever nearer keys do.
            exchange(lanes, &mut vectors, size - 1);
            unrolled!(for distance in [64, 32, 16, 8, 4, 2, 1] {
                if distance <= size / 4 {
                    exchange(lanes, &mut vectors, distance);
                }
            });
        }
    });
    unrolled!(for size in [2, 4, 8, 16] {
        if size <= REGISTERS && L::COUNT > 1 {
            vectors = interleaved(lanes, vectors);
        }
    });
    vectors
}

/// Puts in order each two keys whose places differ in the bits of `mask`.
#[cfg_attr(not(debug_assertions), inline(always))]
fn exchange<T: Key, L: Lanes<T>, const REGISTERS: usize>(lanes: L, vectors: &mut [L::Vector; REGISTERS], mask: usize) {
    let (apart, across) = (mask % REGISTERS, mask / REGISTERS);
    for (one, other) in (0..REGISTERS).map(|one| (one, one ^ apart)) {
        if one < other && across == 0 {
            [vectors[one], vectors[other]] = lanes.ordered(vectors[one], vectors[other]);
        } else if one <= other {
            let (partner, is_later) = (|lane| lane ^ across, |lane| lane ^ across < lane);
            let [low, high] = lanes.ordered(vectors[one], lanes.permute(vectors[other], partner));
            vectors[other] = lanes.permute(lanes.blend(high, low, is_later), partner);
            vectors[one] = lanes.blend(low, high, is_later);
        }
    }
}

/// A perfect shuffle, which moves the highest bit of each key's position in memory to the lowest.
#[cfg_attr(not(debug_assertions), inline(always))]
fn interleaved<T: Key, L: Lanes<T>, const REGISTERS: usize>(
    lanes: L,
    vectors: [L::Vector; REGISTERS],
) -> [L::Vector; REGISTERS] {
    let mut result = vectors;
    for (register, vector) in result.iter_mut().enumerate() {
        let source = |lane| (register % 2 * L::COUNT + lane) / 2;
        let (even, odd) = (vectors[register / 2], vectors[(register + REGISTERS) / 2]);
        *vector = lanes.blend(lanes.permute(even, source), lanes.permute(odd, source), |lane| lane % 2 == 1);
    }
    result
}
