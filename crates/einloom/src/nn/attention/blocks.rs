//! The backward pass of long attention. The plain one keeps a weight for every query and key; this one computes them
//! again for a block of queries at a time, in memory linear in the length.

use super::operands::{Operands, count};
use crate::tree::refill;
use crate::{DType, IndexEntry, Tensor, Tree, custom_vjp, for_loop, ix, vjp};

/// Up to this many queries or keys, keeping the weights costs little memory, and is faster.
const SHORT: usize = 1024;
/// Enough queries to outweigh adding up the keys' and the values' gradients once for each block.
const BLOCK: usize = 256;

pub(super) fn is_long(operands: &Operands) -> bool {
    operands.queries.size(-2).min(operands.keys.size(-2)) > SHORT
}

#[track_caller]
pub(super) fn mixed(operands: &Operands) -> Tensor {
    custom_vjp(Operands::mixed, |operands, _, cotangent| pull_back(operands, cotangent))(operands)
}

/// The sum of the blocks' gradients. Of an operand with a row for each query, a block has only its own rows.
fn pull_back(whole: &Operands, cotangent: &Tensor) -> Operands {
    let queries = whole.queries.size(-2);
    let is_cut = |leaf: &Tensor| leaf.rank() == cotangent.rank() && leaf.size(-2) == queries;
    for_loop(0..queries.div_ceil(BLOCK) as i32, &whole.map(Tensor::zeros_like), |number, sums| {
        // The last block overlaps the one before, and the rows that they share count only there.
        let fresh = number * count(BLOCK);
        let start = fresh.minimum(count(queries - BLOCK));
        let rows = ix![..., IndexEntry::span(&start, BLOCK), ..];
        let is_fresh = (&start + Tensor::arange(BLOCK, DType::I32)).ge(fresh).unsqueeze(1);
        let cotangent = is_fresh.select(cotangent.index(rows.clone()), cotangent.literal(0.0));

        let block = whole.map(|leaf| if is_cut(leaf) { leaf.index(rows.clone()) } else { leaf.clone() });
        let gradients = vjp(|block: &Operands| block.later_by(&start).mixed(), &block).1(&cotangent);
        let mut sums = sums.leaves().into_iter().zip(gradients.leaves()).map(|(sum, gradient)| match is_cut(sum) {
            _ if !sum.dtype().is_float() => sum.clone(),
            true => sum.at(rows.clone()).add(gradient),
            false => sum + gradient,
        });
        refill(whole, &mut sums)
    })
}
