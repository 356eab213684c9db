//! Computes pending tensors that keep far more memory alive than their values would take.
//!
//! A loop over batches leaves each in the graph behind its sum. Whether anything else holds a batch shows only later,
//! so each thread notes the pending tensors that may hold large arrays, and looks them over from time to time.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use einloom_core::{Array, Storage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::Graph;
use super::node::Node;
use super::recipe::Job;
use super::{Tensor, evaluate};

/// What pending graphs alone may keep alive, and how much ops read between two looks at that.
const MAX_HOARD: usize = 32 << 20;
/// A smaller array takes no more memory than a few nodes of a graph do.
const LARGE: usize = 4 << 10;
/// After a look that leaves `n` tensors pending, the next waits for `n / PATIENCE` more, so looking takes linear time.
const PATIENCE: usize = 8;

#[derive(Default)]
struct Notes {
    holders: Vec<Weak<Node>>,
    bytes_read: usize,
    /// How many holders there must be for the next look.
    awaited: usize,
}

thread_local!(static NOTES: RefCell<Notes> = RefCell::default());

/// The memory that an op on `operand` keeps alive, if it is an evaluated tensor and that is worth counting.
pub(super) fn weight(operand: &Tensor) -> usize {
    operand.evaluated().map(|array| size(array.storage())).filter(|&bytes| bytes >= LARGE).unwrap_or(0)
}

/// Notes the pending `results` of an op behind which lie large arrays, of which it reads so many `bytes` itself.
pub(super) fn note(results: &[Tensor], bytes: usize) {
    let due = NOTES.with_borrow_mut(|notes| {
        notes.bytes_read = notes.bytes_read.saturating_add(bytes.max(LARGE));
        let is_due = notes.bytes_read >= MAX_HOARD && notes.holders.len() >= notes.awaited;
        is_due.then(|| std::mem::take(notes).holders)
    });
    // The new results wait for the next look, since the temporaries that led to them are still held.
    let left = due.map(release);
    NOTES.with_borrow_mut(|notes| {
        if let Some(left) = left {
            notes.awaited = left.len() + left.len() / PATIENCE;
            notes.holders.extend(left);
        }
        notes.holders.extend(results.iter().map(|result| Arc::downgrade(&result.node)));
    });
}

/// Computes those of `holders` that would free much more than they store, and gives those that are still pending.
fn release(mut holders: Vec<Weak<Node>>) -> Vec<Weak<Node>> {
    let pending =
        |node: &Weak<Node>| Some(Tensor { node: node.upgrade()?, version: 0 }).filter(|it| !it.is_evaluated());
    let (tips, hoard) = survey(&Vec::from_iter(holders.iter().filter_map(pending)));
    // After a failure they stay pending, to fail again where they are read and the error can be returned.
    let mut failed = FxHashSet::default();
    let mut computes = |tips: &[&Tensor]| {
        let is_worthwhile = pays(tips, &hoard);
        if is_worthwhile && evaluate(tips).is_err() {
            failed.extend(tips.iter().map(|tip| tip.address()));
        }
        is_worthwhile
    };
    if hoard.values().sum::<usize>() >= MAX_HOARD {
        for family in families(&tips, &hoard) {
            // One large result must not hold up its small relatives.
            if !computes(&family) && family.len() > 1 {
                family.chunks(1).for_each(|tip| _ = computes(tip));
            }
        }
    }
    holders.retain(|holder| !failed.contains(&holder.as_ptr()) && pending(holder).is_some());
    holders
}

/// The size of each storage that only pending graphs hold.
type Hoard = FxHashMap<*const Storage, usize>;

/// The `holders` that no other is computed from, and what nothing holds but they.
fn survey(holders: &[Tensor]) -> (Vec<Tensor>, Hoard) {
    let graph = Graph::pending(&Vec::from_iter(holders));
    let (mut applications, mut readers) = (FxHashSet::default(), FxHashMap::<_, (&Tensor, usize)>::default());
    for (_, source) in graph.steps.iter().filter(|(_, source)| applications.insert(Arc::as_ptr(&source.application))) {
        for operand in &source.application.operands {
            readers.entry(operand.address()).or_insert((operand, 0)).1 += 1;
        }
    }
    let mut views = FxHashMap::<_, (&Array, usize)>::default();
    let unheld = readers.values().filter(|(operand, readers)| Arc::strong_count(&operand.node) == *readers);
    for array in unheld.filter_map(|(operand, _)| operand.evaluated()) {
        views.entry(std::ptr::from_ref(array.storage())).or_insert((array, 0)).1 += 1;
    }
    let hoard = views.into_iter().filter(|(_, (array, views))| array.sharers() == *views);
    let tips = holders.iter().filter(|holder| !readers.contains_key(&holder.address()));
    (tips.cloned().collect(), hoard.map(|(address, (array, _))| (address, size(array.storage()))).collect())
}

/// The `tips` behind which lies some of the `hoard`, grouped by what they share of it. Computed alone, each would store
/// the intermediates that the rest of its family reads.
fn families<'t>(tips: &'t [Tensor], hoard: &Hoard) -> Vec<Vec<&'t Tensor>> {
    // A forest over the tensors that lead to the hoard, in which each family is a tree.
    let mut parents = FxHashMap::default();
    let is_hoarded = |array: &Array| hoard.contains_key(&std::ptr::from_ref(array.storage()));
    for (tensor, source) in &Graph::pending(&Vec::from_iter(tips)).steps {
        for operand in &source.application.operands {
            if parents.contains_key(&operand.address()) || operand.evaluated().is_some_and(is_hoarded) {
                let (own, other) = (root(&mut parents, tensor.address()), root(&mut parents, operand.address()));
                parents.insert(own, other);
            }
        }
    }
    let (mut families, mut places) = (Vec::<Vec<_>>::new(), FxHashMap::default());
    for tip in Vec::from_iter(tips.iter().filter(|tip| parents.contains_key(&tip.address()))) {
        let place = *places.entry(root(&mut parents, tip.address())).or_insert(families.len());
        families.resize_with(places.len(), Vec::new);
        families[place].push(tip);
    }
    families
}

/// The root of the tree of `node`, which is a new one if it has none. The path there is halved.
fn root(parents: &mut FxHashMap<*const Node, *const Node>, mut node: *const Node) -> *const Node {
    while *parents.entry(node).or_insert(node) != node {
        let grandparent = parents[&parents[&node]];
        parents.insert(node, grandparent);
        node = grandparent;
    }
    node
}

/// Whether computing `tips` together stores at most half as much as their share of the `hoard`.
fn pays(tips: &[&Tensor], hoard: &Hoard) -> bool {
    let graph = Graph::pending(tips);
    let Job { arguments, outputs, .. } = Job::of(&graph);
    let read = FxHashSet::from_iter(arguments.iter().map(|array| std::ptr::from_ref(array.storage())));
    let freed: usize = read.iter().filter_map(|storage| hoard.get(storage)).sum();
    freed >= LARGE && outputs.iter().fold(0, |stored, output| output.ty().bytes().saturating_add(stored)) <= freed / 2
}

fn size(storage: &Storage) -> usize {
    if storage.is_lazy_zeros() { 0 } else { storage.len() }
}
