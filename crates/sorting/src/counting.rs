//! Orders keys that take few different values, such as bools, bytes and labels, by counting each.

use einloom_core::Team;

use crate::lanes::Key;
use crate::quick::sample;
use crate::shared::THREAD_KEYS;

/// The most values, whose counters then stay in cache.
const MAX_VALUES: usize = 1 << 14;
/// Counting pays if there are so many keys for each value, and in all.
const KEYS_PER_VALUE: usize = 8;
const MIN_KEYS: usize = 256;

/// How often each value occurs in each thread's run of some keys.
pub(crate) struct Counts<'a, T> {
    keys: &'a [T],
    team: Team,
    least: i64,
    counts: Vec<Vec<usize>>,
}

impl<'a, T: Key> Counts<'a, T> {
    /// Those of `keys`, if they lie close together.
    pub fn of(keys: &'a [T], team: Team) -> Option<Self> {
        let (team, most) = (team.worth(keys.len(), THREAD_KEYS), MAX_VALUES.min(keys.len() / KEYS_PER_VALUE));
        let narrow =
            |(least, greatest): (i64, i64)| (greatest.abs_diff(least) < most as u64).then_some((least, greatest));
        // A glance spares most other keys a pass.
        (keys.len() >= MIN_KEYS).then(|| narrow(ends(&sample::<T, 8>(keys))))??;
        let (runs, hull) =
            (keys.chunks(team.run(keys.len())), |x: (i64, i64), y: (i64, i64)| (x.0.min(y.0), x.1.max(y.1)));
        let (least, greatest) = narrow(team.map(runs.clone(), ends).into_iter().reduce(hull)?)?;
        let counts = team.map(runs, |run| {
            let mut counts = vec![0; (greatest - least) as usize + 1];
            run.iter().for_each(|&key| counts[(key.into() - least) as usize] += 1);
            counts
        });
        Some(Counts { keys, team, least, counts })
    }

    /// Writes the keys in order.
    pub fn sort(&self, mut sorted: &mut [T]) {
        let mut value = self.keys.iter().copied().find(|&key| key.into() == self.least);
        for offset in 0..self.counts[0].len() {
            let equals = sorted.split_off_mut(..self.counts.iter().map(|counts| counts[offset]).sum());
            equals.zip(value).into_iter().for_each(|(equals, value)| equals.fill(value));
            value = value.and_then(T::successor);
        }
    }

    /// Writes all positions in the order of their keys, and ties in their own.
    pub fn rank(&self, mut positions: &mut [i32]) {
        let mut places = Vec::from_iter(self.counts.iter().map(|counts| Vec::with_capacity(counts.len())));
        for offset in 0..self.counts[0].len() {
            for (places, counts) in places.iter_mut().zip(&self.counts) {
                places.push(positions.split_off_mut(..counts[offset]).expect("each key has a place").iter_mut());
            }
        }
        let run = self.team.run(self.keys.len());
        self.team.each(self.keys.chunks(run).zip(places).enumerate(), |(number, (keys, mut places))| {
            for (position, &key) in (number * run..).zip(keys) {
                *places[(key.into() - self.least) as usize].next().expect("each key has a place") = position as i32;
            }
        });
    }
}

/// The least and the greatest of some keys.
fn ends<T: Key>(keys: &[T]) -> (i64, i64) {
    let (least, greatest) = pulp::Arch::new().dispatch(
        #[inline(always)]
        || keys.iter().fold((keys[0], keys[0]), |(least, greatest), &key| (least.min(key), greatest.max(key))),
    );
    (least.into(), greatest.into())
}
