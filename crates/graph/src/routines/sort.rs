//! A stable sort under any comparator.

use einloom_core::{Array, Kind, Scalar};

use crate::interpreter::elements::{Writer, positions, scratch, walk, zeros};
use crate::interpreter::elementwise::ScalarRegion;
use crate::interpreter::{Allocated, views};
use crate::{Comparison, Op, Program, ValueId};

pub(crate) fn sort(operands: &[Array], axis: usize, less: &Program) -> Allocated<Vec<Array>> {
    let mut results = operands.iter().map(|operand| zeros(operand.ty())).collect::<Allocated<Vec<_>>>()?;
    let shape = operands[0].shape();
    if shape.contains(&0) {
        return Ok(results);
    }
    let (len, width) = (shape[axis], operands.len());
    let as_lines = |array: &Array| views::swap(array, axis, shape.rank() - 1);
    let lines: Vec<_> = operands.iter().map(as_lines).collect();
    let layout = as_lines(&results[0]).layout().clone();
    let (mut walks, mut targets) = (Vec::from_iter(lines.iter().map(walk)), positions(lines[0].shape(), &layout));
    let (mut writers, keys, mut less) = (Writer::all(&mut results)?, Keys::find(less), ScalarRegion::new(less));

    let mut records = scratch(Scalar::new(false), len.saturating_mul(width))?;
    let (mut order, mut spare) = (scratch(Entry::default(), len)?, scratch(Entry::default(), len)?);
    for _ in 0..shape.numel() / len {
        for (index, record) in records.chunks_exact_mut(width).enumerate() {
            record.iter_mut().zip(walks.iter_mut().filter_map(Iterator::next)).for_each(|(to, from)| *to = from);
            let ranks = keys.as_ref().map(|keys| keys.ranks(less.call(interleave(record, record))));
            order[index] = Entry { index, ranks: ranks.unwrap_or_default() };
        }
        let record = |entry: &Entry| &records[entry.index * width..][..width];
        match keys {
            Some(_) => merge_sort(&mut order, &mut spare, |left, right| left.ranks[0] < right.ranks[1]),
            None => {
                merge_sort(&mut order, &mut spare, |left, right| less.holds(interleave(record(left), record(right))))
            }
        }
        for (entry, target) in order.iter().zip(&mut targets) {
            writers.iter_mut().zip(record(entry)).for_each(|(writer, &element)| writer.set(target, element));
        }
    }
    Ok(results)
}

/// One position of a line, and the ranks of its keys as the comparator's left and right argument.
#[derive(Clone, Copy, Default)]
struct Entry {
    index: usize,
    ranks: [u64; 2],
}

fn interleave(left: &[Scalar], right: &[Scalar]) -> impl Iterator<Item = Scalar> {
    left.iter().zip(right).flat_map(|(&left, &right)| [left, right])
}

/// A comparator of the form `f(left) < g(right)`, or `>`. It need only run once for each element, not for each pair.
pub(crate) struct Keys {
    pub values: [ValueId; 2],
    pub descending: bool,
}

impl Keys {
    pub fn find(less: &Program) -> Option<Keys> {
        const LEFT: u8 = 1;
        const RIGHT: u8 = 2;
        let mut sides = vec![0; less.value_count()];
        for pair in less.inputs().chunks_exact(2) {
            (sides[pair[0].index()], sides[pair[1].index()]) = (LEFT, RIGHT);
        }
        for step in less.instructions() {
            sides[step.results[0].index()] =
                step.operands.iter().fold(0, |seen, operand| seen | sides[operand.index()]);
        }
        let last = less.instructions().iter().rfind(|step| step.results[..] == *less.outputs())?;
        let (Op::Compare(comparison @ (Comparison::Lt | Comparison::Gt)), &[x, y]) = (&last.op, &last.operands[..])
        else {
            return None;
        };
        match (sides[x.index()], sides[y.index()]) {
            _ if less.ty(x).dtype.is_complex() => None,
            (LEFT, RIGHT) => Some(Keys { values: [x, y], descending: *comparison == Comparison::Gt }),
            (RIGHT, LEFT) => Some(Keys { values: [y, x], descending: *comparison == Comparison::Lt }),
            _ => None,
        }
    }

    /// Integers that compare by `<` as the keys do in a comparator that has just run. A NaN is less than nothing, and
    /// nothing is less than it.
    fn ranks(&self, less: &ScalarRegion) -> [u64; 2] {
        let [left, right] =
            self.values.map(|value| rank(less.value(value)).map(|rank| if self.descending { !rank } else { rank }));
        [left.unwrap_or(u64::MAX), right.unwrap_or(0)]
    }
}

fn rank(key: Scalar) -> Option<u64> {
    const MIDDLE: u64 = 1 << 63;
    match key.dtype().kind() {
        Kind::Float => {
            let (key, magnitude) = (key.to_f64(), key.to_f64().abs().to_bits());
            (!key.is_nan()).then_some(if key < 0.0 { MIDDLE - magnitude } else { MIDDLE + magnitude })
        }
        Kind::Signed => Some(key.to_integer() as u64 ^ MIDDLE),
        _ => Some(key.bits() as u64),
    }
}

/// Std's sorts may panic if `less` is not a total order, as `<` on floats with NaNs is not. This gives some permutation.
fn merge_sort(order: &mut Vec<Entry>, spare: &mut Vec<Entry>, mut less: impl FnMut(&Entry, &Entry) -> bool) {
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
        std::mem::swap(order, spare);
        sorted *= 2;
    }
}
