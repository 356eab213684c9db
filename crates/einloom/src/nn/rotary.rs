//! Rotary positions.

use einloom_core::Scalar;

use crate::error::require;
use crate::{DType, Tensor, Tree};

/// Turns pairs of features by angles in proportion to their position, so that the product of a query and a key depends
/// only on how far apart they are. Pair `i` of `n` turns by `base^(-i / n)` radians for each step.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "RoPE")]
pub struct Rotary {
    #[tree(static)]
    rates: Rates,
    #[tree(static)]
    interleaved: bool,
}

/// The radians by which each pair turns in a step.
#[derive(Clone, Debug, PartialEq)]
enum Rates {
    PowersOf(f64),
    Listed(Table),
}

/// One tensor for every call, so that all layers share their sines and cosines.
#[derive(Clone, Debug)]
struct Table(Tensor);

impl PartialEq for Table {
    fn eq(&self, other: &Table) -> bool {
        self.0.as_slice::<f64>().ok() == other.0.as_slice().ok()
    }
}

impl Rotary {
    /// Pairs the first half of the features with the second, as Hugging Face's Llama does. A usual `base` is 10,000.
    #[track_caller]
    pub fn new(base: f64) -> Rotary {
        require!("Rotary", base > 0.0, "the base must be positive, not {base}");
        Rotary { rates: Rates::PowersOf(base), interleaved: false }
    }

    /// As [`new`](Self::new), with the radians by which each pair turns in a step, as for a stretched context.
    #[track_caller]
    pub fn with_rates(rates: Vec<f64>) -> Rotary {
        require!("Rotary", rates.iter().all(|rate| rate.is_finite()), "the rates must be finite, not {rates:?}");
        Rotary { rates: Rates::Listed(Table(rates.into())), interleaved: false }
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
        let fits = positions.unsqueeze(-1).broadcasts_to(shape);
        require!("Rotary", fits, "positions of {} do not broadcast to the rows of {shape}", positions.shape());

        let ((x, dtype), pairs) = (x.widened(), x.size(-1) / 2);
        let rates = match &self.rates {
            // As a formula rather than a table, so that all layers share their sines and cosines.
            Rates::PowersOf(base) => {
                let step = Tensor::constant(Scalar::new(-base.ln() / pairs as f64));
                (Tensor::arange(pairs, DType::F64) * step).exp()
            }
            Rates::Listed(Table(rates)) => {
                require!("Rotary", rates.numel() == pairs, "{} rates do not match the pairs of {shape}", rates.numel());
                rates.clone()
            }
        };
        let angles = positions.cast(x.dtype()).unsqueeze(-1) * rates.cast(x.dtype());
        let (cos, sin) = (angles.cos(), angles.sin());
        let (split, axis) = if self.interleaved { ([pairs, 2], -1) } else { ([2, pairs], -2) };
        let paired = x.reshape([&shape[..x.rank() - 1], &split].concat());
        let [a, b] = paired.chunk(axis).map(|half| half.squeeze(axis));
        Tensor::stack(&[&a * &cos - &b * &sin, b * cos + a * sin], axis).flatten(-2).cast(dtype)
    }
}
