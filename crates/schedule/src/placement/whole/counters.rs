//! Replaces loads of a counted loop's counter, and of the integers that follow from it, by an index. Rows that a turn
//! reads or writes then need no clamping, and their addresses move by a step.

use einloom_core::DType;
use einloom_loops::{
    ArrayId, Assignment, Composer, Count, Effects, Index, Loop, LoopId, LoopKind, Node, Role, Tree, Turns,
};
use rustc_hash::FxHashMap;

/// `followed` says of each array whether all that changes its bytes goes through it.
pub(super) fn substitute_counters(body: &mut [Tree<Assignment>], followed: &[bool]) {
    Place { followed, around: Vec::new(), known: FxHashMap::default() }.sequence(body);
}

/// What is known at a place in the tree.
#[derive(Clone)]
struct Place<'a> {
    followed: &'a [bool],
    /// The loops around it, outermost first. One that is not counted appears in no index.
    around: Vec<Loop>,
    /// The values of integer arrays' first cells, over those loops.
    known: FxHashMap<ArrayId, Index>,
}

impl Place<'_> {
    fn sequence(&mut self, trees: &mut [Tree<Assignment>]) {
        for tree in trees {
            if !matches!(tree, Tree::Leaf(_)) {
                self.forget(tree);
            }
            match tree {
                Tree::Leaf(nest) => self.nest(nest),
                Tree::Loop { turns, body, .. } => {
                    let mut inside = self.clone();
                    match turns {
                        Turns::Counted(count) => inside.enter_counted(count),
                        Turns::While { test, .. } => {
                            inside.enter(1);
                            inside.sequence(test);
                        }
                    }
                    inside.sequence(body);
                }
                Tree::Case { branches, .. } => branches.iter_mut().for_each(|branch| self.clone().sequence(branch)),
            }
        }
    }

    fn forget(&mut self, writer: &impl Effects) {
        writer.writes().iter().for_each(|array| _ = self.known.remove(array));
    }

    fn enter(&mut self, extent: usize) -> Index {
        self.around.push(Loop { extent, kind: LoopKind::Ordered, role: Role::Turn(self.around.len()) });
        LoopId(self.around.len() - 1).into()
    }

    fn enter_counted(&mut self, &Count { turns, counter, first }: &Count) {
        let turn = self.enter(turns);
        if let (Ok(first), true) = (i32::try_from(first), self.followed[counter.0]) {
            self.known.insert(counter, turn + i64::from(first));
        }
    }

    fn nest(&mut self, nest: &mut Assignment) {
        let reads_known = nest.loads().any(|(_, load)| self.known.contains_key(&load.array));
        // A loaded bound cuts loops short, and lanes of another width would fold in another order.
        let substituted = (reads_known && nest.bounds().next().is_none())
            .then(|| self.substituted(nest))
            .filter(|new| new.lane_bytes() == nest.lane_bytes() || nest.accumulators.is_empty());
        self.forget(nest);
        let Some(substituted) = substituted else { return };

        *nest = substituted;
        let own_loops = nest.all_loops() - nest.turn_loops();
        for write in nest.writes.iter().filter(|write| self.followed[write.target.array.0]) {
            let is_sure = own_loops.is_empty() && nest.guards.is_empty() && write.target.indices == [Index::default()];
            if let (Node::Position(index), true) = (nest.node(write.value), is_sure)
                && index.loaded().next().is_none()
                && nest.targets().filter(|target| target.array == write.target.array).count() == 1
            {
                self.known.insert(write.target.array, index.clone());
            }
        }
    }

    /// The nest with the loops around it in front of its own, and with indices for the loads that are known.
    fn substituted(&self, nest: &Assignment) -> Assignment {
        let written = nest.writes();
        // Later points of a nest see what earlier ones store.
        let is_stable = |array: ArrayId| nest.points(nest.all_loops()) == 1 || !written.contains(&array);
        let mut composer = Composer::over([&self.around[..], &nest.loops].concat());
        let counters = Vec::from_iter(nest.all_loops().iter().map(|id| Index::from(LoopId(self.around.len() + id.0))));
        composer.import_all(nest, &counters, |composer, node, dtype| match &node {
            Node::Load(load) if load.indices == [Index::default()] && matches!(dtype, DType::I32 | DType::I64) => {
                match self.known.get(&load.array).filter(|_| is_stable(load.array)) {
                    Some(index) => composer.add(Node::Position(index.clone()), dtype),
                    None => composer.add(node, dtype),
                }
            }
            _ => composer.add(node, dtype),
        });
        composer.finish()
    }
}
