//! Finds the stages that compute the same from other weights, so that they can share a program.

use std::collections::BTreeSet;

use einloom::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layers::Trunk;
use super::stages::{self, Stage};
use crate::file::tensors::are_equal;
use crate::graph::{self, Graph, Node, Origin, Slot, Slots};
use crate::ops::Nature;

/// Initialisers of up to so many elements are compared. Those that are equal stay known to the ops, as a zero point must.
const MAX_COMPARED: usize = 1 << 15;
/// A stage is compared with the leaders of so many families before it, since layers of a few kinds may take turns.
const RECENT_FAMILIES: usize = 8;

/// Stages that share a program.
pub(super) struct Family {
    /// The first of them, which is the one that is traced.
    pub leader: Stage,
    /// Its initialisers for which some other member has other values.
    pub weights: BTreeSet<Slot>,
    /// Each by its place among all stages.
    pub members: Vec<(usize, Renaming)>,
}

/// A member's slot for each of the leader's.
#[derive(Default)]
pub(super) struct Renaming(FxHashMap<Slot, Slot>);

impl Renaming {
    pub fn of(&self, slot: Slot) -> Slot {
        self.0.get(&slot).copied().unwrap_or(slot)
    }
}

/// A stage, with what it is handed in the order of its leader.
pub(super) struct Member {
    pub stage: Stage,
    pub family: usize,
    pub position: usize,
}

/// The main graph, with the values of its initialisers.
pub(super) struct Whole<'a> {
    pub graph: &'a Graph,
    pub origins: &'a Slots<Origin>,
    pub initializers: &'a FxHashMap<Slot, Tensor>,
}

impl Whole<'_> {
    /// The stages in the order that they run, and their families. Layers are cut apart only if most then share.
    pub fn divide(&self) -> (Vec<Member>, Vec<Family>) {
        let trunk = Trunk::of(self.graph, self.origins, self.initializers);
        let divided = |starts: &[usize]| self.gather(stages::cut(self.graph, self.origins, &trunk, starts));
        let pays = |starts: &Vec<usize>| {
            let (members, families) = divided(starts);
            3 * (members.len() - families.len()) >= starts.len()
        };
        divided(&Vec::from_iter(trunk.stacks().into_iter().filter(pays).flatten()))
    }

    fn gather(&self, stages: Vec<Stage>) -> (Vec<Member>, Vec<Family>) {
        let (mut members, mut families) = (Vec::new(), Vec::<Family>::new());
        for mut stage in stages {
            let mut recent = families.iter().enumerate().rev().take(RECENT_FAMILIES);
            let found = recent.find_map(|(index, family)| Some((index, self.compare(&family.leader, &stage)?)));
            let (index, (renaming, weights)) = found.unwrap_or_else(|| {
                families.push(Family { leader: stage.clone(), weights: BTreeSet::new(), members: Vec::new() });
                (families.len() - 1, Default::default())
            });
            let family = &mut families[index];
            [stage.arguments, stage.pinned] = [&family.leader.arguments, &family.leader.pinned]
                .map(|slots| slots.iter().map(|&slot| renaming.of(slot)).collect());
            family.weights.extend(weights);
            family.members.push((members.len(), renaming));
            members.push(Member { stage, family: index, position: family.members.len() - 1 });
        }
        (members, families)
    }

    /// How to read `leader` as `other`, if that can be done, and those of its initialisers that then change.
    fn compare(&self, leader: &Stage, other: &Stage) -> Option<(Renaming, Vec<Slot>)> {
        if leader.is_eager || other.is_eager || leader.size() != other.size() {
            return None;
        }
        let [ours, theirs] = [leader, other].map(|stage| stage.producers(self.graph));
        let (mut renaming, mut weights) = (FxHashMap::default(), Vec::new());
        let mut pending = Vec::from_iter(leader.results.iter().copied().zip(other.results.iter().copied()));
        while let Some((a, b)) = pending.pop() {
            match renaming.insert(a, b) {
                Some(known) if known == b => continue,
                None if self.origins[a] == self.origins[b] => {}
                _ => return None,
            }
            match ((ours.get(&a), theirs.get(&b)), (self.initializers.get(&a), self.initializers.get(&b))) {
                ((Some(x), Some(y)), _) if are_alike(x, y) && output(x, a) == output(y, b) => {
                    pending.extend(x.operands().zip(y.operands()).chain(x.results().zip(y.results())));
                }
                (_, (Some(x), Some(y))) if x.ty() == y.ty() => {
                    let is_shared = a == b || x.numel() <= MAX_COMPARED && are_equal(x, y);
                    weights.extend((!is_shared).then_some(a));
                }
                // Both are handed over.
                ((None, None), (None, None)) => {}
                _ => return None,
            }
        }
        let mut read_on_host = FxHashSet::default();
        graph::demand(&leader.nodes(self.graph), &mut read_on_host);
        weights.iter().all(|slot| !read_on_host.contains(slot)).then_some((Renaming(renaming), weights))
    }
}

/// Whether two nodes compute the same from the same. One that draws has numbers of its own.
fn are_alike(x: &Node, y: &Node) -> bool {
    let have_same_gaps =
        |a: &[Option<Slot>], b: &[Option<Slot>]| a.iter().map(Option::is_some).eq(b.iter().map(Option::is_some));
    (x.op.name, x.opset) == (y.op.name, y.opset)
        && x.op.nature != Nature::Draws
        && have_same_gaps(&x.inputs, &y.inputs)
        && have_same_gaps(&x.outputs, &y.outputs)
        && x.attributes.len() == y.attributes.len()
        && x.attributes.iter().zip(&y.attributes).all(|(a, b)| a.0 == b.0 && a.1.is_known_to_equal(&b.1))
}

fn output(node: &Node, slot: Slot) -> Option<usize> {
    node.results().position(|result| result == slot)
}
