//! Builds a stack from a family's sizes and the names of its weights.

use einloom::Tree;
use einloom::nn::{Activation, Linear};

use super::layer::{Attention, Layer, Mlp, Norm, Residual};
use super::relative::RelativeBias;
use super::{Buckets, Placement, Stack};
use crate::Result;
use crate::named::Named;
use crate::source::Scope;

/// Where a family keeps the parts of a stack, and so which of them it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Names {
    pub positions: Option<&'static str>,
    pub relative: Option<&'static str>,
    pub first_norm: Option<&'static str>,
    pub layers: &'static str,
    pub last_norm: Option<&'static str>,
    pub layer: LayerNames,
}

/// The same within a layer. Each list ends with the block's norm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerNames {
    /// The projections of queries, keys, values and the output.
    pub own: [&'static str; 5],
    pub cross: Option<[&'static str; 5]>,
    /// The projections up and down.
    pub mlp: [&'static str; 3],
    /// If it has the name of the projection up, it is the second half of that.
    pub gate: Option<&'static str>,
    /// The factors of what `own` and `mlp` add.
    pub scales: Option<[&'static str; 2]>,
}

/// Which projections have a bias.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Biases {
    All,
    AllButKeys,
    /// All but those of queries, keys and values.
    AllButHeads,
    /// Nor do the norms, which then leave the mean in, as RMS norms do.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub names: Names,
    pub layers: usize,
    pub width: usize,
    pub hidden: usize,
    pub heads: usize,
    pub head_features: usize,
    /// What the scores of attention are multiplied by, if not the usual.
    pub scale: Option<f64>,
    pub activation: Activation,
    pub placement: Placement,
    pub biases: Biases,
    pub epsilon: f64,
    /// The most steps that have learned positions, and how many rows of their table come before the first.
    pub context: usize,
    pub first_position: usize,
    pub buckets: Option<Buckets>,
}

impl Stack {
    pub fn load(weights: &Scope<'_>, settings: &Settings) -> Result<Stack> {
        let &Settings { names, layers, width, heads, context, first_position, buckets, .. } = settings;
        let positions = |name| Named::load(name, |name| weights.table(name, first_position + context, width));
        let relative =
            |(name, buckets)| Named::load(name, |name| RelativeBias::load(&weights.at(name), buckets, heads));
        let norm = |name: Option<_>| name.map(|name| settings.norm(weights, name)).transpose();
        Ok(Stack {
            positions: names.positions.map(positions).transpose()?,
            relative: names.relative.zip(buckets).map(relative).transpose()?,
            first_norm: norm(names.first_norm)?,
            layers: Named::load(names.layers, |name| weights.each(name, layers, |_, layer| settings.layer(&layer)))?,
            last_norm: norm(names.last_norm)?,
            first_position,
        })
    }
}

impl Settings {
    fn layer(&self, weights: &Scope<'_>) -> Result<Layer> {
        let (LayerNames { own, cross, mlp: [up, down, norm], gate, scales }, width) = (self.names.layer, self.width);
        let (gate, halves) = if gate == Some(up) { (None, 2) } else { (gate, 1) };
        let mlp = Mlp {
            up: self.linear(weights, up, [width, halves * self.hidden])?,
            gate: gate.map(|gate| self.linear(weights, gate, [width, self.hidden])).transpose()?,
            down: self.linear(weights, down, [self.hidden, width])?,
            activation: self.activation,
        };
        Ok(Layer {
            own: self.attention(weights, own, scales.map(|[own, _]| own))?,
            cross: cross.map(|names| self.attention(weights, names, None)).transpose()?,
            mlp: self.residual(weights, mlp, norm, scales.map(|[_, mlp]| mlp))?,
        })
    }

    fn attention(&self, weights: &Scope<'_>, names: [&str; 5], scale: Option<&str>) -> Result<Residual<Attention>> {
        let ([query, key, value, output, norm], inwards) = (names, [self.width, self.heads * self.head_features]);
        let inward = |name, bias| Named::load(name, |name| weights.linear(name, inwards, bias));
        let has_bias = matches!(self.biases, Biases::All | Biases::AllButKeys);
        let block = Attention {
            query: inward(query, has_bias)?,
            key: inward(key, self.biases == Biases::All)?,
            value: inward(value, has_bias)?,
            output: self.linear(weights, output, [inwards[1], inwards[0]])?,
            head_features: self.head_features,
            scale: self.scale.unwrap_or((self.head_features as f64).sqrt().recip()),
        };
        self.residual(weights, block, norm, scale)
    }

    fn residual<B: Tree>(&self, weights: &Scope<'_>, block: B, norm: &str, scale: Option<&str>) -> Result<Residual<B>> {
        let scale = scale.map(|name| Named::load(name, |name| weights.tensor(name, [self.width]))).transpose()?;
        Ok(Residual { block, norm: self.norm(weights, norm)?, scale, placement: self.placement })
    }

    fn linear(&self, weights: &Scope<'_>, name: &str, sides: [usize; 2]) -> Result<Named<Linear>> {
        Named::load(name, |name| weights.linear(name, sides, self.biases != Biases::None))
    }

    fn norm(&self, weights: &Scope<'_>, name: &str) -> Result<Named<Norm>> {
        Named::load(name, |name| match self.biases {
            Biases::None => weights.rms_norm(name, self.width, self.epsilon).map(Norm::Rms),
            _ => weights.layer_norm(name, self.width, self.epsilon).map(Norm::Layer),
        })
    }
}
