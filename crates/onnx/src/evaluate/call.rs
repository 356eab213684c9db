//! A node as its op sees it: inputs, attributes, and the inputs that are read on the host.
//!
//! What is missing or of the wrong kind leaves the op, with an error that names it.

use einloom::nn::Linear;
use einloom::{DType, Error, ErrorKind, Key, Result, Tensor, at_once};

use super::{Frame, Value};
use crate::fault::{Outcome, refuse, require};
use crate::graph::{Attribute, FromAttribute, Graph, Node, Origin, Slot};
use crate::ops::Coded;

pub(crate) struct Call<'a> {
    frame: &'a Frame<'a>,
    node: &'a Node,
    inputs: Vec<Option<Value>>,
}

/// The node.
impl<'a> Call<'a> {
    pub(super) fn new(frame: &'a Frame, node: &'a Node) -> Call<'a> {
        Call { frame, node, inputs: node.inputs.iter().map(|slot| slot.map(|slot| frame.get(slot))).collect() }
    }

    /// With no inputs but those that are no weights.
    pub(super) fn for_packing(frame: &'a Frame, node: &'a Node) -> Call<'a> {
        let is_wanted = |&slot: &Slot| frame.origins[slot] == Origin::File && node.untrained().any(|it| it == slot);
        Call { frame, node, inputs: node.inputs.iter().map(|slot| Some(frame.get(slot.filter(is_wanted)?))).collect() }
    }

    /// The version of the op's domain.
    pub fn opset(&self) -> i64 {
        self.node.opset
    }

    /// How many outputs the node lists, unnamed ones included.
    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    /// Whether the node has this output.
    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(Option::is_some)
    }

    /// The node's own key, for an op that draws.
    pub fn key(&self) -> Key {
        let place = self.node.results().next().map_or(0, |slot| slot.number() as u64);
        let key = self.frame.key.borrow().as_ref().expect("a graph that draws has a key").fold_in(place);
        self.get::<f64>("seed").into_iter().fold(key, |key, seed| key.fold_in(seed.to_bits()))
    }

    /// The op's packed matrix, if that follows from the file alone. It is made once for all shapes.
    pub fn packed(&self) -> Option<Linear> {
        let is_constant = self.node.untrained().all(|slot| self.frame.origins[slot] == Origin::File);
        let pack = self.node.op.pack.filter(|_| is_constant)?;
        let given = self.node.results().find_map(|slot| self.frame.packed.borrow().get(&slot).cloned());
        Some(given.unwrap_or_else(|| self.node.packed.get_or_init(|| pack(self)).clone()))
    }
}

/// Inputs.
impl Call<'_> {
    pub fn optional_value(&self, position: usize) -> Option<&Value> {
        self.inputs.get(position)?.as_ref()
    }

    pub fn value(&self, position: usize) -> &Value {
        self.optional_value(position).unwrap_or_else(|| refuse!("input {position} is missing"))
    }

    /// All inputs from `first` on.
    pub fn values(&self, first: usize) -> Vec<Value> {
        (first..self.inputs.len()).map(|position| self.value(position).clone()).collect()
    }

    pub fn optional(&self, position: usize) -> Option<&Tensor> {
        self.optional_value(position).map(Value::tensor)
    }

    pub fn input(&self, position: usize) -> &Tensor {
        self.value(position).tensor()
    }

    /// The first few inputs.
    pub fn inputs<const COUNT: usize>(&self) -> [&Tensor; COUNT] {
        std::array::from_fn(|position| self.input(position))
    }

    /// All inputs, of which there is at least one.
    pub fn variadic(&self) -> Vec<&Tensor> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }
}

/// Dequantised values, whose codes a product can multiply instead.
impl Call<'_> {
    /// Notes that the node's result is the numbers that `coded` stands for.
    pub fn remember(&self, coded: Coded) {
        self.frame.codes.borrow_mut().extend(self.node.results().next().map(|slot| (slot, coded)));
    }

    /// What an input was dequantised from, if that happened in this program.
    pub fn coded(&self, position: usize) -> Option<Coded> {
        self.frame.codes.borrow().get(self.node.inputs.get(position)?.as_ref()?).cloned()
    }
}

/// Inputs on the host. The op must list them among those that it reads.
impl Call<'_> {
    pub fn read_optional<T: for<'a> FromAttribute<'a>>(&self, position: usize) -> Option<T> {
        debug_assert!(self.node.op.reads.contains(&position));
        let elements = elements(self.optional(position)?).about(format_args!("input {position}")).or_raise();
        Some(T::from_attribute(&elements).unwrap_or_else(|| {
            refuse!("input {position} must be {}, not {:?}", T::expected(), self.input(position).untraced())
        }))
    }

    pub fn read<T: for<'a> FromAttribute<'a>>(&self, position: usize) -> T {
        self.read_optional(position).unwrap_or_else(|| refuse!("input {position} is missing"))
    }

    /// A setting that is an attribute in older opsets, and an input in newer ones.
    pub fn setting<T: for<'a> FromAttribute<'a>>(&self, name: &str, position: usize) -> Option<T> {
        self.get(name).or_else(|| self.read_optional(position))
    }
}

/// The elements of a tensor. That fails with [`ErrorKind::Trace`] if they are not known.
fn elements(tensor: &Tensor) -> Result<Attribute> {
    let known = tensor.untraced();
    known.evaluate().map_err(|error| match error.kind() {
        ErrorKind::Trace => Error::new(
            ErrorKind::Trace,
            "its values decide a shape, and are not known within `jit`, `vmap` or a loop: a `Session` runs such a model",
        ),
        _ => error,
    })?;
    match known.dtype().real().is_float() {
        true => at_once(|| known.cast(DType::F64)).to_vec().map(Attribute::Floats),
        false => at_once(|| known.cast(DType::I64)).to_vec().map(Attribute::Integers),
    }
}

/// Attributes.
impl<'a> Call<'a> {
    pub fn get<T: FromAttribute<'a>>(&self, name: &str) -> Option<T> {
        let (_, attribute) = self.node.attributes.iter().find(|(own, _)| own == name)?;
        Some(T::from_attribute(attribute).unwrap_or_else(|| refuse!("`{name}` must be {}", T::expected())))
    }

    pub fn or<T: FromAttribute<'a>>(&self, name: &str, default: T) -> T {
        self.get(name).unwrap_or(default)
    }

    pub fn required<T: FromAttribute<'a>>(&self, name: &str) -> T {
        self.get(name).unwrap_or_else(|| refuse!("`{name}` is missing"))
    }

    /// What the text of an attribute stands for. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> T {
        let given = self.or(name, choices[0].0);
        let Some(&(_, chosen)) = choices.iter().find(|(text, _)| *text == given) else {
            refuse!("`{name}` must be one of {:?}, not {given:?}", Vec::from_iter(choices.iter().map(|it| it.0)))
        };
        chosen
    }

    /// The attribute `axis`, counted from the first axis of the first input.
    pub fn axis(&self, default: isize) -> isize {
        let (axis, rank) = (self.or("axis", default), self.input(0).rank() as isize);
        require!((-rank..rank).contains(&axis), "axis {axis} is out of range for {}", self.input(0).shape());
        axis.rem_euclid(rank)
    }
}

/// Branches and bodies.
impl Call<'_> {
    pub fn run(&self, graph: &Graph, inputs: Vec<Value>) -> Vec<Value> {
        self.frame.call(graph, inputs)
    }

    /// As [`run`](Self::run), for one `turn` of many, which draws other numbers than the rest do.
    pub fn run_turn(&self, graph: &Graph, turn: &Tensor, inputs: Vec<Value>) -> Vec<Value> {
        let outer = self.frame.key.replace_with(|key| key.as_ref().map(|key| key.fold_in(turn)));
        let outputs = einloom::catch_misuse(|| self.run(graph, inputs));
        self.frame.key.replace(outer);
        outputs.or_raise()
    }
}
