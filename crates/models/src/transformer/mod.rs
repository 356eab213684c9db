//! The stacks of the Transformer (Vaswani et al., 2017), as BERT and its kin, T5, BART and Whisper have them.

mod layer;
mod loading;
mod relative;

use einloom::nn::AttentionOptions;
use einloom::prelude::*;

pub use self::layer::{Attend, KeysAndValues, Placement, attend_plainly};
use self::layer::{Layer, Norm};
pub use self::loading::{Biases, LayerNames, Names, Settings};
use self::relative::RelativeBias;
pub use self::relative::{Buckets, Reach};
use crate::named::Named;

/// An encoder or a decoder, from the vectors of its tokens on.
#[derive(Clone, Debug, Tree)]
pub struct Stack {
    #[tree(flatten)]
    positions: Option<Named<Embedding>>,
    #[tree(flatten)]
    relative: Option<Named<RelativeBias>>,
    #[tree(flatten)]
    first_norm: Option<Named<Norm>>,
    #[tree(flatten)]
    layers: Named<Vec<Layer>>,
    #[tree(flatten)]
    last_norm: Option<Named<Norm>>,
    /// The row of `positions` for a text's first token.
    #[tree(static)]
    first_position: usize,
}

/// The steps whose features are wanted. The last layer need not compute the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    All,
    First,
}

impl Wanted {
    pub fn of(self, x: &Tensor) -> Tensor {
        if self == Wanted::First { x.narrow(1, 0, 1) } else { x.clone() }
    }
}

/// What a decoder reads of an encoder's output.
#[derive(Clone, Debug, Tree)]
pub struct Memory {
    /// One for each layer.
    layers: Vec<KeysAndValues>,
    /// Of `(texts, steps)`, where some are padding.
    mask: Option<Tensor>,
}

impl Memory {
    pub fn texts(&self) -> usize {
        self.layers[0].0.size(0)
    }
}

impl Stack {
    /// From `(batch, steps, features)` to the same. Each step sees those in `mask`. The `positions` broadcast to
    /// `(batch, steps)`.
    pub fn encode(&self, x: &Tensor, positions: &Tensor, mask: Option<&Tensor>, wanted: Wanted) -> Tensor {
        let steps = steps(x);
        let options = |queries: &Tensor| self.biased(masked(mask), queries, x.size(1));
        let (for_all, for_wanted) = (options(&steps), options(&wanted.of(&steps)));
        let (last, others) = self.layers.split_last().expect("a stack has layers");
        let x = others.iter().fold(self.enter(x, positions), |x, layer| layer.encode(&x, &for_all, Wanted::All));
        self.leave(last.encode(&x, &for_wanted, wanted))
    }

    /// As [`encode`](Self::encode), where each step sees only itself and those before it.
    pub fn encode_causally(&self, x: &Tensor) -> Tensor {
        let steps = steps(x);
        let options = self.biased(AttentionOptions::new().causal(), &steps, x.size(1));
        self.leave(self.layers.iter().fold(self.enter(x, &steps), |x, layer| layer.encode(&x, &options, Wanted::All)))
    }

    /// What this decoder keeps of the features of an encoder.
    pub fn memorise(&self, encoded: &Tensor, mask: Option<&Tensor>) -> Memory {
        Memory { layers: self.layers.iter().map(|layer| layer.memorise(encoded)).collect(), mask: mask.cloned() }
    }

    /// As [`encode`](Self::encode), for steps at `positions` that `attend` to the earlier ones of so many `keys`. The batch
    /// holds the same number of rows for each text of the `memory`, in turn.
    pub fn decode(&self, x: &Tensor, positions: &Tensor, memory: &Memory, keys: usize, attend: Attend<'_>) -> Tensor {
        let (own, cross) =
            (self.biased(AttentionOptions::new().causal(), positions, keys), masked(memory.mask.as_ref()));
        let layers = self.layers.iter().zip(&memory.layers);
        self.leave(
            layers.fold(self.enter(x, positions), |x, (layer, read)| layer.decode(&x, &own, attend, read, &cross)),
        )
    }

    fn enter(&self, x: &Tensor, positions: &Tensor) -> Tensor {
        let rows = || positions + self.first_position as i32;
        let x = self.positions.iter().fold(x.clone(), |x, table| x + table.forward(&rows()));
        self.first_norm.iter().fold(x, |x, norm| norm.forward(&x))
    }

    fn leave(&self, x: Tensor) -> Tensor {
        self.last_norm.iter().fold(x, |x, norm| norm.forward(&x))
    }

    fn biased(&self, options: AttentionOptions, queries: &Tensor, keys: usize) -> AttentionOptions {
        self.relative.iter().fold(options, |options, bias| options.bias(&bias.forward(queries, keys)))
    }
}

/// The number of each step of `x`, as `(1, steps)`.
pub fn steps(x: &Tensor) -> Tensor {
    Tensor::arange(x.size(1), DType::I32).unsqueeze(0)
}

/// Attention to the steps in a mask of `(batch, steps)`.
pub fn masked(mask: Option<&Tensor>) -> AttentionOptions {
    mask.iter().fold(AttentionOptions::new(), |options, mask| options.mask(&mask.index(ix![.., None, None])))
}
