//! Recognises sums of products in which each factor is reused: matrix products, convolutions and their gradients.

use einloom_graph::Binary;

use super::{Access, Accumulator, Assignment, LoopId, LoopKind, LoopSet, Node, NodeId, Role, SHORT_LOOP, Update};

/// The parts of an assignment that is a contraction.
#[derive(Clone, Copy, Debug)]
pub struct Contraction {
    /// The two values that are multiplied.
    pub factors: [NodeId; 2],
    /// The independent loops that only the one factor, or only the other, varies with.
    pub sides: [LoopSet; 2],
    /// The loops that are summed over.
    pub reduced: LoopSet,
    /// Whether each term is a whole block of narrow products, written out. The factors are then those of the first.
    pub is_in_blocks: bool,
}

impl Contraction {
    /// Those of `assignment`, if it is one and its factors are loaded.
    pub fn of(assignment: &Assignment) -> Option<Contraction> {
        // A factor that is costly to compute is better computed once, beside its own short loop.
        let cheap = |&id: &NodeId| matches!(assignment.node(id), Node::Load(_) | Node::Convert(_));
        Contraction::of_any_factors(assignment)
            .filter(|it| it.is_in_blocks || assignment.needed(it.factors).iter().all(cheap))
    }

    /// As [`of`](Self::of), whatever the factors cost.
    pub fn of_any_factors(assignment: &Assignment) -> Option<Contraction> {
        Contraction::of_any_sizes(assignment).filter(|it| {
            // So few rows are unrolled whatever the assignment is, but only a tile orders the steps of a block.
            let few = if it.is_in_blocks { 1 } else { SHORT_LOOP };
            it.sides.iter().all(|&side| assignment.points(side) > few)
        })
    }

    /// As [`of_any_factors`](Self::of_any_factors), however little each factor is reused.
    pub(crate) fn of_any_sizes(assignment: &Assignment) -> Option<Contraction> {
        let [Accumulator { update: Update::Fold(Binary::Add, term), .. }] = assignment.accumulators[..] else {
            return None;
        };
        let words =
            |id: NodeId| if let Node::AddProducts(_, x, y, _) = *assignment.node(id) { Some((x, y)) } else { None };
        let first_of_block = (0..term.0).map(NodeId).find_map(words);
        let (left, right) = match *assignment.node(term) {
            Node::Binary(Binary::Mul, left, right) => first_of_block.unwrap_or((left, right)),
            _ => words(term)?,
        };
        let is_in_blocks = first_of_block.is_some();
        let (factors, dependencies) = ([left, right], assignment.dependencies());
        let ([left, right], reduced) =
            (factors.map(|factor| dependencies[factor.0]), assignment.loops_of(LoopKind::Reduction));
        let sides = [left - right - reduced, right - left - reduced];
        let streams = assignment.writes.iter().any(|write| assignment.is_inner(write));
        (!streams).then_some(Contraction { factors, sides, reduced, is_in_blocks })
    }

    /// The loads that the factors make.
    pub fn loads<'a>(&self, assignment: &'a Assignment) -> Vec<&'a Access> {
        self.factors.iter().map(|&factor| source(assignment, factor)).collect()
    }

    /// The independent loops that belong to neither side.
    pub fn batch(&self, assignment: &Assignment) -> LoopSet {
        assignment.all_loops() - self.sides[0] - self.sides[1] - self.reduced
    }

    /// The loop of a side that the register tile spans, once that is chosen.
    pub fn tiled_loop(&self, assignment: &Assignment, side: usize) -> LoopId {
        let tiled = self.sides[side] & assignment.loops_where(|each| each.role != Role::Serial);
        tiled.iter().next().expect("a tile spans a loop of each side")
    }

    /// Which factor is loaded as vectors, once that is chosen.
    pub fn vector_side(&self, assignment: &Assignment) -> usize {
        usize::from(self.sides[1].meets(assignment.loops_where(|each| matches!(each.role, Role::Vector(_)))))
    }
}

/// The load that a factor is converted from.
fn source(assignment: &Assignment, mut factor: NodeId) -> &Access {
    loop {
        match assignment.node(factor) {
            Node::Load(access) => return access,
            node => factor = node.operands()[0],
        }
    }
}
