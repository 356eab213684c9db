//! Cuts sequences into chunks, and scans over those.

use crate::ops::merged;
use crate::{Tensor, checkpoint, scan};

/// Reverse mode keeps a state for each chunk, so fewer steps in one would take too much memory.
const SHORTEST: usize = 8;
/// The work for each step grows with its chunk.
const LONGEST: usize = 16;

/// The outputs and the last state. `advance` takes a state and a chunk of each of the `sequences`, whose length is a power of
/// two, to the next state and the chunk's outputs. Steps of zeros must leave the state as it is.
pub fn in_chunks<const COUNT: usize>(
    sequences: [&Tensor; COUNT],
    initial: &Tensor,
    advance: impl Fn(&Tensor, [Tensor; COUNT]) -> (Tensor, Tensor),
) -> (Tensor, Tensor) {
    let steps = sequences[0].size(-2);
    // Working within a chunk pays only where the state has about as many columns to share the cost.
    let length = steps.min(initial.size(-1).clamp(SHORTEST, LONGEST)).next_power_of_two();
    let count = steps.div_ceil(length);
    let chunks = sequences.map(|sequence| {
        let padded = sequence.pad(&[(0, count * length - steps), (0, 0)], 0);
        split_rows(&padded, count, length).moveaxis(-3, 0)
    });
    let step = checkpoint(|(state, chunk): &(Tensor, [Tensor; COUNT])| {
        advance(state, chunk.each_ref().map(|part| part.cast(state.dtype())))
    });
    let (state, outputs) = scan(initial, &chunks, |state, chunk| step(&(state.clone(), chunk.clone())));
    (merged(&outputs.moveaxis(0, -3), -3).narrow(-2, 0, steps), state)
}

/// From `(..., rows, columns)` to `(..., groups, rows of each, columns)`.
pub fn split_rows(x: &Tensor, groups: usize, each: usize) -> Tensor {
    x.reshape([&x.shape()[..x.rank() - 2], &[groups, each, x.size(-1)]].concat())
}
