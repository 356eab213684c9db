//! Each line of `i32` or `i64` keys in order, or the positions of its least.

use einloom_core::{ArrayType, DType};
use einloom_sorting::{Keys, rank, sort};
use smallvec::SmallVec;

use crate::Routine;
use crate::routine::{elements, elements_mut, lines, n_log_n};

/// About what the shortest line costs.
const LINE_CYCLES: f64 = 100.0;

impl Routine {
    /// Sorts along the last axis.
    pub fn ascending(ty: &ArrayType) -> Routine {
        let ((items, len), dtype) = (lines(ty), ty.dtype);
        Routine {
            items,
            cycles: LINE_CYCLES + n_log_n(len) / 2.0,
            is_divisible: true,
            scratch_bytes: 0,
            table_bytes: 0,
            work: Box::new(move |items, _| {
                let team = items.team;
                items.for_each(|line, results| sort(keys(dtype, line[0]), results[0], team));
            }),
        }
    }

    /// Gives the `i32` positions of the least `count` along the last axis. Later keys break ties, and then positions do.
    pub fn ranking(types: &[&ArrayType], count: usize) -> Routine {
        let ((items, len), dtypes) = (lines(types[0]), Vec::from_iter(types.iter().map(|ty| ty.dtype)));
        Routine {
            items,
            cycles: LINE_CYCLES + len as f64 / 2.0 + n_log_n(count),
            is_divisible: true,
            scratch_bytes: len * size_of::<i64>(),
            table_bytes: 0,
            work: Box::new(move |items, scratch| {
                let team = items.team;
                items.for_each(|line, results| {
                    let each = dtypes.iter().zip(line).map(|(&dtype, bytes)| keys(dtype, bytes));
                    rank(&each.collect::<SmallVec<[_; 4]>>(), elements_mut(results[0]), elements_mut(scratch), team);
                });
            }),
        }
    }
}

fn keys(dtype: DType, bytes: &[u8]) -> Keys<'_> {
    if dtype == DType::I32 { Keys::Narrow(elements(bytes)) } else { Keys::Wide(elements(bytes)) }
}
