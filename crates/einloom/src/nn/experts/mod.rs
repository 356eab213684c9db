//! A mixture of experts: many feed-forward layers, of which each token takes a few.

mod grouped;
mod tiles;

pub use self::grouped::GroupedLinear;
use super::{Activation, INFER, deferred};
use crate::error::require;
use crate::{Key, Tensor, Tree};

const LAYER: &str = "Experts";

/// Gated [feed-forward layers](super::FeedForward) without biases. A token's output is a weighted sum of those that it chooses.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{Activation, Experts};
///
/// let [first, second] = Key::new(0).split();
/// let (router, experts) = (Linear::new(&first, 16, 8), Experts::new(&second, 8, 16, 32, Activation::Silu));
/// let x = Tensor::ones([5, 16], DType::F32);
/// let (scores, choices) = router.forward(&x).top_k(2, -1);
/// assert!(experts.forward(&x, &choices, &scores.softmax(-1)).has_same_shape(&x));
/// ```
#[derive(Clone, Debug, Tree)]
#[doc(alias = "MoE")]
pub struct Experts {
    gate_up_proj: GroupedLinear,
    down_proj: GroupedLinear,
    #[tree(static)]
    activation: Activation,
}

impl Experts {
    /// So many experts with random weights. The `features` may be [`INFER`].
    #[track_caller]
    pub fn new(key: &Key, count: usize, features: usize, hidden: usize, activation: Activation) -> Experts {
        if features == INFER {
            let key = key.clone();
            return deferred(move |[features]| Experts::new(&key, count, features, hidden, activation));
        }
        let [first, second] = key.split();
        let gate_up_proj = GroupedLinear::new(&first, count, features, hidden.saturating_mul(2));
        Experts::from_layers(gate_up_proj, GroupedLinear::new(&second, count, hidden, features), activation)
    }

    /// Experts with weights of `(count, 2 * hidden, features)`, whose gates come first, and `(count, features, hidden)`.
    #[track_caller]
    pub fn from_layers(gate_up_proj: GroupedLinear, down_proj: GroupedLinear, activation: Activation) -> Experts {
        let (given, down @ [count, features, hidden]) = (gate_up_proj.sides(), down_proj.sides());
        let wanted = [count, 2 * hidden, features];
        require!(LAYER, given == wanted, "a second weight of {down:?} needs a first of {wanted:?}, not {given:?}");
        Experts { gate_up_proj, down_proj, activation }
    }

    /// From `(..., features)` to the same. The `choices` of experts and their `weights` are both `(..., chosen)`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, choices: &Tensor, weights: &Tensor) -> Tensor {
        self.gate_up_proj.check_input(LAYER, x);
        let [_, features, _] = self.down_proj.sides();
        let leading = &x.shape()[..x.rank() - 1];
        let fits = choices.dtype().is_integer() && choices.shape().split_last().is_some_and(|(_, own)| own == leading);
        require!(LAYER, fits, "an input of {} takes integers for each row, not {}", x.shape(), choices.ty());
        let (shape, given) = (choices.shape(), weights.shape());
        require!(LAYER, shape == given, "choices of {shape} do not match weights of {given}");
        if choices.numel() == 0 {
            return Tensor::zeros(x.shape(), self.down_proj.result_type(x));
        }

        let (tokens, chosen, tiles) = (leading.iter().product(), choices.size(-1), self.down_proj.tiles(choices));
        let [gate, up] = self.gate_up_proj.times(&tiles.fill(&x.reshape([tokens, features]), chosen), &tiles).chunk(-1);
        let outputs = tiles.rows(&self.down_proj.times(&(self.activation.forward(&gate) * up), &tiles));
        weights.reshape([tokens, 1, chosen]).matmul(&outputs.reshape([tokens, chosen, features])).reshape(x.shape())
    }
}
