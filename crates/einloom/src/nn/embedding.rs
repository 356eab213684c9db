//! The table of learned vectors.

use super::matrix::Matrix;
use super::packed::Packed;
use super::{Init, Quantized, WeightFormat, check_features};
use crate::error::require;
use crate::{Key, Result, Tensor, Tree, Visitor};

/// A learned vector for each of some ids.
#[derive(Clone, Debug)]
pub struct Embedding {
    weight: Matrix,
}

impl Embedding {
    /// A layer for the ids `0..count`, with standard normal weights.
    #[track_caller]
    pub fn new(key: &Key, count: usize, features: usize) -> Embedding {
        Embedding::from_weights(Init::Normal(1.0).draw(key, [count, features]))
    }

    /// A layer with a weight of `(count, features)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor) -> Embedding {
        require!("Embedding", weight.rank() == 2, "the weight must be (count, features), not {}", weight.shape());
        Embedding { weight: Matrix::Plain(weight) }
    }

    /// A [packed](Self::packed) layer with exactly this weight, of `(count, features)`.
    pub fn from_quantized(weight: &Quantized) -> Result<Embedding> {
        Ok(Embedding { weight: Matrix::from_quantized(weight)? })
    }

    /// This layer for inference, as [`Linear::packed`](super::Linear::packed) makes one.
    ///
    /// Any format below 16 bits gives [`WeightFormat::Int8`] here: logits differ by little of what they have in common.
    pub fn packed(&self, format: WeightFormat) -> Result<Embedding> {
        Ok(Embedding { weight: Matrix::Packed(Packed::table(&self.weight(), format)?) })
    }

    /// How many ids there are.
    pub fn count(&self) -> usize {
        self.weight.shape()[0]
    }

    /// The length of each vector.
    pub fn features(&self) -> usize {
        self.weight.shape()[1]
    }

    /// The weight, of `(count, features)`. A packed one is widened to `f32`.
    pub fn weight(&self) -> Tensor {
        self.weight.to_plain()
    }

    /// From integers of `(...)` to `(..., features)`. An id out of range is an error, as in [`Tensor::take`].
    #[track_caller]
    pub fn forward(&self, ids: &Tensor) -> Tensor {
        require!("Embedding", ids.dtype().is_integer(), "the ids must be integers, not {}", ids.ty());
        self.weight.rows(ids)
    }

    /// From `(..., features)` to `(..., count)`: an output layer that is tied to this one, and so stores nothing.
    #[track_caller]
    pub fn logits(&self, x: &Tensor) -> Tensor {
        if let Matrix::Plain(weight) = &self.weight {
            weight.pair("Embedding", 1, x, -1);
        }
        check_features("Embedding", x, self.features());
        self.weight.times("Embedding", x)
    }
}

/// By hand, since it is packed in its own way.
impl Tree for Embedding {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.field("weight", &self.weight);
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        self.weight.for_each_mut(action);
    }

    fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
        self.packed(format).map(|packed| *self = packed)
    }
}
