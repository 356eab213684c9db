//! Dropout.

use super::Mode;
use crate::error::require;
use crate::{Tensor, Tree};

/// In training, zeroes elements at random, and scales the rest to keep their expectation.
///
/// ```
/// # use einloom::prelude::*;
/// let (dropout, x) = (Dropout::new(0.5), Tensor::ones([64], DType::F32));
/// assert_eq!(dropout.forward(&x, &mut Mode::train(&Key::new(0))).max(..).item::<f32>()?, 2.0);
/// assert_eq!(dropout.forward(&x, &mut Mode::eval()).max(..).item::<f32>()?, 1.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Dropout {
    #[tree(static)]
    rate: f64,
}

impl Dropout {
    /// A layer that drops each element with a probability of `rate`.
    #[track_caller]
    pub fn new(rate: f64) -> Dropout {
        require!("Dropout", (0.0..=1.0).contains(&rate), "the rate must be from 0 to 1, not {rate}");
        Dropout { rate }
    }

    /// Drops other elements at each call.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, mode: &mut Mode) -> Tensor {
        let key = if self.rate > 0.0 { mode.next_key() } else { None };
        let Some(key) = key else { return x.clone() };
        let (kept, (x, dtype)) = (1.0 - self.rate, x.widened());
        let scale = if kept > 0.0 { kept.recip() } else { 0.0 };
        let stays = match mode.shard() {
            Some(shard) => {
                let (start, whole) = shard.span("Dropout", &x);
                key.bernoulli([&[whole], &x.shape()[1..]].concat(), kept).narrow(0, start, x.size(0))
            }
            None => key.bernoulli(x.shape(), kept),
        };
        stays.select(&x * x.literal(scale), x.literal(0.0)).cast(dtype)
    }
}
