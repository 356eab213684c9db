//! One layer: attention to its own steps, in a decoder to the encoder's too, and a network for each step.

use einloom::nn::{Activation, AttentionOptions, RmsNorm, attention};
use einloom::prelude::*;

use super::Wanted;
use crate::heads;
use crate::named::Named;

/// Both of `(batch, heads, steps, features)`.
pub type KeysAndValues = (Tensor, Tensor);

/// Attention for each layer in turn, which may keep the keys and values for later steps.
pub type Attend<'a> = &'a mut dyn FnMut(&Tensor, &KeysAndValues, &AttentionOptions) -> Tensor;

pub fn attend_plainly(queries: &Tensor, (keys, values): &KeysAndValues, options: &AttentionOptions) -> Tensor {
    attention(queries, keys, values, options)
}

#[derive(Clone, Debug, Tree)]
pub struct Layer {
    #[tree(flatten)]
    pub(super) own: Residual<Attention>,
    #[tree(flatten)]
    pub(super) cross: Option<Residual<Attention>>,
    #[tree(flatten)]
    pub(super) mlp: Residual<Mlp>,
}

/// A block whose output is added to its input.
#[derive(Clone, Debug, Tree)]
pub(super) struct Residual<Block: Tree> {
    #[tree(flatten)]
    pub block: Block,
    #[tree(flatten)]
    pub norm: Named<Norm>,
    /// A factor for each feature that the block adds (Touvron et al., 2021).
    #[tree(flatten)]
    pub scale: Option<Named<Tensor>>,
    #[tree(static)]
    pub placement: Placement,
}

/// Where a block's norm stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Before,
    After,
}

#[derive(Clone, Debug, Tree)]
pub(super) enum Norm {
    Layer(LayerNorm),
    Rms(RmsNorm),
}

#[derive(Clone, Debug, Tree)]
pub(super) struct Attention {
    #[tree(flatten)]
    pub query: Named<Linear>,
    #[tree(flatten)]
    pub key: Named<Linear>,
    #[tree(flatten)]
    pub value: Named<Linear>,
    #[tree(flatten)]
    pub output: Named<Linear>,
    #[tree(static)]
    pub head_features: usize,
    #[tree(static)]
    pub scale: f64,
}

#[derive(Clone, Debug, Tree)]
pub(super) struct Mlp {
    #[tree(flatten)]
    pub up: Named<Linear>,
    /// What the activations are multiplied by, unless the second half of `up` gives that.
    #[tree(flatten)]
    pub gate: Option<Named<Linear>>,
    #[tree(flatten)]
    pub down: Named<Linear>,
    #[tree(static)]
    pub activation: Activation,
}

impl Layer {
    pub(super) fn encode(&self, x: &Tensor, options: &AttentionOptions, wanted: Wanted) -> Tensor {
        let x = self
            .own
            .forward(x, wanted, |own, x| own.forward(&wanted.of(x), &own.read(x), options, &mut attend_plainly));
        self.mlp.forward(&x, Wanted::All, Mlp::forward)
    }

    pub(super) fn memorise(&self, encoded: &Tensor) -> KeysAndValues {
        self.cross().block.read(encoded)
    }

    pub(super) fn decode(
        &self,
        x: &Tensor,
        options: &AttentionOptions,
        attend: Attend<'_>,
        memory: &KeysAndValues,
        memory_options: &AttentionOptions,
    ) -> Tensor {
        let x = self.own.forward(x, Wanted::All, |own, x| own.forward(x, &own.read(x), options, attend));
        let x = self.cross().forward(&x, Wanted::All, |cross, x| {
            // The beams of a text are just more queries to its memory.
            let by_text = x.reshape([memory.0.size(0), Tensor::INFER, x.size(2)]);
            cross.forward(&by_text, memory, memory_options, &mut attend_plainly).reshape(x.shape())
        });
        self.mlp.forward(&x, Wanted::All, Mlp::forward)
    }

    fn cross(&self) -> &Residual<Attention> {
        self.cross.as_ref().expect("a decoder attends to its encoder")
    }
}

impl<Block: Tree> Residual<Block> {
    /// `run` gives the `wanted` steps.
    fn forward(&self, x: &Tensor, wanted: Wanted, run: impl FnOnce(&Block, &Tensor) -> Tensor) -> Tensor {
        let run = |x: &Tensor| self.scale.iter().fold(run(&self.block, x), |y, scale| y * &**scale);
        match self.placement {
            Placement::Before => run(&self.norm.forward(x)) + wanted.of(x),
            Placement::After => self.norm.forward(&(run(x) + wanted.of(x))),
        }
    }
}

impl Norm {
    pub fn forward(&self, x: &Tensor) -> Tensor {
        match self {
            Norm::Layer(norm) => norm.forward(x),
            Norm::Rms(norm) => norm.forward(x),
        }
    }
}

impl Attention {
    fn read(&self, x: &Tensor) -> KeysAndValues {
        (self.project(&self.key, x), self.project(&self.value, x))
    }

    fn forward(&self, x: &Tensor, read: &KeysAndValues, options: &AttentionOptions, attend: Attend<'_>) -> Tensor {
        let attended = attend(&self.project(&self.query, x), read, &options.clone().scale(self.scale));
        self.output.forward(&heads::join(&attended))
    }

    fn project(&self, linear: &Linear, x: &Tensor) -> Tensor {
        heads::split(&linear.forward(x), self.head_features)
    }
}

impl Mlp {
    fn forward(&self, x: &Tensor) -> Tensor {
        let (up, hidden) = (self.up.forward(x), self.down.inputs());
        let gates = self.gate.as_ref().map(|gate| gate.forward(x));
        let gates = gates.or_else(|| (up.size(-1) > hidden).then(|| up.narrow(-1, hidden, hidden)));
        let activations = self.activation.forward(&up.narrow(-1, 0, hidden));
        self.down.forward(&gates.into_iter().fold(activations, |activations, gates| activations * gates))
    }
}
