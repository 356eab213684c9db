//! The jitted function of a family of stages.

use einloom::nn::Linear;
use einloom::{JitLayers, Key, Result, Tensor, Tree, jit_layers};
use rustc_hash::FxHashMap;

use super::families::{Family, Member};
use super::stages::Stage;
use crate::Model;
use crate::evaluate::{Frame, Value};
use crate::fault::Outcome;
use crate::file::tensors;
use crate::graph::{Node, Origin, Slot};

pub(super) type Program = JitLayers<Weights, Arguments, Vec<Value>, Function>;
type Function = Box<dyn Fn(&Weights, &Arguments) -> Vec<Value> + Send + Sync>;

/// What a stage has of its own, in the order of its leader's.
#[derive(Clone, Tree)]
pub(super) struct Weights {
    plain: Vec<Tensor>,
    packed: Vec<Option<Linear>>,
}

#[derive(Clone, Tree)]
pub(super) struct Arguments {
    values: Vec<Value>,
    key: Option<Key>,
    #[tree(static)]
    pinned: Pinned,
}

impl Arguments {
    pub fn new(stage: &Stage, live: &FxHashMap<Slot, Value>, key: Option<Key>) -> Result<Arguments> {
        let [values, mut pinned]: [Vec<Value>; 2] =
            [&stage.arguments, &stage.pinned].map(|slots| slots.iter().map(|slot| live[slot].clone()).collect());
        let mut leaves = Vec::new();
        pinned.for_each_mut(&mut |leaf| leaves.push(leaf));
        leaves.into_iter().try_for_each(Tensor::unshare)?;
        Ok(Arguments { values, key, pinned: Pinned(pinned) })
    }
}

/// Values that a program is compiled for, and so compared by their elements. Each owns its storage.
#[derive(Clone, Debug)]
struct Pinned(Vec<Value>);

impl PartialEq for Pinned {
    fn eq(&self, other: &Pinned) -> bool {
        let are_equal = |a: &Value, b: &Value| {
            let [a, b] = [a, b].map(Tree::leaves);
            a.len() == b.len() && a.into_iter().zip(b).all(|(a, b)| tensors::are_equal(a, b))
        };
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| are_equal(a, b))
    }
}

/// The program of a family, among `all` stages.
pub(super) fn of(model: &Model, initializers: &FxHashMap<Slot, Tensor>, family: Family, all: &[Member]) -> Program {
    let (Family { leader, weights, members }, graph) = (family, &model.definition().graph);
    let packing = leader.nodes(graph).into_iter().filter(|node| members.len() > 1 && node.op.pack.is_some());
    let packing = Vec::from_iter(packing.flat_map(Node::results));
    let layers = Vec::from_iter(members.iter().map(|(place, renaming)| Weights {
        plain: weights.iter().map(|&slot| initializers[&renaming.of(slot)].clone()).collect(),
        packed: pack(model, &all[*place].stage, &Vec::from_iter(packing.iter().map(|&slot| renaming.of(slot)))),
    }));
    let model = model.clone();
    let function = move |own: &Weights, arguments: &Arguments| {
        evaluate(&model, &leader, arguments, |frame| {
            weights.iter().zip(&own.plain).for_each(|(&slot, it)| frame.set(slot, Value::Tensor(it.clone())));
            let packed = packing.iter().zip(&own.packed).filter_map(|(&slot, it)| Some((slot, it.clone()?)));
            packed.for_each(|(slot, matrix)| frame.set_packed(slot, matrix));
        })
    };
    jit_layers(layers, Box::new(function))
}

/// The packed matrices of those nodes of a stage that have these results.
fn pack(model: &Model, stage: &Stage, results: &[Slot]) -> Vec<Option<Linear>> {
    if results.is_empty() {
        return Vec::new();
    }
    let (frame, graph) = (model.frame(&Key::new(0)).or_raise(), &model.definition().graph);
    let constant = Vec::from_iter(stage.nodes(graph).into_iter().filter(|node| node.origin == Origin::File));
    frame.run(&constant, &Vec::from_iter(constant.iter().flat_map(|node| node.results())));
    let producers = stage.producers(graph);
    results.iter().map(|result| frame.pack(producers[result])).collect()
}

/// The results of a stage. `adapt` may first put other weights in the place of its own.
pub(super) fn evaluate(model: &Model, stage: &Stage, arguments: &Arguments, adapt: impl FnOnce(&Frame)) -> Vec<Value> {
    let frame = model.frame(arguments.key.as_ref().unwrap_or(&Key::new(0))).or_raise();
    let given = stage.arguments.iter().zip(&arguments.values).chain(stage.pinned.iter().zip(&arguments.pinned.0));
    given.for_each(|(&slot, value)| frame.set(slot, value.clone()));
    adapt(&frame);
    frame.run(&stage.nodes(&model.definition().graph), &stage.results)
}
