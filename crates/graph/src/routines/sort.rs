//! A stable sort under any comparator.

use einloom_core::{Array, Scalar};

use crate::Program;
use crate::interpreter::elements::{Writer, positions, scratch, walk, zeros};
use crate::interpreter::elementwise::ScalarRegion;
use crate::interpreter::{Allocated, views};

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
    let (mut writers, mut less) = (Writer::all(&mut results)?, ScalarRegion::new(less));

    let mut records = scratch(Scalar::new(false), len.saturating_mul(width))?;
    let (mut order, mut spare) = (scratch(0, len)?, scratch(0, len)?);
    for _ in 0..shape.numel() / len {
        for (index, record) in records.chunks_exact_mut(width).enumerate() {
            record.iter_mut().zip(walks.iter_mut().filter_map(Iterator::next)).for_each(|(to, from)| *to = from);
            order[index] = index;
        }
        let record = |index: usize| &records[index * width..][..width];
        merge_sort(&mut order, &mut spare, |left, right| {
            less.holds(record(left).iter().zip(record(right)).flat_map(|(&left, &right)| [left, right]))
        });
        for (&index, target) in order.iter().zip(&mut targets) {
            writers.iter_mut().zip(record(index)).for_each(|(writer, &element)| writer.set(target, element));
        }
    }
    Ok(results)
}

/// Std's sorts may panic if `less` is not a total order, as `<` on floats with NaNs is not. This gives some permutation.
fn merge_sort(order: &mut Vec<usize>, spare: &mut Vec<usize>, mut less: impl FnMut(usize, usize) -> bool) {
    let mut sorted = 1;
    while sorted < order.len() {
        for (runs, merged) in order.chunks(2 * sorted).zip(spare.chunks_mut(2 * sorted)) {
            let (mut left, mut right) = runs.split_at(sorted.min(runs.len()));
            for slot in merged {
                let from_right = left.is_empty() || (!right.is_empty() && less(right[0], left[0]));
                let run = if from_right { &mut right } else { &mut left };
                (*slot, *run) = (run[0], &run[1..]);
            }
        }
        std::mem::swap(order, spare);
        sorted *= 2;
    }
}
