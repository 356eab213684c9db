//! Makes layers from a model's safetensors files. It reads one tensor at a time, so only the layers take memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use einloom::io::Reader;
use einloom::nn::{RmsNorm, WeightFormat};
use einloom::prelude::*;

use super::{Config, Source};
use crate::{ErrorKind, Result};

pub const WHOLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// The open files of a model's weights.
pub struct Weights<'a> {
    source: &'a Source,
    shards: RefCell<Vec<Reader>>,
    /// For each tensor, its shard and its name there.
    places: BTreeMap<String, (usize, String)>,
}

impl<'a> Weights<'a> {
    pub fn open(source: &'a Source) -> Result<Weights<'a>> {
        let files = shard_names(source)?;
        let shards = files.iter().map(|file| Ok(Reader::open(source.file(file)?)?)).collect::<Result<Vec<_>>>()?;
        let mut places = BTreeMap::new();
        for (shard, reader) in shards.iter().enumerate() {
            for stored in reader.names() {
                // The first BERTs came from TensorFlow, with its names.
                let name = stored.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
                if places.insert(name, (shard, stored.to_owned())).is_some() {
                    return Err(source.fault(ErrorKind::Format, format_args!("it has the weight `{stored}` twice")));
                }
            }
        }
        Ok(Weights { source, shards: RefCell::new(shards), places })
    }

    /// Whether opening them is likely to need no download.
    pub fn are_at_hand(source: &Source) -> bool {
        [WHOLE, INDEX].iter().any(|file| source.at_hand(file).is_some())
    }

    /// All the weights.
    pub fn root(&self) -> Scope<'_> {
        Scope { weights: self, prefix: String::new() }
    }

    /// The weights of a model's body, which are under `name` only if it was saved with a head.
    pub fn body(&self, name: &str) -> Scope<'_> {
        let within = self.root().at(name);
        if self.places.keys().any(|name| name.starts_with(&within.prefix)) { within } else { self.root() }
    }
}

fn shard_names(source: &Source) -> Result<BTreeSet<String>> {
    // With the index at hand, there is no need to ask the Hub for the whole.
    let sharded = source.at_hand(INDEX).is_some() && source.at_hand(WHOLE).is_none();
    if !sharded && source.find(WHOLE)?.is_some() {
        return Ok(BTreeSet::from([WHOLE.to_owned()]));
    }
    let Some(index) = source.find(INDEX)? else {
        let cause = format_args!("it has neither {WHOLE} nor {INDEX}, and weights in other formats are not read");
        return Err(source.fault(ErrorKind::NotFound, cause));
    };
    Ok(Config::read(&index)?.get::<BTreeMap<String, String>>("weight_map")?.into_values().collect())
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
        widened(&self.stored(name, shape.into())?)
    }

    /// A layer without a bias, or with one.
    pub fn linear(&self, name: &str, [inputs, outputs]: [usize; 2], bias: bool) -> Result<Linear> {
        let layer = self.at(name);
        layer.linear_with(layer.stored("weight", [outputs, inputs].into())?, bias)
    }

    /// A layer with a bias, whose weight is stored as `(inputs, outputs)`.
    pub fn transposed_linear(&self, name: &str, sides: [usize; 2]) -> Result<Linear> {
        let layer = self.at(name);
        layer.linear_with(layer.stored("weight", sides.into())?.t(), true)
    }

    /// The table of a vocabulary that gives no logits. Packing slows its lookups, so it pays only in fewer bits.
    pub fn embedding(&self, name: &str, count: usize, features: usize) -> Result<Embedding> {
        match self.weights.source.format {
            Some(WeightFormat::F32) => self.table(name, count, features),
            _ => self.embedding_with(self.at(name).stored("weight", [count, features].into())?),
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
        let stored = |table: &Scope<'_>| table.stored("weight", [count, features].into());
        let (words, head) = match (tied, words.has("weight"), head.has("weight")) {
            (true, _, false) => (words, None),
            (true, false, true) => (head, None),
            (true, true, true) if are_equal(&stored(&words)?, &stored(&head)?)? => (words, None),
            _ => (words, Some(head)),
        };
        let table = |table: Scope<'_>| self.embedding_with(stored(&table)?);
        Ok((table(words)?, head.map(table).transpose()?))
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

    fn has(&self, name: &str) -> bool {
        self.weights.places.contains_key(&format!("{}{name}", self.prefix))
    }

    fn embedding_with(&self, weight: Tensor) -> Result<Embedding> {
        match self.weights.source.format {
            Some(format) => Ok(Embedding::from_weights(weight).packed(format)?),
            None => Ok(Embedding::from_weights(widened(&weight)?)),
        }
    }

    fn linear_with(&self, weight: Tensor, bias: bool) -> Result<Linear> {
        let bias = bias.then(|| self.tensor("bias", [weight.size(0)])).transpose()?;
        match self.weights.source.format {
            Some(format) => Ok(Linear::from_weights(weight, bias).packed(format)?),
            None => Ok(Linear::from_weights(widened(&weight)?, bias)),
        }
    }

    /// A tensor of floats, in the dtype of its file.
    fn stored(&self, name: &str, shape: Shape) -> Result<Tensor> {
        let (name, Weights { source, shards, places }) = (format!("{}{name}", self.prefix), self.weights);
        let fault = |fault: &str| source.fault(ErrorKind::Format, format_args!("the weight `{name}` {fault}"));
        let (shard, stored) = places.get(&name).ok_or_else(|| fault("is missing"))?;
        let tensor = shards.borrow_mut()[*shard].read(stored)?;
        if *tensor.shape() != shape {
            return Err(fault(&format!("has the shape {}, but the configuration needs {shape}", tensor.shape())));
        } else if !tensor.dtype().is_float() {
            return Err(fault(&format!("holds {}, not floats", tensor.dtype())));
        }
        Ok(tensor)
    }
}

fn are_equal(a: &Tensor, b: &Tensor) -> Result<bool> {
    Ok(a.cast(DType::F32).eq(b.cast(DType::F32)).all(..).item()?)
}

/// `tensor` as `f32`, computed at once so that the original can go.
fn widened(tensor: &Tensor) -> Result<Tensor> {
    Ok(tensor.cast(DType::F32).contiguous()?)
}
