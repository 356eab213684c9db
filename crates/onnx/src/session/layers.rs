//! Guesses where the layers of a deep model begin, from the order in which it reads its weights.
//!
//! A wrong guess costs only time: [`super::families`] decides which stages may share a program.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

use einloom::Tensor;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::graph::{Graph, Node, Origin, Slot, Slots};

/// How many nodes with weights a layer may have. Fewer are not worth a call of their own.
const WEIGHTED_NODES: Range<usize> = 4..129;
const MIN_LAYERS: usize = 3;
/// The most stacks of layers that are looked for, since each takes a pass over the graph.
const MAX_STACKS: usize = 8;
/// Weights of so many axes filter images. The layout that suits those would not carry over a cut.
const FILTER_RANK: usize = 4;

/// The nodes that follow from both the inputs and the weights, as a mask or a position does not.
pub(super) struct Trunk {
    /// Their positions in the graph.
    nodes: Vec<usize>,
    /// Those that read weights, as indices into `nodes`, each with a hash of its op and the weights' types.
    weighted: Vec<(usize, u64)>,
    /// For each of `nodes`, how many results of those before it are yet to be read.
    widths: Vec<usize>,
}

impl Trunk {
    pub fn of(graph: &Graph, origins: &Slots<Origin>, initializers: &FxHashMap<Slot, Tensor>) -> Trunk {
        let (mut marks, mut in_trunk) = (origins.with_each(None), origins.with_each(false));
        for (&slot, tensor) in initializers.iter().filter(|(_, tensor)| tensor.numel() > 1) {
            marks[slot] = Some(FxBuildHasher.hash_one((tensor.ty(), (tensor.rank() >= FILTER_RANK).then_some(slot))));
        }
        let (mut nodes, mut weighted) = (Vec::new(), Vec::new());
        for (position, node) in graph.nodes.iter().enumerate() {
            let mark = mark(node, &marks);
            if node.origin == Origin::File {
                node.results().for_each(|slot| marks[slot] = mark);
                continue;
            }
            let mark = mark.filter(|_| node.origin == Origin::Elements);
            if mark.is_some() || node.operands().any(|slot| in_trunk[slot]) {
                weighted.extend(mark.map(|mark| (nodes.len(), mark)));
                node.results().for_each(|slot| in_trunk[slot] = true);
                nodes.push(position);
            }
        }
        Trunk { widths: widths(&Vec::from_iter(nodes.iter().map(|&it| &graph.nodes[it]))), nodes, weighted }
    }

    pub fn contains(&self, position: usize) -> bool {
        self.nodes.binary_search(&position).is_ok()
    }

    /// For each stack of layers, the positions at which they begin, and that of what follows them.
    pub fn stacks(&self) -> Vec<Vec<usize>> {
        let mut repeats = Vec::from_iter(WEIGHTED_NODES.flat_map(|period| self.repeats(period)));
        repeats.sort_by_key(|(span, period)| Reverse((span.len() / period - 1) * period));
        let mut chosen: Vec<(Range<usize>, usize)> = Vec::new();
        for (span, period) in repeats {
            let is_apart = chosen.iter().all(|(other, _)| span.end <= other.start || other.end <= span.start);
            if is_apart && chosen.len() < MAX_STACKS {
                chosen.push((span, period));
            }
        }
        chosen.into_iter().map(|(span, period)| self.starts(span, period)).collect()
    }

    /// The longest spans of `weighted` that repeat with this period, often enough.
    fn repeats(&self, period: usize) -> Vec<(Range<usize>, usize)> {
        let (mut found, mut start) = (Vec::new(), 0);
        for end in period..=self.weighted.len() {
            if self.weighted.get(end).is_none_or(|(_, mark)| *mark != self.weighted[end - period].1) {
                found.extend((end - start >= MIN_LAYERS * period).then_some((start..end, period)));
                start = end + 1 - period;
            }
        }
        found
    }

    /// Cuts a span where the fewest values are handed on, and of such places, where that leaves the most whole layers.
    fn starts(&self, span: Range<usize>, period: usize) -> Vec<usize> {
        let width = |first: usize| self.widths[self.narrowest_before(first + period)];
        let first = (span.start..span.start + period).min_by_key(|&first| width(first)).expect("a period is not empty");
        let firsts = Vec::from_iter((first..=span.end - period).step_by(period));
        let mut starts = Vec::from_iter(firsts.iter().map(|&first| self.narrowest_before(first)));
        // The last layer ends as the one before it does, whatever follows.
        starts.push(2 * starts[starts.len() - 1] - starts[starts.len() - 2]);
        starts.into_iter().filter_map(|start| self.nodes.get(start).copied()).collect()
    }

    /// The first of the narrowest places between one of `weighted` and the one before it.
    fn narrowest_before(&self, weighted: usize) -> usize {
        let from = weighted.checked_sub(1).map_or(0, |before| self.weighted[before].0 + 1);
        (from..=self.weighted[weighted].0).min_by_key(|&node| self.widths[node]).expect("a node comes before itself")
    }
}

/// A hash of a node's op and of the marks of its operands, unless none has one. What it reads on the host is no weight.
fn mark(node: &Node, marks: &Slots<Option<u64>>) -> Option<u64> {
    let marked = node.operands().filter(|&slot| node.reads().all(|read| read != slot)).filter_map(|slot| marks[slot]);
    let marked = Vec::from_iter(marked);
    (!marked.is_empty()).then(|| FxBuildHasher.hash_one((node.op.name, marked)))
}

/// For each node, how many results of those before it, shapes aside, it or a later one reads.
fn widths(nodes: &[&Node]) -> Vec<usize> {
    let results = nodes.iter().filter(|node| node.origin == Origin::Elements).flat_map(|node| node.results());
    let (mut is_live, mut width) = (FxHashMap::from_iter(results.map(|slot| (slot, false))), 0);
    let mut widths = vec![0; nodes.len()];
    for (position, node) in nodes.iter().enumerate().rev() {
        width -= node.results().filter(|slot| is_live.remove(slot) == Some(true)).count();
        width +=
            node.operands().filter(|slot| is_live.get_mut(slot).is_some_and(|it| !std::mem::replace(it, true))).count();
        widths[position] = width;
    }
    widths
}
