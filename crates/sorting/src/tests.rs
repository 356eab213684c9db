//! Each instruction set that this processor has, and any number of threads, against the standard library's sorts.

use std::fmt::Debug;

use einloom_core::Team;

use crate::lanes::{Key, Lanes, Single};
use crate::{Keys, quick, rank, shared};

/// Lines that are random, tied, in order, reversed, clustered, of the extremes alone, and of few values with a stray or none.
fn lines(len: usize) -> [Vec<i64>; 9] {
    let noise = |at: usize| {
        let mixed = ((at + 31 * len) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(27) as i64
    };
    let extremes = [i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into()];
    let forms: [&dyn Fn(usize) -> i64; 9] = [
        &noise,
        &|at| noise(at) % 3,
        &|at| at as i64,
        &|at| -(at as i64),
        &|at| noise(at) & (-1 << 62 | 0xff),
        &|at| extremes[noise(at) as usize % 4],
        &|_| 7,
        &|at| i64::MAX - (noise(at) & 0x1e),
        &|at| if at == 1 { i64::MIN } else { noise(at) & 1 },
    ];
    forms.map(|form| (0..len).map(form).collect())
}

fn narrowed(line: &[i64]) -> Vec<i32> {
    line.iter().map(|&key| key as i32).collect()
}

fn assert_sorts<T: Key + Debug>(line: &[T], sort: impl Fn(&mut [T])) {
    let (mut actual, mut expected) = (line.to_vec(), line.to_vec());
    sort(&mut actual);
    expected.sort_unstable();
    assert_eq!(actual, expected);
}

fn teams() -> [Team; 4] {
    [1, 2, 3, 7].map(|threads| Team { threads, share: |count, _, job| (0..count).rev().for_each(job) })
}

#[test]
fn every_length_is_sorted_in_every_kind_of_lanes() {
    fn check(lanes: impl Lanes<i32> + Lanes<i64>) {
        for line in (0..700).chain([4099, 30_000]).flat_map(lines) {
            assert_sorts(&narrowed(&line), |keys| quick::sort(lanes, keys));
            assert_sorts(&line, |keys| quick::sort(lanes, keys));
            assert_sorts(&line, |keys| quick::sort_within(lanes, keys, 1));
        }
    }
    check(Single);
    #[cfg(target_arch = "x86_64")]
    {
        pulp::x86::V3::try_new().into_iter().for_each(check);
        pulp::x86::V4::try_new().into_iter().for_each(check);
    }
}

#[test]
fn any_team_sorts() {
    for (line, team) in [16_384, 70_001].into_iter().flat_map(lines).flat_map(|it| teams().map(|by| (it.clone(), by))) {
        assert_sorts(&narrowed(&line), |keys| shared::sort(keys, team));
        assert_sorts(&line, |keys| shared::sort(keys, team));
        assert_sorts(&narrowed(&line), |keys| shared::sort_into(&narrowed(&line), keys, team));
        assert_sorts(&line, |keys| shared::sort_into(&line, keys, team));
    }
}

#[test]
fn a_ranking_is_a_stable_sort_by_all_of_its_keys() {
    for len in [1, 2, 64, 301, 30_001] {
        let lines = lines(len);
        for (major, minor) in (0..lines.len()).flat_map(|major| [0, 1, 4].map(|minor| (major, minor))) {
            let narrow = narrowed(&lines[major]);
            let all = [Keys::Narrow(&narrow), Keys::Wide(&lines[major]), Keys::Wide(&lines[minor])];
            for used in [0..1, 1..2, 0..3, 1..3] {
                let mut expected = Vec::from_iter(0..len as i32);
                expected.sort_by_cached_key(|&at| {
                    let at = at as usize;
                    [narrow[at].into(), lines[major][at], lines[minor][at]][used.clone()].to_vec()
                });
                for (count, team) in [1, len.div_ceil(20), len.div_ceil(2), len].into_iter().zip(teams()) {
                    let mut first = vec![0; count];
                    rank(&all[used.clone()], &mut first, &mut vec![-1; len], team);
                    assert_eq!(first, expected[..count]);
                }
            }
        }
    }
}
