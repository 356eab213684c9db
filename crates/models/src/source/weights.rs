//! Makes layers from a model's weights. It maps one tensor at a time, so only the layers take memory.

use std::collections::BTreeSet;
use std::fmt::Display;

use einloom::nn::{GroupedLinear, Quantized, RmsNorm, WeightFormat};
use einloom::prelude::*;
use einloom::{Device, devices};

use super::gguf::Gguf;
use super::shards::Shards;
use super::{Packing, Source};
use crate::{ErrorKind, Result};

/// The open files of a model's weights.
pub struct Weights<'a> {
    source: &'a Source,
    files: Files<'a>,
    names: BTreeSet<String>,
    /// What the names of all that are wanted start with.
    prefix: String,
}

enum Files<'a> {
    Safetensors(Shards),
    Gguf(&'a Gguf),
}

/// A tensor in the form that its file has.
pub enum Stored {
    Floats(Tensor),
    Blocks(Quantized, Shape),
}

impl Stored {
    pub fn into_floats(self) -> Result<Tensor> {
        match self {
            Stored::Floats(floats) => Ok(floats),
            Stored::Blocks(blocks, _) => Ok(Linear::from_quantized(&blocks, None)?.weight()),
        }
    }

    fn shape(&self) -> &Shape {
        match self {
            Stored::Floats(floats) => floats.shape(),
            Stored::Blocks(_, shape) => shape,
        }
    }
}

impl<'a> Weights<'a> {
    pub fn open(source: &'a Source) -> Result<Weights<'a>> {
        let (names, files) = match source.gguf.as_deref() {
            Some(gguf) => (gguf.names().map(str::to_owned).collect(), Files::Gguf(gguf)),
            None => {
                let shards = Shards::open(source)?;
                (shards.names().map(str::to_owned).collect(), Files::Safetensors(shards))
            }
        };
        Ok(Weights { source, files, names, prefix: String::new() })
    }

    /// Those of a model that is the part of this `name` in a larger one.
    pub fn within(self, name: &str) -> Weights<'a> {
        Weights { prefix: self.root().at(name).prefix, ..self }
    }

    /// Whether opening them is likely to need no download.
    pub fn are_at_hand(source: &Source) -> bool {
        source.gguf.is_some() || Shards::are_at_hand(source)
    }

    /// All the weights.
    pub fn root(&self) -> Scope<'_> {
        Scope { weights: self, prefix: self.prefix.clone() }
    }

    /// The weights of a model's body, which are under `name` only if it was saved with a head.
    pub fn body(&self, name: &str) -> Scope<'_> {
        let within = self.root().at(name);
        if self.names.iter().any(|name| name.starts_with(&within.prefix)) { within } else { self.root() }
    }
}

/// The weights whose names start in one way.
pub struct Scope<'a> {
    weights: &'a Weights<'a>,
    prefix: String,
}

impl<'a> Scope<'a> {
    pub fn at(&self, name: impl Display) -> Scope<'a> {
        Scope { weights: self.weights, prefix: format!("{}{name}.", self.prefix) }
    }

    /// What `load` makes of each numbered part under `name`.
    pub fn each<T>(
        &self,
        name: &str,
        count: usize,
        mut load: impl FnMut(usize, Scope<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        (0..count).map(|index| load(index, self.at(name).at(index))).collect()
    }

    /// A tensor, as `f32`.
    pub fn tensor(&self, name: &str, shape: impl Into<Shape>) -> Result<Tensor> {
        widened(self.stored(name, shape)?.into_floats()?)
    }

    /// A layer without a bias, or with one.
    pub fn linear(&self, name: &str, [inputs, outputs]: [usize; 2], bias: bool) -> Result<Linear> {
        let layer = self.at(name);
        layer.linear_with(layer.stored("weight", [outputs, inputs])?, bias)
    }

    /// A layer without a bias that is never rounded, as suits a small one whose outputs are ranked.
    pub fn exact_linear(&self, name: &str, [inputs, outputs]: [usize; 2]) -> Result<Linear> {
        let layer = Linear::from_weights(self.at(name).tensor("weight", [outputs, inputs])?, None);
        Ok(if self.weights.source.packing.is_some() { layer.packed(WeightFormat::F32)? } else { layer })
    }

    /// A layer whose weight is stored whole, as `(groups, outputs, inputs)`.
    pub fn grouped_linear(&self, name: &str, shape: [usize; 3]) -> Result<GroupedLinear> {
        self.grouped_with(self.at(name).stored("weight", shape)?.into_floats()?)
    }

    /// A layer with a group for each numbered part under `name`, whose outputs are those of that part's `layers` in turn.
    pub fn stacked_linears(
        &self,
        name: &str,
        groups: usize,
        layers: &[&str],
        [inputs, outputs]: [usize; 2],
    ) -> Result<GroupedLinear> {
        let matrices = self.each(name, groups, |_, part| {
            layers
                .iter()
                .map(|layer| part.at(layer).stored("weight", [outputs, inputs])?.into_floats())
                .collect::<Result<Vec<_>>>()
        })?;
        let stack = Tensor::concatenate(matrices.iter().flatten(), 0);
        // Packing reads it in many pieces.
        stack.evaluate()?;
        self.grouped_with(stack.reshape([groups, layers.len() * outputs, inputs]))
    }

    /// A layer with a bias, whose weight `transformers` stores as `(inputs, outputs)`.
    pub fn transposed_linear(&self, name: &str, sides: [usize; 2]) -> Result<Linear> {
        let layer = self.at(name);
        match self.weights.files {
            Files::Safetensors(_) => {
                layer.linear_with(Stored::Floats(layer.stored("weight", sides)?.into_floats()?.t()), true)
            }
            Files::Gguf(_) => self.linear(name, sides, true),
        }
    }

    /// The table of a vocabulary that gives no logits. Packing slows its lookups, so it pays only in fewer bits.
    pub fn embedding(&self, name: &str, count: usize, features: usize) -> Result<Embedding> {
        match self.prepared(self.at(name).stored("weight", [count, features])?)? {
            Prepared::ToPack(weight, WeightFormat::F32) => Prepared::Trainable(widened(weight)?).into_embedding(),
            prepared => prepared.into_embedding(),
        }
    }

    /// A language model's table of words, and its `lm_head` unless that is the same. As in `transformers`, tables that
    /// are `tied` may be stored under either name, and stay apart if both are stored and differ.
    pub fn words_and_head(
        &self,
        name: &str,
        [count, features]: [usize; 2],
        tied: bool,
    ) -> Result<(Embedding, Option<Embedding>)> {
        let (words, head) = (self.at(name), self.weights.root().at("lm_head"));
        let stored = |table: &Scope<'_>| table.stored("weight", [count, features]);
        let (words, head) = match (tied, words.has("weight"), head.has("weight")) {
            (true, _, false) => (words, None),
            (true, false, true) => (head, None),
            (true, true, true) if are_equal(stored(&words)?, stored(&head)?)? => (words, None),
            _ => (words, Some(head)),
        };
        let table = |table: Scope<'_>| self.prepared(stored(&table)?)?.into_embedding();
        let tables = (table(words)?, head.map(table).transpose()?);
        // What these left idle is far larger than the other layers can use.
        devices::free_idle_memory(Device::Cpu)?;
        Ok(tables)
    }

    /// A table that is never packed, as suits a small one.
    pub fn table(&self, name: &str, count: usize, features: usize) -> Result<Embedding> {
        Ok(Embedding::from_weights(self.at(name).tensor("weight", [count, features])?))
    }

    pub fn layer_norm(&self, name: &str, features: usize, epsilon: f64) -> Result<LayerNorm> {
        self.filled(name, LayerNorm::new(features).epsilon(epsilon))
    }

    pub fn rms_norm(&self, name: &str, features: usize, epsilon: f64) -> Result<RmsNorm> {
        self.filled(name, RmsNorm::new(features).epsilon(epsilon))
    }

    /// `layer`, with each of its floats replaced by the tensor under its path.
    pub fn filled<T: Tree>(&self, name: &str, layer: T) -> Result<T> {
        let (scope, mut leaves) = (self.at(name), Vec::new());
        layer.for_each(|path, leaf| {
            let is_float = leaf.dtype().is_float();
            leaves.push(if is_float { scope.tensor(&path.to_string(), leaf.shape()) } else { Ok(leaf.clone()) });
        });
        let mut leaves = leaves.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        Ok(layer.map(|_| leaves.next().expect("there is a tensor for each leaf")))
    }

    pub fn has(&self, name: &str) -> bool {
        self.weights.names.contains(&format!("{}{name}", self.prefix))
    }

    fn linear_with(&self, weight: Stored, bias: bool) -> Result<Linear> {
        let bias = bias.then(|| self.tensor("bias", [weight.shape()[0]])).transpose()?;
        self.prepared(weight)?.into_linear(bias)
    }

    fn grouped_with(&self, weight: Tensor) -> Result<GroupedLinear> {
        Ok(match self.weights.source.packing {
            None => GroupedLinear::from_weights(widened(weight)?),
            Some(Packing::In(format)) => GroupedLinear::from_weights(weight).packed(format)?,
            Some(Packing::AsStored) => GroupedLinear::from_weights(weight.clone()).packed(exact_format(&weight)?)?,
        })
    }

    fn prepared(&self, matrix: Stored) -> Result<Prepared> {
        Ok(match (self.weights.source.packing, matrix) {
            (None, matrix) => Prepared::Trainable(widened(matrix.into_floats()?)?),
            (Some(Packing::In(format)), matrix) => Prepared::ToPack(matrix.into_floats()?, format),
            (Some(Packing::AsStored), Stored::Blocks(blocks, _)) => Prepared::Blocks(blocks),
            (Some(Packing::AsStored), Stored::Floats(floats)) => {
                let format = exact_format(&floats)?;
                Prepared::ToPack(floats, format)
            }
        })
    }

    /// A tensor of weights, in the form that its file has.
    fn stored(&self, name: &str, shape: impl Into<Shape>) -> Result<Stored> {
        let (full, shape, Weights { source, files, .. }) =
            (format!("{}{name}", self.prefix), shape.into(), self.weights);
        let fault = |fault: &str| source.fault(ErrorKind::Format, format_args!("the weight `{full}` {fault}"));
        let stored = match files {
            _ if !self.has(name) => return Err(fault("is missing")),
            Files::Safetensors(shards) => Stored::Floats(shards.read(&full)?),
            Files::Gguf(gguf) => gguf.read(&full)?,
        };
        if *stored.shape() != shape {
            return Err(fault(&format!("has the shape {}, but the configuration needs {shape}", stored.shape())));
        } else if let Stored::Floats(tensor) = &stored
            && !tensor.dtype().is_float()
        {
            return Err(fault(&format!("holds {}, not floats", tensor.dtype())));
        }
        Ok(stored)
    }
}

/// A matrix, ready to become a layer as the source asks.
enum Prepared {
    Trainable(Tensor),
    ToPack(Tensor, WeightFormat),
    Blocks(Quantized),
}

impl Prepared {
    fn into_embedding(self) -> Result<Embedding> {
        Ok(match self {
            Prepared::Trainable(weight) => Embedding::from_weights(weight),
            Prepared::ToPack(weight, format) => Embedding::from_weights(weight).packed(format)?,
            Prepared::Blocks(blocks) => Embedding::from_quantized(&blocks)?,
        })
    }

    fn into_linear(self, bias: Option<Tensor>) -> Result<Linear> {
        Ok(match self {
            Prepared::Trainable(weight) => Linear::from_weights(weight, bias),
            Prepared::ToPack(weight, format) => Linear::from_weights(weight, bias).packed(format)?,
            Prepared::Blocks(blocks) => Linear::from_quantized(&blocks, bias)?,
        })
    }
}

/// The narrowest format that holds these weights exactly. Many a file of `f32` is from a model of 16 bits.
fn exact_format(floats: &Tensor) -> Result<WeightFormat> {
    /// The weights that are tried first, which spares true `f32` a pass over all.
    const SAMPLE: usize = 64;
    let holds = |dtype, part: &Tensor| part.cast(dtype).cast(part.dtype()).eq(part).all(..).item::<bool>();
    for (dtype, format) in [(DType::BF16, WeightFormat::Bf16), (DType::F16, WeightFormat::F16)] {
        let is_wide = floats.dtype() == DType::F32;
        let sample = || floats.index(0).flatten(0).narrow(0, 0, SAMPLE.min(floats.size(-1)));
        if floats.dtype() == dtype || (is_wide && holds(dtype, &sample())? && holds(dtype, floats)?) {
            return Ok(format);
        }
    }
    Ok(WeightFormat::F32)
}

fn are_equal(a: Stored, b: Stored) -> Result<bool> {
    Ok(a.into_floats()?.cast(DType::F32).eq(b.into_floats()?.cast(DType::F32)).all(..).item()?)
}

/// `tensor` as `f32` in memory of its own, computed at once so that the original can go.
fn widened(tensor: Tensor) -> Result<Tensor> {
    let mut wide = tensor.cast(DType::F32);
    drop(tensor);
    wide.unshare()?;
    Ok(wide)
}
