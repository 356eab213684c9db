//! The fully connected layer.

use super::check_bias;
use super::init::default_weights;
use crate::error::require;
use crate::{Key, Tensor, Tree};

/// `x @ weight.T + bias`, over the last axis.
#[derive(Clone, Debug, Tree)]
pub struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Linear {
    /// A layer with random `f32` weights.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, outputs: usize) -> Linear {
        let (weight, bias) = default_weights(key, &[outputs, inputs], outputs);
        Linear { weight, bias: Some(bias) }
    }

    /// A layer with a weight of `(outputs, inputs)`, and perhaps a bias of `(outputs)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>) -> Linear {
        require!("Linear", weight.rank() == 2, "the weight must be (outputs, inputs), not {}", weight.shape());
        check_bias("Linear", bias.as_ref(), weight.size(0));
        Linear { weight, bias }
    }

    /// This layer without its bias.
    pub fn without_bias(self) -> Linear {
        Linear { bias: None, ..self }
    }

    /// The weight, of `(outputs, inputs)`.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// The bias, of `(outputs)`.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// From `(..., inputs)` to `(..., outputs)`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let (shape, inputs) = (self.weight.shape(), self.weight.size(1));
        let fits = x.shape().last() == Some(&inputs);
        require!("Linear", fits, "a weight of {shape} takes {inputs} features on the last axis, not {}", x.shape());
        let product = x.contract("Linear", &self.weight, 0, 1);
        self.bias.iter().fold(product, |product, bias| product + bias)
    }
}
