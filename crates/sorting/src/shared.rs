//! Sorting on several threads. They partition together until each has a range of its own.

use einloom_core::Team;

use crate::counting::Counts;
use crate::lanes::{Key, with_lanes};
use crate::quick;

/// Fewer keys than this are not worth another thread.
pub(crate) const THREAD_KEYS: usize = 8192;
/// A pivot is a quantile of this many keys, and so within a few per cent of the true one.
const SAMPLE: usize = 512;

pub(crate) fn sort_into<T: Key>(keys: &[T], sorted: &mut [T], team: Team) {
    if let Some(counts) = Counts::of(keys, team) {
        return counts.sort(sorted);
    }
    let team = team.worth(keys.len(), THREAD_KEYS);
    let run = team.run(keys.len());
    team.each(sorted.chunks_mut(run).zip(keys.chunks(run)), |(to, from)| to.copy_from_slice(from));
    sort(sorted, team);
}

pub(crate) fn sort<T: Key>(keys: &mut [T], team: Team) {
    let (team, mut ranges) = (team.worth(keys.len(), THREAD_KEYS), Vec::new());
    if team.threads == 1 {
        return with_lanes!(lanes => quick::sort(lanes, keys));
    }
    let mut pending = vec![(keys, team.threads)];
    while let Some((keys, threads)) = pending.pop() {
        if threads == 1 || keys.len() < 2 * THREAD_KEYS {
            ranges.push(keys);
            continue;
        }
        let mut sample: [T; SAMPLE] = quick::sample(keys);
        sort(&mut sample, Team::ALONE);
        let below = partition(keys, sample[SAMPLE * (threads / 2) / threads], team);
        let (low, high) = keys.split_at_mut(below);
        pending.extend([(high, threads - threads / 2), (low, threads / 2)]);
    }
    team.each(ranges, |keys| sort(keys, Team::ALONE));
}

/// Each thread partitions a run, and then the keys that lie on the wrong side of the whole trade places.
fn partition<T: Key>(keys: &mut [T], pivot: T, team: Team) -> usize {
    let team = team.worth(keys.len(), THREAD_KEYS);
    let (len, run) = (keys.len(), team.run(keys.len()));
    let counts = team.map(keys.chunks_mut(run), |keys| with_lanes!(lanes => quick::partition(lanes, keys, pivot)));
    let border = counts.iter().sum();

    let (mut too_high, mut too_low) = (Vec::new(), Vec::new());
    for ((keys, below), start) in keys.chunks_mut(run).zip(counts).zip((0..len).step_by(run)) {
        let own_border = usize::saturating_sub(border, start).min(keys.len());
        let wrong = &mut keys[own_border.min(below)..own_border.max(below)];
        if below < own_border { &mut too_high } else { &mut too_low }.push(wrong);
    }
    let mut pairs = Vec::new();
    while let (Some(high), Some(low)) = (too_high.last_mut(), too_low.last_mut()) {
        let count = high.len().min(low.len()).min(THREAD_KEYS);
        pairs.extend(high.split_off_mut(..count).zip(low.split_off_mut(..count)));
        too_high.pop_if(|rest| rest.is_empty());
        too_low.pop_if(|rest| rest.is_empty());
    }
    team.each(pairs, |(high, low)| high.swap_with_slice(low));
    border
}
