//! A model's function: nodes over numbered slots, with every name resolved and every function written out.

mod attribute;
mod import;
mod knowledge;
mod order;

use std::fmt;
use std::sync::OnceLock;

use einloom::ArrayType;
use einloom::nn::Linear;

pub(crate) use self::attribute::{Attribute, FromAttribute};
pub(crate) use self::import::{Imported, import};
pub(crate) use self::knowledge::{Origin, Slots, constants, demand};
use crate::ops::Op;

/// The place of a value. Those of branches and bodies are numbered with the main graph's, so no two share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Slot(usize);

impl Slot {
    pub fn number(self) -> usize {
        self.0
    }
}

/// The main graph, a branch or a loop's body.
pub(crate) struct Graph {
    pub inputs: Vec<Slot>,
    /// Each comes after those whose outputs it reads.
    pub nodes: Vec<Node>,
    pub outputs: Vec<Slot>,
    /// The types that the file declares for those, with zero for an extent that it leaves open.
    pub input_types: Vec<Option<ArrayType>>,
    pub output_types: Vec<Option<ArrayType>>,
}

pub(crate) struct Node {
    /// Its own, or else that of its first output.
    pub name: String,
    pub op: &'static Op,
    /// The version of the op's domain.
    pub opset: i64,
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
    pub attributes: Vec<(String, Attribute)>,
    /// What its graphs read from outside them.
    pub captured: Vec<Slot>,
    /// What its outputs follow from.
    pub origin: Origin,
    /// Whether it must see values that it computes itself, and so cannot be traced.
    pub is_eager: bool,
    /// What its op has packed, for all shapes to share.
    pub packed: OnceLock<Linear>,
}

impl Node {
    /// Its inputs, and what it captures.
    pub fn operands(&self) -> impl Iterator<Item = Slot> {
        self.inputs.iter().flatten().chain(&self.captured).copied()
    }

    pub fn results(&self) -> impl Iterator<Item = Slot> {
        self.outputs.iter().flatten().copied()
    }

    /// Its branches, or its body.
    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.iter().filter_map(|(_, attribute)| <&Graph>::from_attribute(attribute))
    }

    /// The inputs that are no weights.
    pub fn untrained(&self) -> impl Iterator<Item = Slot> {
        self.inputs_at(self.op.untrained)
    }

    /// Those of its inputs at these positions.
    fn inputs_at(&self, positions: &'static [usize]) -> impl Iterator<Item = Slot> {
        positions.iter().filter_map(|&position| *self.inputs.get(position)?)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node `{}` ({})", self.name, self.op.name)
    }
}
