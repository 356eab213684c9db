//! Long attention, a block of queries at a time, in memory linear in the length. The plain backward pass keeps a weight
//! for every query and key; this one computes them again.

use super::operands::{Operands, count};
use crate::tree::refill;
use crate::{DType, Index, IndexEntry, Tensor, Tree, custom_vjp, for_loop, ix, vjp};

/// Up to this many queries or keys, keeping the weights costs little memory, and is faster.
const SHORT: usize = 1024;
/// Up to this many keys, fusion keeps the forward pass to a few rows of scores for each thread.
const FUSED: usize = 8192;
/// Enough queries to outweigh adding up the keys' and the values' gradients once for each block.
const BLOCK: usize = 256;

/// The same as [`Operands::mixed`].
#[track_caller]
pub(super) fn mixed(operands: &Operands) -> Tensor {
    let (queries, keys) = (operands.queries.size(-2), operands.keys.size(-2));
    if queries.min(keys) <= SHORT {
        return operands.mixed();
    }
    let forward = if keys <= FUSED { Operands::mixed } else { forward };
    custom_vjp(forward, |operands, _, cotangent| backward(operands, cotangent))(operands)
}

fn forward(whole: &Operands) -> Tensor {
    fold_blocks(whole, &whole.mixed().zeros_like(), |means, block| {
        means.at(block.rows()).set(block.operands.later_by(&block.start).mixed())
    })
}

/// The sum of the blocks' gradients.
fn backward(whole: &Operands, cotangent: &Tensor) -> Operands {
    fold_blocks(whole, &whole.map(Tensor::zeros_like), |sums, block| {
        let cotangent = block.is_fresh.select(cotangent.index(block.rows()), cotangent.literal(0.0));
        let (_, pull_back) = vjp(|operands: &Operands| operands.later_by(&block.start).mixed(), &block.operands);
        let gradients = pull_back(&cotangent);
        let mut sums = sums.leaves().into_iter().zip(gradients.leaves()).map(|(sum, gradient)| match sum {
            sum if !sum.dtype().is_float() => sum.clone(),
            sum if has_rows(sum, whole) => sum.at(block.rows()).add(gradient),
            sum => sum + gradient,
        });
        refill(whole, &mut sums)
    })
}

/// A run of queries. The last one overlaps the one before it.
struct Block {
    start: Tensor,
    /// Whether each of its queries is in no earlier block.
    is_fresh: Tensor,
    operands: Operands,
}

impl Block {
    fn rows(&self) -> Index {
        ix![..., IndexEntry::span(&self.start.clamped(), BLOCK), ..]
    }
}

fn fold_blocks<C: Tree>(whole: &Operands, initial: &C, step: impl FnOnce(&C, &Block) -> C) -> C {
    let queries = whole.queries.size(-2);
    for_loop(0..queries.div_ceil(BLOCK) as i32, initial, |number, carry| {
        let fresh = number * count(BLOCK);
        let start = fresh.minimum(count(queries - BLOCK));
        let is_fresh = (&start + Tensor::arange(BLOCK, DType::I32)).ge(fresh).unsqueeze(1);
        let mut block = Block { start, is_fresh, operands: whole.clone() };
        block.operands = whole.map(|leaf| if has_rows(leaf, whole) { leaf.index(block.rows()) } else { leaf.clone() });
        step(carry, &block)
    })
}

/// Whether one of the operands has a row for each query.
fn has_rows(leaf: &Tensor, whole: &Operands) -> bool {
    leaf.rank() == whole.queries.rank() && leaf.size(-2) == whole.queries.size(-2)
}
