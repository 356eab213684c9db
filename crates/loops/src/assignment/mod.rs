//! The one form that all array work takes: `target[projection] = expression(operands[projections])` over a product of
//! loops. Elementwise ops, views, reductions, contractions, windows, gathers and scatters differ only in their
//! projections.

mod compose;
mod contraction;
mod cost;
mod index;
mod mask;
mod print;
pub(crate) mod projection;
mod rewrite;
mod verify;

pub use compose::Composer;
pub use contraction::Contraction;
use einloom_core::settings::Precision;
use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Comparison, Unary};
pub use index::{Index, LoopId, LoopSet, Variable, linear};
pub(crate) use mask::{Bound, Mask};
pub use projection::digits;
use smallvec::SmallVec;

use crate::{ArrayId, Products};

/// Loops whose extents multiply to at most this are unrolled, where their iterations share work.
pub const SHORT_LOOP: usize = 4;
/// The most registers that a table may fill, if lanes are to pick their cells from those rather than from memory.
pub const TABLE_REGISTERS: usize = 2;

/// A step of an assignment's expression, by its position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// What a loop's iterations may be asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LoopKind {
    /// They touch different cells of the targets, so they may run in any order, or at once.
    Independent,
    /// They may touch the same cells, so they run in order, as do such loops among themselves.
    Ordered,
    /// They feed the accumulators.
    Reduction,
}

/// How a loop runs. Lowering leaves every loop serial, and scheduling gives out the other roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// One iteration after another.
    Serial,
    /// One iteration for each task of a kernel.
    Grid,
    /// One iteration for each turn of a counted loop of the kernel's tree: the one that has so many loops around it.
    Turn(usize),
    /// This many iterations at a time, as straight-line code.
    Unrolled(usize),
    /// This many iterations at a time, in the lanes of one or more registers.
    Vector(usize),
}

impl Role {
    /// How many iterations run at a time.
    pub fn step(self) -> usize {
        match self {
            Role::Serial | Role::Grid | Role::Turn(_) => 1,
            Role::Unrolled(step) | Role::Vector(step) => step,
        }
    }
}

/// A counter over `0..extent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// The number of iterations. A guard against a loaded value cuts it short at run time.
    pub extent: usize,
    /// What its iterations may do.
    pub kind: LoopKind,
    /// How it runs.
    pub role: Role,
}

/// An array, with the projection from loops to its cells.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The array.
    pub array: ArrayId,
    /// An index for each axis; in a kernel, a single position.
    pub indices: Vec<Index>,
    /// The guards under which the cell may be touched. Until scheduling writes them out, the shape implies them.
    pub guards: Vec<Index>,
}

impl Access {
    /// An access with no guards.
    pub fn new(array: ArrayId, indices: Vec<Index>) -> Access {
        Access { array, indices, guards: Vec::new() }
    }

    /// The loops that appear directly in the indices.
    pub fn loops(&self) -> LoopSet {
        self.indices.iter().map(Index::loops).collect()
    }
}

/// A step of an expression. It reads only earlier nodes, and cannot fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A constant.
    Constant(Scalar),
    /// A cell of an array. Outside the array it is some unspecified value, which a `Select` must discard.
    Load(Access),
    /// The value of an index, as an integer.
    Position(Index),
    /// Whether an index is at least zero.
    Holds(Index),
    /// A function of one value.
    Unary(Unary, NodeId),
    /// A function of two values.
    Binary(Binary, NodeId, NodeId),
    /// `(kind, x, y, sum)`: the sum, plus the products of the fields of two `i32`. Only CPUs take it.
    AddProducts(Products, NodeId, NodeId, NodeId),
    /// A relation between two values.
    Compare(Comparison, NodeId, NodeId),
    /// `(condition, on_true, on_false)`.
    Select(NodeId, NodeId, NodeId),
    /// A value converted to this node's dtype.
    Convert(NodeId),
    /// A value's bits, as this node's dtype of the same width.
    Bitcast(NodeId),
    /// An accumulator's value before this iteration of the reduction loops.
    Running(usize),
    /// An accumulator's value after all iterations. What is computed from it is the reduction's epilogue.
    Reduced(usize),
}

impl Node {
    /// The indices and guards in this node.
    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        let (indices, guards): (&[Index], &[Index]) = match self {
            Node::Load(access) => (&access.indices, &access.guards),
            Node::Position(index) | Node::Holds(index) => (std::slice::from_ref(index), &[]),
            _ => (&[], &[]),
        };
        indices.iter().chain(guards)
    }

    /// The nodes that this one reads.
    pub fn operands(&self) -> SmallVec<[NodeId; 3]> {
        match *self {
            Node::Unary(_, x) | Node::Convert(x) | Node::Bitcast(x) => SmallVec::from_slice(&[x]),
            Node::Binary(_, x, y) | Node::Compare(_, x, y) => SmallVec::from_slice(&[x, y]),
            Node::AddProducts(_, x, y, sum) => SmallVec::from_slice(&[x, y, sum]),
            Node::Select(condition, x, y) => SmallVec::from_slice(&[condition, x, y]),
            _ => self.indices().flat_map(Index::loaded).collect(),
        }
    }
}

/// How an iteration of the reduction loops changes an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    /// Folds in a term, in the accumulator's [`Order`], by a function that has a neutral element.
    Fold(Binary, NodeId),
    /// Replaces it, in order, by a value that may read [`Node::Running`].
    Step(NodeId),
}

impl Update {
    /// The term, or the next value.
    pub fn node(self) -> NodeId {
        match self {
            Update::Fold(_, node) | Update::Step(node) => node,
        }
    }
}

/// The order in which a fold takes its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Whichever is quickest.
    Any,
    /// That of the loops.
    Serial,
    /// The terms of its one loop go in turn to [`Order::HANDS`] partial results, which then meet in a tree.
    Dealt,
}

impl Order {
    /// Enough to fill the pipelines of 256-bit vectors.
    pub const HANDS: usize = 32;
}

/// A value carried across the reduction loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Accumulator {
    /// Its value before the first iteration.
    pub initial: NodeId,
    /// What each iteration does to it.
    pub update: Update,
    /// The order of its terms, if it is a fold.
    pub order: Order,
    /// What was asked of it, if it is a sum of products. Only [`Precision::Fast`] lets the factors be rounded.
    pub precision: Precision,
}

/// A store. It happens inside the reduction loops if its projection uses them, and otherwise after them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    /// Where it goes.
    pub target: Access,
    /// What is stored.
    pub value: NodeId,
}

/// Leave to skip work that changes nothing that is read. A back end takes it where that is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shortcut {
    /// The points at which this fails may be skipped.
    pub guard: Index,
    /// The kind of loop that may be cut short for it.
    pub cuts: LoopKind,
    /// Whether the folds must leave those points out, since nothing has written what they load. Unlike a guard, it
    /// keeps no access inside its array.
    pub obligatory: bool,
}

/// Stores the values of an expression at every point of some loops.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Assignment {
    /// The loops, outermost first.
    pub loops: Vec<Loop>,
    /// The points at which one of these fails are skipped. One that mentions a reduction loop skips only terms: a
    /// result that has none left is still stored.
    pub guards: Vec<Index>,
    /// The points that need not run.
    pub shortcuts: Vec<Shortcut>,
    /// The expression's steps, each with its dtype.
    pub nodes: Vec<(Node, DType)>,
    /// The values carried across the reduction loops.
    pub accumulators: Vec<Accumulator>,
    /// The stores. At each point, all loads come before any of them.
    pub writes: Vec<Write>,
}

impl Assignment {
    /// A step of the expression.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0].0
    }

    /// The dtype of a step.
    pub fn dtype(&self, id: NodeId) -> DType {
        self.nodes[id.0].1
    }

    /// The extent of a loop.
    pub fn extent(&self, id: LoopId) -> usize {
        self.loops[id.0].extent
    }

    /// The loops that pass a test.
    pub fn loops_where(&self, test: impl Fn(&Loop) -> bool) -> LoopSet {
        (0..self.loops.len()).filter(|&position| test(&self.loops[position])).map(LoopId).collect()
    }

    /// The loops of one kind.
    pub fn loops_of(&self, kind: LoopKind) -> LoopSet {
        self.loops_where(|each| each.kind == kind)
    }

    /// The independent loops that a GPU shares out among threads: not the grid's, nor those that count turns.
    pub fn spread_loops(&self) -> LoopSet {
        self.loops_where(|each| each.kind == LoopKind::Independent && each.role != Role::Grid) - self.turn_loops()
    }

    /// The loops that count the turns of those around the nest.
    pub fn turn_loops(&self) -> LoopSet {
        self.loops_where(|each| matches!(each.role, Role::Turn(_)))
    }

    /// All the loops.
    pub fn all_loops(&self) -> LoopSet {
        self.loops_where(|_| true)
    }

    /// The number of points in the product of some loops.
    pub fn points(&self, loops: LoopSet) -> usize {
        loops.iter().fold(1, |product, id| product.saturating_mul(self.extent(id)))
    }

    /// Every load.
    pub fn loads(&self) -> impl Iterator<Item = (NodeId, &Access)> {
        self.nodes.iter().enumerate().filter_map(|(position, (node, _))| match node {
            Node::Load(access) => Some((NodeId(position), access)),
            _ => None,
        })
    }

    /// Where every store goes.
    pub fn targets(&self) -> impl Iterator<Item = &Access> {
        self.writes.iter().map(|write| &write.target)
    }

    /// The loads, then the stores.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.loads().map(|(_, access)| access).chain(self.targets())
    }

    /// The same, each with the dtype of its array.
    pub fn typed_accesses(&self) -> impl Iterator<Item = (&Access, DType)> {
        let loads = self.loads().map(|(node, access)| (access, self.dtype(node)));
        loads.chain(self.writes.iter().map(|write| (&write.target, self.dtype(write.value))))
    }

    /// Whether a store happens inside the reduction loops.
    pub fn is_inner(&self, write: &Write) -> bool {
        write.target.loops().meets(self.loops_of(LoopKind::Reduction))
    }

    /// Whether it only moves elements, and so costs nothing to repeat.
    pub(crate) fn is_view(&self) -> bool {
        matches!(self.nodes[..], [(Node::Load(_), _)])
    }

    /// Whether the reduction loops may run in any order.
    pub fn reassociates(&self) -> bool {
        self.accumulators
            .iter()
            .all(|accumulator| matches!(accumulator.update, Update::Fold(..)) && accumulator.order == Order::Any)
    }

    /// Whether its terms are [dealt](Order::Dealt), so that its reduction loop can be split only into whole rounds.
    pub fn deals(&self) -> bool {
        self.accumulators.iter().any(|accumulator| accumulator.order == Order::Dealt)
    }

    /// For each node, the loops that its value varies with.
    pub fn dependencies(&self) -> Vec<LoopSet> {
        let mut sets: Vec<LoopSet> = Vec::with_capacity(self.nodes.len());
        for (node, _) in &self.nodes {
            sets.push(match node {
                Node::Running(_) => self.all_loops(),
                Node::Reduced(_) => self.all_loops() - self.loops_of(LoopKind::Reduction),
                _ => node.indices().map(Index::loops).chain(node.operands().iter().map(|id| sets[id.0])).collect(),
            });
        }
        sets
    }

    /// The nodes that the guards and the shortcuts read: the run-time values that decide which points run.
    pub fn bounds(&self) -> impl Iterator<Item = NodeId> {
        self.guards.iter().chain(self.shortcuts.iter().map(|shortcut| &shortcut.guard)).flat_map(Index::loaded)
    }

    /// The nodes that the stores and the accumulators read, and the bounds.
    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        let carried = self.accumulators.iter().flat_map(|accumulator| [accumulator.initial, accumulator.update.node()]);
        self.writes.iter().flat_map(Write::operands).chain(carried).chain(self.bounds())
    }

    /// The nodes that `roots` are computed from, themselves included, in order. It stops at the accumulators.
    pub fn needed(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let mut marked = vec![false; self.nodes.len()];
        roots.into_iter().for_each(|root| marked[root.0] = true);
        for position in (0..self.nodes.len()).rev() {
            if marked[position] {
                self.nodes[position].0.operands().iter().for_each(|operand| marked[operand.0] = true);
            }
        }
        (0..self.nodes.len()).filter(|&position| marked[position]).map(NodeId).collect()
    }

    /// The bytes that a lane needs to hold any of the values: narrow types are widened to four.
    pub fn lane_bytes(&self) -> usize {
        let fits = |index: &Index| {
            let (least, greatest) = index.range(&self.loops).into_inner();
            least.unsigned_abs().max(greatest.unsigned_abs()) < 1 << 30
        };
        let tests =
            self.nodes.iter().filter_map(|(node, _)| if let Node::Holds(index) = node { Some(index) } else { None });
        let tests = tests.chain(self.shortcuts.iter().map(|shortcut| &shortcut.guard));
        let narrow = self.nodes.iter().all(|(_, dtype)| dtype.size() <= 4) && tests.chain(&self.guards).all(fits);
        if narrow { 4 } else { 8 }
    }
}

impl Write {
    /// The nodes that the store reads: its value, and any loaded indices.
    pub fn operands(&self) -> impl Iterator<Item = NodeId> {
        self.target.indices.iter().chain(&self.target.guards).flat_map(Index::loaded).chain([self.value])
    }
}
