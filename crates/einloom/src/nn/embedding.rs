//! The table of learned vectors.

use super::{Init, check_features};
use crate::error::require;
use crate::{Key, Tensor, Tree};

/// A learned vector for each of some ids.
#[derive(Clone, Debug, Tree)]
pub struct Embedding {
    weight: Tensor,
}

impl Embedding {
    /// A layer for the ids `0..count`, with standard normal weights.
    #[track_caller]
    pub fn new(key: &Key, count: usize, features: usize) -> Embedding {
        Embedding { weight: Init::Normal(1.0).draw(key, [count, features]) }
    }

    /// A layer with a weight of `(count, features)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor) -> Embedding {
        require!("Embedding", weight.rank() == 2, "the weight must be (count, features), not {}", weight.shape());
        Embedding { weight }
    }

    /// The weight, of `(count, features)`.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// From integers of `(...)` to `(..., features)`. An id out of range is treated as [`Tensor::take`] treats it.
    #[track_caller]
    pub fn forward(&self, ids: &Tensor) -> Tensor {
        require!("Embedding", ids.dtype().is_integer(), "the ids must be integers, not {}", ids.ty());
        self.weight.take(ids, 0)
    }

    /// From `(..., features)` to `(..., count)`: an output layer that is tied to this one, and so stores nothing.
    #[track_caller]
    pub fn logits(&self, x: &Tensor) -> Tensor {
        check_features("Embedding", x, self.weight.size(1));
        x.contract("Embedding", &self.weight, 0, 1)
    }
}
