//! Cuts a graph wherever a shape, or a choice of branch, depends on values.
//!
//! Stages alternate. An even one is traced and compiled whole, for the shapes of its arguments and for the values that
//! it reads on the host. An odd one holds the nodes that cannot be traced.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::graph::{self, Graph, Node, Origin, Slot, Slots};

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
}

pub(super) fn cut(graph: &Graph, origins: &Slots<Origin>) -> Vec<Stage> {
    let mut producers = origins.with_each(None);
    for (position, node) in graph.nodes.iter().enumerate() {
        node.results().for_each(|slot| producers[slot] = Some(position));
    }
    let numbers = stage_numbers(graph, origins);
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
fn stage_numbers(graph: &Graph, origins: &Slots<Origin>) -> Vec<usize> {
    // The stages from which a value can be used, and from which it can be read.
    let (mut usable, mut readable) = (origins.with_each(0), origins.with_each(0));
    let number = |node: &Node| {
        let earliest = node.operands().map(|slot| usable[slot]).chain(node.reads().map(|slot| readable[slot])).max();
        let earliest = earliest.unwrap_or(0_usize);
        let number = if node.is_eager { earliest | 1 } else { earliest.next_multiple_of(2) };
        for slot in node.results() {
            (usable[slot], readable[slot]) = (number, number + usize::from(node.origin == Origin::Elements));
        }
        number
    };
    graph.nodes.iter().map(number).collect()
}
