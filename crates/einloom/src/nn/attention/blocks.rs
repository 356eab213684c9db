//! Attention to the blocks of scores that a pattern keeps.
//!
//! The result and the gradient of the queries go by blocks of queries, and the gradients of keys and values by blocks of keys, so
//! nothing is scattered, and every loop ends with the blocks that are kept.

use einloom_core::Shape;

use super::lineup::{KEYS, Lineup, QUERIES};
use super::operands::{Operands, count};
use super::options::Blocks;
use super::partial::Partial;
use super::{Layout, OP};
use crate::error::{CallerLine, misuse, require};
use crate::{DType, Tensor, custom_vjp, keep, vjp};

impl Blocks {
    /// What [`Operands::mixed`] gives, under this pattern.
    #[track_caller]
    pub fn attend(&self, layout: &Layout, mut operands: Operands) -> Tensor {
        let (_line, extents) = (CallerLine::hold(), [layout.queries, layout.keys]);
        require!(OP, !operands.values.dtype().is_complex(), "blocks take real values, not {}", operands.values.dtype());
        let pattern = self.for_each_head(layout);
        if pattern.numel() == 0 {
            return operands.mixed();
        }
        if pattern.size(-3) > operands.keys.size(-4) {
            operands = operands.map(|x, _| ungrouped(x, [layout.group, pattern.size(-3)]));
        }
        let sizes = [QUERIES, KEYS].map(|side| self.sizes[side].min(extents[side]));
        let (sinks, operands) = (operands.sinks.take(), in_whole_blocks(operands, sizes));
        let pattern = pattern & in_reach(&operands, sizes);
        let attended = attend(&operands, [QUERIES, KEYS].map(|side| Lineup::new(&pattern, side, sizes)));
        attended.beside(sinks.as_ref()).narrow(-2, 0, layout.queries)
    }

    /// The pattern as `(..., heads or shared heads, blocks of queries, blocks of keys)`.
    #[track_caller]
    fn for_each_head(&self, layout: &Layout) -> Tensor {
        let (heads, batch) = layout.heads_and_batch();
        let [rows, columns] = [layout.queries.div_ceil(self.sizes[QUERIES]), layout.keys.div_ceil(self.sizes[KEYS])];
        let shapes = [heads / layout.group, heads].map(|heads| Shape::from([batch, &[heads, rows, columns]].concat()));
        let given = self.pattern.shape();
        let Some(shape) = shapes.iter().find(|shape| self.pattern.broadcasts_to(shape)) else {
            misuse(OP, format_args!("a pattern of {given} does not broadcast to the blocks, of {}", shapes[1]));
        };
        self.pattern.broadcast_to(shape)
    }
}

/// An operand in which each of so many heads, in groups of that size, is a group of its own.
fn ungrouped(x: &Tensor, [group, heads]: [usize; 2]) -> Tensor {
    let (batch, [own_heads, own_group, matrix @ ..]) = x.shape().split_at(x.rank() - 4) else {
        unreachable!("it has four axes")
    };
    match own_heads * own_group {
        1 if heads > group => x.clone(),
        _ => x
            .broadcast_to([batch, &[heads / group, group], matrix].concat())
            .reshape([batch, &[heads, 1], matrix].concat()),
    }
}

/// The operands, with queries that see nothing and keys that nobody sees to fill their last blocks.
fn in_whole_blocks(mut operands: Operands, sizes: [usize; 2]) -> Operands {
    let (rank, extents) = (operands.queries.rank(), [operands.queries.size(-2), operands.keys.size(-2)]);
    for side in [QUERIES, KEYS].into_iter().filter(|&side| !extents[side].is_multiple_of(sizes[side])) {
        let mut shape = vec![1; rank];
        shape[rank - 2 + side] = extents[side];
        operands.masks.push(Tensor::ones(shape, DType::Bool));
    }
    operands.map(|x, axes| {
        let mut widths = [(0, 0); 2];
        for (side, axis) in axes.into_iter().enumerate().filter_map(|(side, axis)| Some((side, axis?))) {
            widths[(axis + 2) as usize].1 = extents[side].next_multiple_of(sizes[side]) - extents[side];
        }
        x.pad(&widths, x.literal(0.0))
    })
}

/// The blocks in which positions let some query see some key.
fn in_reach(operands: &Operands, sizes: [usize; 2]) -> Tensor {
    let [queries, keys] = [QUERIES, KEYS].map(|side| {
        let first = operands.places()[side].step_by(side as isize - 2, sizes[side]).squeeze(-3);
        [first.clone(), first + count(sizes[side] - 1)]
    });
    let masks = operands.in_reach(queries.each_ref(), keys.each_ref());
    masks.into_iter().fold(Tensor::scalar(true), |all, mask| all & mask)
}

fn attend(operands: &Operands, [by_queries, by_keys]: [Lineup; 2]) -> Partial {
    let forward =
        |inputs: &[Tensor; 3]| by_queries.in_turns(&operands.with(inputs.clone()), |_, operands| operands.partial());
    let backward = |inputs: &[Tensor; 3], result: &Partial, cotangent: &Partial| {
        let of_sums = &cotangent.means / &result.total;
        let of_totals = &cotangent.total - (&of_sums * &result.means).sum(keep(-1)).cast(result.total.dtype());
        let for_each_query = [result.shift().detach(), of_sums, of_totals];
        let gradients = |lineup: &Lineup, operands: &Operands| {
            let [shift, cotangents @ ..] = for_each_query.each_ref().map(|x| lineup.arranged(x, [Some(-2), None]));
            let sums_and_totals = |inputs: &[Tensor; 3]| {
                let operands = operands.with(inputs.clone());
                let weights = (operands.scores() - shift).exp();
                [operands.weighted(&weights), weights.sum(keep(-1))]
            };
            vjp(sums_and_totals, &operands.inputs()).1(&cotangents)
        };
        // Each side has the whole gradient of its own rows.
        let operands = operands.with(inputs.clone());
        let queries = by_queries.in_turns(&operands, |lineup, operands| gradients(lineup, operands)[0].clone());
        let (keys, values) = by_keys.in_turns(&operands, |lineup, operands| {
            let [_, keys, values] = gradients(lineup, operands);
            (keys, values)
        });
        [queries, keys, values]
    };
    let attended = custom_vjp(forward, backward)(&operands.inputs());
    Partial { peak: attended.peak.detach(), ..attended }
}
