//! The multilayer perceptron of a transformer.

use super::{Activation, INFER, Linear, deferred};
use crate::{Key, Tensor, Tree};

/// `down(activation(up(x)))`, or with a gate, `down(activation(gate(x)) * up(x))`.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "MLP", alias = "SwiGLU")]
pub struct FeedForward {
    gate_proj: Option<Linear>,
    up_proj: Linear,
    down_proj: Linear,
    #[tree(static)]
    activation: Activation,
}

impl FeedForward {
    /// A layer with random weights, and no gate. The `features` may be [`INFER`].
    #[track_caller]
    pub fn new(key: &Key, features: usize, hidden: usize, activation: Activation) -> FeedForward {
        if features == INFER {
            let key = key.clone();
            return deferred(move |[features]| FeedForward::new(&key, features, hidden, activation));
        }
        let [up, down] = key.split();
        let (up_proj, down_proj) = (Linear::new(&up, features, hidden), Linear::new(&down, hidden, features));
        FeedForward { gate_proj: None, up_proj, down_proj, activation }
    }

    /// A layer with random weights and a gate. [`Activation::Silu`] makes it SwiGLU. The `features` may be [`INFER`].
    #[track_caller]
    pub fn gated(key: &Key, features: usize, hidden: usize, activation: Activation) -> FeedForward {
        if features == INFER {
            let key = key.clone();
            return deferred(move |[features]| FeedForward::gated(&key, features, hidden, activation));
        }
        let [gate, others] = key.split();
        let gate_proj = Some(Linear::new(&gate, features, hidden));
        FeedForward { gate_proj, ..FeedForward::new(&others, features, hidden, activation) }
    }

    /// This layer without its biases.
    pub fn without_bias(self) -> FeedForward {
        let [up_proj, down_proj] = [self.up_proj, self.down_proj].map(Linear::without_bias);
        FeedForward { gate_proj: self.gate_proj.map(Linear::without_bias), up_proj, down_proj, ..self }
    }

    /// From `(..., features)` to the same.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let up = self.up_proj.forward(x);
        self.down_proj.forward(&match &self.gate_proj {
            Some(gate) => self.activation.forward(&gate.forward(x)) * up,
            None => self.activation.forward(&up),
        })
    }
}
