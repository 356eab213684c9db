//! Puts positions in the order of some keys, and ties in their own.
//!
//! An *entry* is one integer: as many of a key's leading bits as fit, above a position. Entries that are sorted but still
//! tie are given the bits that come next, and sorted again.

use einloom_core::Team;

use crate::counting::Counts;
use crate::lanes::Key;
use crate::shared::{THREAD_KEYS, sort};

/// The keys that are tested at once for whether any is among the least.
const GLANCE: usize = 32;
/// A selection finds the least key in so many groups for each position that it wants, so that few share a group.
const GROUPS: usize = 4;

/// A key for each position of a line.
#[derive(Clone, Copy, Debug)]
pub enum Keys<'a> {
    /// Of 32 bits.
    Narrow(&'a [i32]),
    /// Of 64.
    Wide(&'a [i64]),
}

macro_rules! either {
    ($any:expr, $keys:ident => $work:expr) => {
        match $any {
            Keys::Narrow($keys) => $work,
            Keys::Wide($keys) => $work,
        }
    };
}

/// Fills `first` with the positions that come first by these keys, of which the earlier ones matter more. `entries` is
/// scratch, as long as each of them.
#[inline(never)]
pub fn rank(keys: &[Keys<'_>], first: &mut [i32], entries: &mut [i64], team: Team) {
    let (len, groups) = (entries.len(), (GROUPS * first.len()).next_multiple_of(GLANCE));
    if let ([keys], true) = (keys, 2 * groups > len) {
        let all = if first.len() == len { &mut *first } else { &mut bytemuck::cast_slice_mut(entries)[..len] };
        if either!(*keys, keys => Counts::of(keys, team).map(|counts| counts.rank(all))).is_some() {
            if first.len() < len {
                first.copy_from_slice(&bytemuck::cast_slice(entries)[..first.len()]);
            }
            return;
        }
    }
    let bits = entries.len().next_power_of_two().ilog2();
    let entries = if 2 * groups <= entries.len() {
        either!(keys[0], keys => candidates(keys, first.len(), groups, entries))
    } else {
        entries.iter_mut().zip(0..).for_each(|(entry, position)| *entry = position);
        entries
    };
    let team = team.worth(entries.len(), THREAD_KEYS);
    order(entries, keys, bits, team);
    let run = team.run(first.len());
    team.each(first.chunks_mut(run).zip(entries.chunks(run)), |(first, entries)| {
        first.iter_mut().zip(entries).for_each(|(to, &entry)| *to = position(entry, bits) as i32);
    });
}

/// The positions whose keys may be among the least `count`, in the front of `entries`.
fn candidates<'a, T: Key>(keys: &[T], count: usize, groups: usize, entries: &'a mut [i64]) -> &'a mut [i64] {
    let held = pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            // At least `count` keys are no greater than that many groups' least ones.
            let least: &mut [T] = &mut bytemuck::cast_slice_mut(entries)[..groups];
            least.fill(T::MAX);
            for row in keys.chunks(groups) {
                least.iter_mut().zip(row).for_each(|(least, &key)| *least = key.min(*least));
            }
            sort(least, Team::ALONE);
            let (bar, mut held) = (least[count - 1], 0);
            let (glances, rest) = keys.as_chunks::<GLANCE>();
            let mut take = |start: usize, keys: &[T]| {
                for (position, &key) in (start..).zip(keys) {
                    entries[held] = position as i64;
                    held += usize::from(key <= bar);
                }
            };
            for (number, keys) in glances.iter().enumerate() {
                if keys.iter().fold(false, |any, &key| any | (key <= bar)) {
                    take(number * GLANCE, keys);
                }
            }
            take(glances.len() * GLANCE, rest);
            held
        },
    );
    &mut entries[..held]
}

/// Sorts entries by the keys at their positions, which take so many `bits`.
fn order(entries: &mut [i64], keys: &[Keys<'_>], bits: u32, team: Team) {
    let is_whole = either!(keys[0], keys => fill(entries, keys, bits, team));
    sort(entries, team);
    let keys = &keys[usize::from(is_whole)..];
    if keys.is_empty() {
        return;
    }
    let ties = |x: &i64, y: &i64| x >> bits == y >> bits;
    let (run, mut rest, mut shares) = (team.run(entries.len()), entries, Vec::new());
    while !rest.is_empty() {
        let last = run.min(rest.len()) - 1;
        let end = last + rest[last..].partition_point(|entry| ties(entry, &rest[last]));
        shares.extend(rest.split_off_mut(..end));
    }
    team.each(shares, |entries| {
        entries.chunk_by_mut(ties).filter(|tied| tied.len() > 1).for_each(|tied| order(tied, keys, bits, Team::ALONE));
    });
}

/// Gives entries the leading bits of their keys' distances from the least, and says whether that is all of them.
fn fill<T: Key>(entries: &mut [i64], keys: &[T], bits: u32, team: Team) -> bool {
    let (key, run) = (|entry: i64| -> i64 { keys[position(entry, bits)].into() }, team.run(entries.len()));
    let (least, greatest) = if size_of::<T>() == 4 {
        (i32::MIN.into(), i32::MAX.into())
    } else {
        let hull = |one: (i64, i64), other: (i64, i64)| (one.0.min(other.0), one.1.max(other.1));
        let range = |entries: &[i64]| entries.iter().map(|&entry| (key(entry), key(entry))).reduce(hull);
        team.map(entries.chunks(run), range).into_iter().flatten().reduce(hull).expect("there are entries")
    };
    let dropped = (bits + 1).saturating_sub(greatest.abs_diff(least).leading_zeros());
    team.each(entries.chunks_mut(run), |entries| {
        for entry in entries {
            let distance = key(*entry).wrapping_sub(least) as u64;
            *entry = (distance >> dropped << bits) as i64 | position(*entry, bits) as i64;
        }
    });
    dropped == 0
}

fn position(entry: i64, bits: u32) -> usize {
    (entry & ((1 << bits) - 1)) as usize
}
