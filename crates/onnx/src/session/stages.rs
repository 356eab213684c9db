//! Cuts a graph wherever a shape, or a choice of branch, depends on values, and between its layers.
//!
//! Stages alternate. An even one is traced and compiled whole, for the shapes of its arguments and for the values that
//! it reads on the host. An odd one holds the nodes that cannot be traced.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::layers::Trunk;
use crate::graph::{self, Graph, Node, Origin, Slot, Slots};

#[derive(Clone)]
pub(super) struct Stage {
    /// Positions in the main graph. What follows from the file alone is in each stage that needs it.
    nodes: Vec<usize>,
    pub is_eager: bool,
    /// What earlier stages hand over, but for `pinned`.
    pub arguments: Vec<Slot>,
    /// What they hand over that must be known while this is traced.
    pub pinned: Vec<Slot>,
    pub results: Vec<Slot>,
    /// What no later stage needs.
    pub spent: Vec<Slot>,
}

impl Stage {
    pub fn nodes<'a>(&self, graph: &'a Graph) -> Vec<&'a Node> {
        self.nodes.iter().map(|&position| &graph.nodes[position]).collect()
    }

    /// How many nodes and results it has.
    pub fn size(&self) -> [usize; 2] {
        [self.nodes.len(), self.results.len()]
    }

    /// The node of each slot that it computes.
    pub fn producers<'a>(&self, graph: &'a Graph) -> FxHashMap<Slot, &'a Node> {
        self.nodes(graph).into_iter().flat_map(|node| node.results().map(move |slot| (slot, node))).collect()
    }
}

/// The trunk's nodes at `starts` begin stages of their own.
pub(super) fn cut(graph: &Graph, origins: &Slots<Origin>, trunk: &Trunk, starts: &[usize]) -> Vec<Stage> {
    let mut producers = origins.with_each(None);
    for (position, node) in graph.nodes.iter().enumerate() {
        node.results().for_each(|slot| producers[slot] = Some(position));
    }
    let starts = FxHashSet::from_iter(starts.iter().copied());
    let mut numbers = earliest_stages(graph, origins, trunk, &starts);
    let layers = starts.iter().map(|&start| numbers[start]).collect();
    defer_into(&layers, graph, origins, trunk, &mut numbers);
    let mut stages = Vec::new();
    // From the last stage to the first, each computes what those after it want of it.
    let mut wanted = vec![BTreeSet::new(); numbers.iter().max().map_or(1, |last| last + 1)];
    let mut needed_later = FxHashSet::from_iter(graph.outputs.iter().copied());
    let home = |slot: Slot| producers[slot].map_or(0, |position| numbers[position]);
    for &output in graph.outputs.iter().filter(|&&slot| producers[slot].is_some() || origins[slot] == Origin::File) {
        wanted[home(output)].insert(output);
    }
    while let Some(results) = wanted.pop() {
        let (number, mut pending) = (wanted.len(), Vec::from_iter(results.iter().copied()));
        let (mut nodes, mut handed) = (BTreeSet::new(), BTreeSet::new());
        while let Some(slot) = pending.pop() {
            match (producers[slot], origins[slot] == Origin::File) {
                (None, true) => {}
                (Some(position), is_constant) if is_constant || numbers[position] == number => {
                    if nodes.insert(position) {
                        pending.extend(graph.nodes[position].operands());
                    }
                }
                (producer, _) => {
                    producer.inspect(|&position| _ = wanted[numbers[position]].insert(slot));
                    handed.insert(slot);
                }
            }
        }
        let mut known = FxHashSet::default();
        graph::demand(&Vec::from_iter(nodes.iter().map(|&position| &graph.nodes[position])), &mut known);
        let is_eager = number % 2 == 1;
        let spent = handed.iter().copied().filter(|&slot| needed_later.insert(slot)).collect();
        let (pinned, arguments) = handed.into_iter().partition(|slot| !is_eager && known.contains(slot));
        let (nodes, results) = (Vec::from_iter(nodes), Vec::from_iter(results));
        stages.push(Stage { nodes, is_eager, arguments, pinned, results, spent });
    }
    stages.into_iter().rev().filter(|stage| !stage.results.is_empty()).collect()
}

/// The earliest stage of each node.
fn earliest_stages(graph: &Graph, origins: &Slots<Origin>, trunk: &Trunk, starts: &FxHashSet<usize>) -> Vec<usize> {
    // The stages from which a value can be used, and from which it can be read.
    let (mut usable, mut readable) = (origins.with_each(0), origins.with_each(0));
    // The first stage of the present layer, and the latest of the trunk so far.
    let (mut layer, mut latest) = (0, 0_usize);
    let number = |(position, node): (usize, &Node)| {
        if starts.contains(&position) {
            layer = (latest + 1).next_multiple_of(2);
        }
        let in_trunk = trunk.contains(position);
        let ready = node.operands().map(|slot| usable[slot]).chain(node.reads().map(|slot| readable[slot]));
        let earliest = ready.fold(if in_trunk { layer } else { 0 }, usize::max);
        let number = if node.is_eager { earliest | 1 } else { earliest.next_multiple_of(2) };
        for slot in node.results() {
            (usable[slot], readable[slot]) = (number, number + usize::from(node.origin == Origin::Elements));
        }
        latest = latest.max(if in_trunk { number } else { 0 });
        number
    };
    graph.nodes.iter().enumerate().map(number).collect()
}

/// Moves what only one of the `layers` needs into that stage. Otherwise the first would hold a part of each.
fn defer_into(layers: &FxHashSet<usize>, graph: &Graph, origins: &Slots<Origin>, trunk: &Trunk, numbers: &mut [usize]) {
    // For each value that is needed, the one stage that could compute it instead, if there is one.
    let mut takers: FxHashMap<Slot, Option<usize>> = graph.outputs.iter().map(|&slot| (slot, None)).collect();
    let agreed = |a: Option<usize>, b: Option<usize>| a.filter(|_| a == b);
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let taker = node.results().filter_map(|slot| takers.get(&slot).copied()).reduce(agreed).flatten();
        if let Some(layer) = taker.filter(|stage| layers.contains(stage) && stage.is_multiple_of(2))
            && !node.is_eager
            && !trunk.contains(position)
        {
            numbers[position] = layer;
        }
        for slot in node.operands() {
            let must_come_first = origins[slot] == Origin::Elements && node.reads().any(|read| read == slot);
            let own = (!must_come_first).then_some(numbers[position]);
            takers.entry(slot).and_modify(|taker| *taker = agreed(*taker, own)).or_insert(own);
        }
    }
}
