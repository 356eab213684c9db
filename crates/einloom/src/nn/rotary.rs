//! Rotary positions.

use crate::error::require;
use crate::{Tensor, Tree};

/// Turns pairs of features by angles in proportion to their position, so that the product of a query and a key depends
/// only on how far apart they are. Pair `i` of `n` turns by `base^(-i / n)` radians for each step.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "RoPE")]
pub struct Rotary {
    #[tree(static)]
    base: f64,
    #[tree(static)]
    interleaved: bool,
}

impl Rotary {
    /// Pairs the first half of the features with the second, as Hugging Face's Llama does. A usual `base` is 10,000.
    #[track_caller]
    pub fn new(base: f64) -> Rotary {
        require!("Rotary", base > 0.0, "the base must be positive, not {base}");
        Rotary { base, interleaved: false }
    }

    /// Pairs neighbouring features instead.
    pub fn interleaved(self) -> Rotary {
        Rotary { interleaved: true, ..self }
    }

    /// Turns `x`, of `(..., steps, features)`, by `positions` that broadcast to `(..., steps)`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, positions: &Tensor) -> Tensor {
        let shape = x.shape();
        require!(
            "Rotary",
            shape.last().is_some_and(|last| last.is_multiple_of(2)),
            "{shape} needs an even last extent"
        );
        let fits = positions.unsqueeze(-1).shape().broadcast(shape).is_ok_and(|both| both == *shape);
        require!("Rotary", fits, "positions of {} do not broadcast to the rows of {shape}", positions.shape());

        let ((x, dtype), pairs) = (x.widened(), x.size(-1) / 2);
        let rates = Vec::from_iter((0..pairs).map(|pair| self.base.powf(-(pair as f64) / pairs as f64)));
        let angles = positions.cast(x.dtype()).unsqueeze(-1) * Tensor::from(rates).cast(x.dtype());
        let (cos, sin) = (angles.cos(), angles.sin());
        let (split, axis) = if self.interleaved { ([pairs, 2], -1) } else { ([2, pairs], -2) };
        let paired = x.reshape([&shape[..x.rank() - 1], &split].concat());
        let [a, b] = paired.chunk(axis).map(|half| half.squeeze(axis));
        Tensor::stack(&[&a * &cos - &b * &sin, b * cos + a * sin], axis).flatten(-2).cast(dtype)
    }
}
