//! The positions of the least integers of each line.

use bytemuck::Pod;
use einloom_core::{ArrayType, DType};

use crate::Routine;
use crate::routine::{elements, elements_mut, lines, n_log_n};

impl Routine {
    /// From `i32` or `i64` keys to the `i32` positions of the least `count` along the last axis, ties in their own order.
    pub fn ranking(keys: &ArrayType, count: usize) -> Routine {
        // A key with its position below it is one integer, which no other equals.
        match keys.dtype {
            DType::I32 => ranking(keys, count, |key: i32, at| i64::from(key) << 32 | at as i64, |x| x as i32),
            _ => ranking(keys, count, |key: i64, at| i128::from(key) << 32 | at as i128, |x| x as i32),
        }
    }
}

fn ranking<Key: Pod, Entry: Pod + Ord>(
    keys: &ArrayType,
    count: usize,
    entry: impl Fn(Key, usize) -> Entry + Send + Sync + 'static,
    position: impl Fn(Entry) -> i32 + Send + Sync + 'static,
) -> Routine {
    let (items, len) = lines(keys);
    let rank = move |line: &[Key], result: &mut [i32], candidates: &mut [Entry]| {
        // Whenever the candidates fill up, the best are kept, and the worst of those turns most later ones away.
        let (mut held, mut bar) = (0, None);
        for entry in line.iter().enumerate().map(|(at, &key)| entry(key, at)) {
            if bar.is_some_and(|bar| entry > bar) {
                continue;
            }
            if held == candidates.len() {
                (held, bar) = (count, Some(*candidates.select_nth_unstable(count - 1).1));
            }
            candidates[held] = entry;
            held += 1;
        }
        candidates[..held].sort_unstable();
        result.iter_mut().zip(&*candidates).for_each(|(to, &entry)| *to = position(entry));
    };
    Routine {
        items,
        cycles: 2.0 * (len as f64 + n_log_n(count)),
        scratch_bytes: len.min(2 * count + 16) * size_of::<Entry>(),
        table_bytes: 0,
        work: Box::new(move |mut items, scratch| {
            let results = elements_mut(items.results[0]).chunks_exact_mut(count);
            for (line, result) in elements(items.operands[0]).chunks_exact(len).zip(results) {
                rank(line, result, elements_mut(scratch));
            }
        }),
    }
}
