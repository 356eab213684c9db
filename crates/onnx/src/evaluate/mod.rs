//! Applies a graph's nodes to tensors, lazily.

mod call;

use std::cell::RefCell;

use einloom::nn::Linear;
use einloom::{Key, Tensor, Tree, at_once, catch_misuse};
use rustc_hash::FxHashMap;

pub(crate) use self::call::Call;
use crate::fault::{Outcome, refuse, require};
use crate::graph::{Graph, Node, Origin, Slot, Slots};
use crate::ops::Coded;

/// What a slot holds.
#[derive(Clone, Debug, Tree)]
pub(crate) enum Value {
    Tensor(Tensor),
    Sequence(Vec<Tensor>),
    /// An optional that holds nothing. One that holds something is just that.
    Nothing,
}

impl Value {
    pub fn tensor(&self) -> &Tensor {
        match self {
            Value::Tensor(tensor) => tensor,
            Value::Sequence(_) => refuse!("a tensor is needed, but this is a sequence"),
            Value::Nothing => refuse!("a tensor is needed, but this is an empty optional"),
        }
    }

    pub fn sequence(&self) -> &[Tensor] {
        if let Value::Sequence(tensors) = self { tensors } else { refuse!("a sequence is needed, not {self:?}") }
    }
}

/// The values of one evaluation.
pub(crate) struct Frame<'a> {
    values: RefCell<Slots<Option<Value>>>,
    /// The codes that some of those were dequantised from.
    codes: RefCell<FxHashMap<Slot, Coded>>,
    /// By a node's result, a matrix that takes the place of the one that it would pack.
    packed: RefCell<FxHashMap<Slot, Linear>>,
    origins: &'a Slots<Origin>,
    /// What the ops that draw derive their keys from.
    key: RefCell<Option<Key>>,
}

impl<'a> Frame<'a> {
    pub fn new(origins: &'a Slots<Origin>, key: Option<Key>) -> Frame<'a> {
        let values = origins.with_each(None).into();
        Frame { values, codes: RefCell::default(), packed: RefCell::default(), origins, key: key.into() }
    }

    pub fn set(&self, slot: Slot, value: Value) {
        self.values.borrow_mut()[slot] = Some(value);
    }

    pub fn set_packed(&self, result: Slot, matrix: Linear) {
        self.packed.borrow_mut().insert(result, matrix);
    }

    /// What a node packs, once those of its inputs that follow from the file are here.
    pub fn pack(&self, node: &Node) -> Option<Linear> {
        catch_misuse(|| Call::for_packing(self, node).packed()).about(node).or_raise()
    }

    fn get(&self, slot: Slot) -> Value {
        self.values.borrow()[slot].clone().expect("a value is defined before it is read")
    }

    /// The outputs of a graph.
    pub fn call(&self, graph: &Graph, inputs: Vec<Value>) -> Vec<Value> {
        let (needed, given) = (graph.inputs.len(), inputs.len());
        require!(needed == given, "its graph takes {needed} inputs, but gets {given}");
        graph.inputs.iter().zip(inputs).for_each(|(&slot, value)| self.set(slot, value));
        self.run(&Vec::from_iter(&graph.nodes), &graph.outputs)
    }

    /// Applies these nodes, and gives the values of `results`.
    pub fn run(&self, nodes: &[&Node], results: &[Slot]) -> Vec<Value> {
        // A tensor that is still held when it is computed gets stored, so each is let go after its last reader.
        let mut last_readers = FxHashMap::default();
        for (position, node) in nodes.iter().enumerate() {
            node.operands().for_each(|slot| _ = last_readers.entry(slot).and_modify(|last| *last = position));
            last_readers.extend(node.results().map(|slot| (slot, position)));
        }
        results.iter().for_each(|slot| _ = last_readers.remove(slot));
        for (position, node) in nodes.iter().enumerate() {
            catch_misuse(|| self.apply(node)).about(node).or_raise();
            let spent = node.operands().chain(node.results()).filter(|slot| last_readers.get(slot) == Some(&position));
            for slot in spent {
                self.values.borrow_mut()[slot] = None;
                self.codes.borrow_mut().remove(&slot);
            }
        }
        results.iter().map(|&slot| self.get(slot)).collect()
    }

    fn apply(&self, node: &Node) {
        let call = Call::new(self, node);
        let is_known = node.origin < Origin::Elements && node.graphs().next().is_none();
        let outputs = if is_known { at_once(|| node.op.apply(&call)) } else { node.op.apply(&call) };
        let needed = node.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        require!(needed <= outputs.len(), "it has {needed} outputs, but the op gives {}", outputs.len());
        for (slot, value) in node.outputs.iter().zip(outputs) {
            slot.inspect(|&slot| self.set(slot, value));
        }
    }
}
