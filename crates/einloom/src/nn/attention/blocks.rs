//! The backward pass of long attention. The plain one keeps a weight for every query and key; this one computes them
//! again for a block of queries at a time, in memory linear in the length.

use super::operands::{Operands, count};
use crate::tree::refill;
use crate::{DType, Tensor, Tree, custom_vjp, scan, vjp};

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

/// Operands with a row for each query are cut into blocks, and so are their gradients. Those of the others add up.
fn pull_back(whole: &Operands, cotangent: &Tensor) -> Operands {
    let (leaves, queries) = (whole.leaves(), whole.queries.size(-2));
    let is_cut = |leaf: &Tensor| leaf.rank() == cotangent.rank() && leaf.size(-2) == queries;
    let blocks = queries.div_ceil(BLOCK);
    let rows = queries.div_ceil(blocks);
    // The rows that fill the last block have a cotangent of zero.
    let cut = |x: &Tensor| {
        let (batch, columns) = (&x.shape()[..x.rank() - 2], x.size(-1));
        let filler = Tensor::zeros([batch, &[blocks * rows - queries, columns]].concat(), x.dtype());
        Tensor::concatenate([x, &filler], -2).reshape([batch, &[blocks, rows, columns]].concat()).moveaxis(-3, 0)
    };
    let joined = |x: Tensor| {
        let shape = [&x.shape()[1..x.rank() - 2], &[blocks * rows, x.size(-1)]].concat();
        x.moveaxis(0, -3).reshape(shape).narrow(-2, 0, queries)
    };

    let parts = Vec::from_iter(leaves.iter().map(|leaf| is_cut(leaf).then(|| cut(leaf))));
    let zeros = Vec::from_iter(leaves.iter().map(|leaf| (!is_cut(leaf)).then(|| leaf.zeros_like())));
    let starts = Tensor::arange(blocks, DType::I32) * count(rows);
    let (sums, parts) = scan(&zeros, &(parts, cut(cotangent), starts), |sums, (parts, cotangent, start)| {
        let mut own = parts.iter().zip(&leaves).map(|(part, &leaf)| part.as_ref().unwrap_or(leaf).clone());
        let mut block = refill(whole, &mut own);
        let in_block = |block: &Operands| {
            let first = block.first.iter().fold(start.clone(), |start, first| first + start);
            let mut block = block.clone();
            block.first = Some(first);
            block.mixed()
        };
        block = vjp(in_block, &block).1(cotangent);
        let shares = sums.iter().zip(block.leaves()).map(|(sum, gradient)| match sum {
            Some(sum) if sum.dtype().is_float() => (Some(sum + gradient), None),
            Some(zero) => (Some(zero.clone()), None),
            None => (None, Some(gradient.clone())),
        });
        shares.unzip::<_, _, Vec<_>, Vec<_>>()
    });
    refill(whole, &mut sums.into_iter().zip(parts).filter_map(|(sum, part)| sum.or_else(|| part.map(joined))))
}
