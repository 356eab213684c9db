//! Guesses where the layers of a deep model begin, from the order in which it reads its weights.
//!
//! A wrong guess costs only time: [`super::families`] decides which stages may share a program.

use std::cmp::Reverse;
use std::collections::BTreeSet;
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

/// The nodes that follow from both the inputs and the weights, as a mask, a position or a shape does not.
pub(super) struct Trunk {
    /// Their positions in the graph.
    nodes: Vec<usize>,
    /// Those that read weights, as indices into `nodes`, each with a hash of its op and the weights' types.
    weighted: Vec<(usize, u64)>,
    /// For each of `nodes`, how many values a cut before it would have to hand on.
    widths: Vec<isize>,
    /// Those of `nodes` that take an input of the model which no other does, such as a layer's cache.
    intakes: BTreeSet<usize>,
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
            } else if node.origin == Origin::Elements && (mark.is_some() || node.operands().any(|slot| in_trunk[slot]))
            {
                weighted.extend(mark.map(|mark| (nodes.len(), mark)));
                node.results().for_each(|slot| in_trunk[slot] = true);
                nodes.push(position);
            }
        }
        graph.inputs.iter().for_each(|&input| in_trunk[input] = true);
        let own = Vec::from_iter(nodes.iter().map(|&position| &graph.nodes[position]));
        Trunk { widths: widths(&own, |slot| in_trunk[slot]), intakes: intakes(&own, &graph.inputs), nodes, weighted }
    }

    pub fn contains(&self, position: usize) -> bool {
        self.nodes.binary_search(&position).is_ok()
    }

    /// For each stack of layers, the positions at which they and their parts begin, and that of what follows them.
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
        let rank =
            |&first: &usize| (self.widths[self.narrowest_before(first + period)], Reverse((span.end - first) / period));
        // What comes before the first layer often ends as a layer does, so the latest start is the likeliest.
        let first = (span.start..span.start + period).rev().min_by_key(rank).expect("a period is not empty");
        let end = first + (span.end - first) / period * period;
        let mut starts = Vec::from_iter((first..end).step_by(period).map(|first| self.narrowest_before(first)));
        // The last layer ends as the one before it does, whatever follows.
        starts.push(2 * starts[starts.len() - 1] - starts[starts.len() - 2]);
        starts.extend((first + 1..end).flat_map(|weighted| self.around_intakes(weighted)).flatten());
        starts.into_iter().filter_map(|start| self.nodes.get(start).copied()).collect()
    }

    /// The ends of the work on a cache that comes just before one of `weighted`. A cache grows with each token, and the
    /// rest of its layer need not be compiled again for that.
    fn around_intakes(&self, weighted: usize) -> Option<[usize; 2]> {
        let (from, to) = (self.weighted[weighted - 1].0, self.weighted[weighted].0);
        let intakes = self.intakes.range(from..to);
        Some([*intakes.clone().next()?, self.narrowest(intakes.last()? + 1, to)])
    }

    /// The narrowest place between one of `weighted` and the one before it.
    fn narrowest_before(&self, weighted: usize) -> usize {
        self.narrowest(
            weighted.checked_sub(1).map_or(0, |before| self.weighted[before].0 + 1),
            self.weighted[weighted].0,
        )
    }

    /// The first of these nodes before which the fewest values are handed on.
    fn narrowest(&self, first: usize, last: usize) -> usize {
        (first..=last).min_by_key(|&node| self.widths[node]).expect("the range is not empty")
    }
}

/// A hash of a node's op and of the marks of its operands, unless none has one. What it reads on the host is no weight.
fn mark(node: &Node, marks: &Slots<Option<u64>>) -> Option<u64> {
    let marked = node.operands().filter(|&slot| node.reads().all(|read| read != slot)).filter_map(|slot| marks[slot]);
    let marked = Vec::from_iter(marked);
    (!marked.is_empty()).then(|| FxBuildHasher.hash_one((node.op.name, marked)))
}

/// For each node, how many of the values that count and were made or read before it are read by it or by a later one.
fn widths(nodes: &[&Node], counts: impl Fn(Slot) -> bool) -> Vec<isize> {
    let mut spans = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate() {
        let touched = node.operands().chain(node.results()).filter(|&slot| counts(slot));
        touched.for_each(|slot| spans.entry(slot).or_insert([position; 2])[1] = position);
    }
    let mut widths = vec![0_isize; nodes.len() + 1];
    for [first, last] in spans.into_values() {
        widths[first + 1] += 1;
        widths[last + 1] -= 1;
    }
    (1..widths.len()).for_each(|node| widths[node] += widths[node - 1]);
    widths
}

/// The nodes that are alone in taking one of the `inputs`.
fn intakes(nodes: &[&Node], inputs: &[Slot]) -> BTreeSet<usize> {
    let mut takers = FxHashMap::from_iter(inputs.iter().map(|&input| (input, Vec::new())));
    for (position, node) in nodes.iter().enumerate() {
        node.operands().for_each(|slot| takers.get_mut(&slot).into_iter().for_each(|it| it.push(position)));
    }
    takers.into_values().filter(|takers| takers.len() == 1).flatten().collect()
}
