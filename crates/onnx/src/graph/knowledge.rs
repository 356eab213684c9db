//! What can be known of each value while a graph is traced, and which values its ops must know.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashSet;

use super::{Graph, Node, Slot};
use crate::ops::Nature;

/// What a value follows from. The first two are known while the graph is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// The file alone.
    File,
    /// That, the shapes of tensors, and whatever else has been read on the host.
    Shapes,
    /// The elements of the inputs, or chance.
    Elements,
}

/// Something for each slot.
#[derive(Clone)]
pub(crate) struct Slots<T>(Vec<T>);

impl<T> Slots<T> {
    pub(super) fn new() -> Slots<T> {
        Slots(Vec::new())
    }

    pub(super) fn push(&mut self, item: T) -> Slot {
        self.0.push(item);
        Slot(self.0.len() - 1)
    }

    /// The slot that comes next, and so is greater than all so far.
    pub(super) fn next(&self) -> Slot {
        Slot(self.0.len())
    }

    /// As many slots, each with `item`.
    pub fn with_each<U: Clone>(&self, item: U) -> Slots<U> {
        Slots(vec![item; self.0.len()])
    }
}

impl<T> Index<Slot> for Slots<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        &self.0[slot.0]
    }
}

impl<T> IndexMut<Slot> for Slots<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.0[slot.0]
    }
}

impl Node {
    /// The inputs whose elements it reads on the host.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        self.inputs_at(self.op.reads)
    }

    /// Works out its `origin` and `is_eager`, from those of all that comes before.
    pub(super) fn classify(&mut self, origins: &Slots<Origin>) {
        let is_unknown = |slot: Slot| origins[slot] == Origin::Elements;
        let is_opaque = |node: &Node| node.is_eager || node.reads().any(is_unknown);
        self.is_eager = self.graphs().flat_map(|graph| &graph.nodes).any(is_opaque)
            || match self.op.nature {
                Nature::Sifts => true,
                Nature::Repeats => self.graphs().any(|body| !body.runs_every_turn(origins)),
                _ => false,
            };
        let given = self.inputs.iter().enumerate().filter_map(|(position, slot)| match origins[(*slot)?] {
            origin if self.op.reads.contains(&position) => Some(origin.min(Origin::Shapes)),
            origin => Some(origin),
        });
        let returned = self.graphs().flat_map(|graph| &graph.outputs).map(|&slot| origins[slot]);
        let latest = given.chain(returned).chain(self.graphs().map(|_| Origin::Shapes)).max();
        self.origin = match self.op.nature {
            _ if self.is_eager => Origin::Elements,
            Nature::Draws => Origin::Elements,
            Nature::Measures => Origin::Shapes,
            _ => latest.unwrap_or(Origin::File),
        };
    }
}

impl Graph {
    /// Whether this body of a `Loop` passes its condition on, or gives one that is known.
    fn runs_every_turn(&self, origins: &Slots<Origin>) -> bool {
        self.outputs
            .first()
            .is_none_or(|goes_on| self.inputs.get(1) == Some(goes_on) || origins[*goes_on] < Origin::Elements)
    }
}

/// Adds to `needed` the slots that these nodes read on the host, and those that such slots are computed from while
/// they are traced.
pub(crate) fn demand(nodes: &[&Node], needed: &mut FxHashSet<Slot>) {
    close(nodes, needed, &|node| node.reads().collect());
}

/// The slots of `graph` that are no weights, since an op reads them on the host or never trains them.
pub(crate) fn constants(graph: &Graph) -> FxHashSet<Slot> {
    let (mut fixed, nodes) = (FxHashSet::default(), Vec::from_iter(&graph.nodes));
    close(&nodes, &mut fixed, &|node| node.reads().chain(node.untrained()).collect());
    fixed
}

fn close(nodes: &[&Node], needed: &mut FxHashSet<Slot>, seeds: &dyn Fn(&Node) -> Vec<Slot>) {
    for node in nodes.iter().rev() {
        let passes_on = node.origin < Origin::Elements && node.op.nature != Nature::Measures;
        if passes_on && node.results().any(|slot| needed.contains(&slot)) {
            needed.extend(node.inputs.iter().flatten().chain(node.graphs().flat_map(|graph| &graph.outputs)));
        }
        needed.extend(seeds(node));
        for graph in node.graphs() {
            let goes_on = graph.outputs.first().filter(|_| node.op.nature == Nature::Repeats);
            needed.extend(goes_on);
            close(&Vec::from_iter(&graph.nodes), needed, seeds);
        }
    }
}
