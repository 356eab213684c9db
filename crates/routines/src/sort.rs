//! A stable sort of each line, under any comparator.

use einloom_core::ArrayType;

use crate::Routine;
use crate::routine::{elements_mut, lines, n_log_n};

/// About what a comparison costs.
const COMPARISON_CYCLES: f64 = 20.0;

/// What says which of two elements goes first.
pub trait Comparator: Send + Sync + 'static {
    /// The order of one line, which has these bytes in each operand.
    fn order<'a>(&'a self, line: &'a [&'a [u8]]) -> Order<'a>;
}

/// An order among the positions of a line. It need not be consistent.
pub enum Order<'a> {
    /// Two integers for a position. It goes before another if its first is less than that one's second.
    Ranks(Box<dyn FnMut(usize) -> [u64; 2] + 'a>),
    /// Whether a position goes before another.
    Less(Box<dyn FnMut(usize, usize) -> bool + 'a>),
}

/// A position, and its ranks if it has any.
type Entry = [u64; 3];

impl Routine {
    /// Sorts operands that have the shape of `first` together, along the last axis.
    pub fn sort(first: &ArrayType, comparator: impl Comparator) -> Routine {
        let (items, len) = lines(first);
        let sort = move |line: &[&[u8]], results: &mut [&mut [u8]], entries: &mut [Entry]| {
            let (order, spare) = entries.split_at_mut(len);
            order.iter_mut().zip(0..).for_each(|(entry, position)| entry[0] = position);
            let order = match comparator.order(line) {
                Order::Ranks(mut ranks) => {
                    order.iter_mut().enumerate().for_each(|(at, entry)| entry[1..].copy_from_slice(&ranks(at)));
                    merge_sort(order, spare, |left, right| left[1] < right[2])
                }
                Order::Less(mut less) => {
                    merge_sort(order, spare, |left, right| less(left[0] as usize, right[0] as usize))
                }
            };
            for (operand, result) in line.iter().zip(results) {
                let size = operand.len() / len;
                for (element, entry) in result.chunks_exact_mut(size).zip(order) {
                    element.copy_from_slice(&operand[entry[0] as usize * size..][..size]);
                }
            }
        };
        Routine {
            items,
            cycles: COMPARISON_CYCLES * n_log_n(len),
            is_divisible: false,
            scratch_bytes: len.saturating_mul(2 * size_of::<Entry>()),
            table_bytes: 0,
            work: Box::new(move |items, scratch| {
                items.for_each(|line, results| sort(line, results, elements_mut(scratch)))
            }),
        }
    }
}

/// Std's sorts may panic if `less` is not a total order, as `<` on floats with NaNs is not. This gives some permutation.
fn merge_sort<'a>(
    mut order: &'a mut [Entry],
    mut spare: &'a mut [Entry],
    mut less: impl FnMut(&Entry, &Entry) -> bool,
) -> &'a [Entry] {
    let mut sorted = 1;
    while sorted < order.len() {
        for (runs, merged) in order.chunks(2 * sorted).zip(spare.chunks_mut(2 * sorted)) {
            let middle = sorted.min(runs.len());
            let (mut left, mut right) = (0, middle);
            for slot in merged {
                let from_right = left == middle || (right < runs.len() && less(&runs[right], &runs[left]));
                *slot = runs[if from_right { right } else { left }];
                (left, right) = (left + usize::from(!from_right), right + usize::from(from_right));
            }
        }
        std::mem::swap(&mut order, &mut spare);
        sorted *= 2;
    }
    order
}
