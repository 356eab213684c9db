//! The ops, each as `Tensor` code. A module has a table of them, by the names that files use.

mod activations;
mod arithmetic;
mod attention;
mod casts;
mod control;
mod convolution;
mod creation;
mod detection;
mod fused;
mod indexing;
mod losses;
mod ngrams;
mod norms;
mod pooling;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod resampling;
mod sequences;
mod shapes;
mod sifting;
mod signals;
mod slicing;
mod window;

use std::sync::LazyLock;

use einloom::nn::Linear;
use einloom::{DType, Tensor};
use rustc_hash::FxHashMap;

pub(crate) use self::quantized::Coded;
use crate::evaluate::{Call, Value};

const TABLES: &[&[Op]] = &[
    activations::OPS,
    arithmetic::OPS,
    attention::OPS,
    casts::OPS,
    control::OPS,
    convolution::OPS,
    creation::OPS,
    detection::OPS,
    fused::OPS,
    indexing::OPS,
    losses::OPS,
    ngrams::OPS,
    norms::OPS,
    pooling::OPS,
    products::OPS,
    quantized::OPS,
    random::OPS,
    recurrent::OPS,
    reductions::OPS,
    resampling::OPS,
    sequences::OPS,
    shapes::OPS,
    sifting::OPS,
    signals::OPS,
    slicing::OPS,
];

/// The names of the ops that a model may use, in order. One outside the standard has its domain in front, as in
/// `com.microsoft.MatMulNBits`.
pub fn supported_ops() -> Vec<&'static str> {
    let mut names = Vec::from_iter(TABLES.iter().copied().flatten().map(|op| op.name).chain(["Identity"]));
    names.sort_unstable();
    names
}

pub(crate) fn find(domain: &str, name: &str) -> Option<&'static Op> {
    static BY_NAME: LazyLock<FxHashMap<(&str, &str), &Op>> = LazyLock::new(|| {
        let ops = TABLES.iter().copied().flatten();
        ops.map(|op| (op.name.rsplit_once('.').unwrap_or(("", op.name)), op)).collect()
    });
    BY_NAME.get(&(domain, name)).copied()
}

pub(crate) struct Op {
    pub name: &'static str,
    rule: Rule,
    /// The inputs whose elements it reads on the host, since they decide a shape or a branch.
    pub reads: &'static [usize],
    /// The inputs that are no weights, though they may hold floats.
    pub untrained: &'static [usize],
    /// What makes a packed matrix of those, if they follow from the file alone.
    pub pack: Option<fn(&Call) -> Linear>,
    pub nature: Nature,
    /// The first opset in which it means what it does here.
    pub since: i64,
}

enum Rule {
    One(fn(&Call) -> Tensor),
    Many(fn(&Call) -> Vec<Tensor>),
    Values(fn(&Call) -> Vec<Value>),
}

/// What an op's results follow from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nature {
    /// Its inputs.
    Computes,
    /// Their shapes alone.
    Measures,
    /// Chance too.
    Draws,
    /// Even the shapes of its results follow from the inputs' elements.
    Sifts,
    /// It runs its body until that says to stop.
    Repeats,
}

impl Op {
    /// An op with one result.
    const fn one(name: &'static str, rule: fn(&Call) -> Tensor) -> Op {
        Op::new(name, Rule::One(rule))
    }

    /// An op with several. Those that its node does not want are never computed.
    const fn many(name: &'static str, rule: fn(&Call) -> Vec<Tensor>) -> Op {
        Op::new(name, Rule::Many(rule))
    }

    /// An op whose results may be sequences or optionals.
    const fn values(name: &'static str, rule: fn(&Call) -> Vec<Value>) -> Op {
        Op::new(name, Rule::Values(rule))
    }

    const fn new(name: &'static str, rule: Rule) -> Op {
        Op { name, rule, reads: &[], untrained: &[], pack: None, nature: Nature::Computes, since: 1 }
    }

    const fn reading(self, reads: &'static [usize]) -> Op {
        Op { reads, ..self }
    }

    const fn not_training(self, untrained: &'static [usize]) -> Op {
        Op { untrained, ..self }
    }

    const fn packing(self, pack: fn(&Call) -> Linear) -> Op {
        Op { pack: Some(pack), ..self }
    }

    const fn that(self, nature: Nature) -> Op {
        Op { nature, ..self }
    }

    const fn since(self, since: i64) -> Op {
        Op { since, ..self }
    }

    pub fn apply(&self, call: &Call) -> Vec<Value> {
        match self.rule {
            Rule::One(rule) => vec![Value::Tensor(rule(call))],
            Rule::Many(rule) => rule(call).into_iter().map(Value::Tensor).collect(),
            Rule::Values(rule) => rule(call),
        }
    }
}

/// `x` as `f32` if it is a float of fewer bits, so that a formula rounds to those only at its end.
fn wide(x: &Tensor) -> Tensor {
    if x.dtype().is_float() && x.dtype().size() < 4 { x.cast(DType::F32) } else { x.clone() }
}

/// A `formula` of [`wide`] `x`, in the dtype of `x`.
fn widely(x: &Tensor, formula: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    formula(&wide(x)).cast(x.dtype())
}

/// A vector along `axis` of a tensor of this `rank`, shaped to broadcast against that.
fn along(vector: &Tensor, axis: isize, rank: usize) -> Tensor {
    let after = rank.saturating_sub(axis as usize + 1);
    vector.reshape([&[vector.numel()], &vec![1; after][..]].concat())
}

/// The axes of `x` from `first` on.
fn axes_from(first: isize, x: &Tensor) -> Vec<isize> {
    (first..x.rank() as isize).collect()
}
