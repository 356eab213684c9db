//! Rough costs, in vector instructions. They rank choices; they do not predict times.

use einloom_core::DType;
use einloom_graph::{Binary, Unary};

use super::{Assignment, LoopKind, Node, Update};

impl Node {
    /// The arithmetic in this node. Memory traffic is counted apart.
    pub(crate) fn arithmetic(&self) -> f64 {
        match self {
            Node::Constant(_) | Node::Load(_) | Node::Running(_) | Node::Reduced(_) | Node::Bitcast(_) => 0.0,
            // Peeling decides most of these at compile time.
            Node::Holds(_) => 0.25,
            Node::Unary(Unary::Neg | Unary::Abs | Unary::Not | Unary::Real | Unary::Imag, _) => 1.0,
            Node::Unary(Unary::Floor | Unary::Ceil | Unary::RoundEven | Unary::RoundAway | Unary::Sign, _) => 2.0,
            Node::Unary(Unary::Sqrt, _) | Node::Binary(Binary::Div, ..) => 8.0,
            Node::Unary(..) | Node::Binary(Binary::Pow | Binary::Rem | Binary::Atan2, ..) => 20.0,
            Node::Binary(Binary::NextAfter | Binary::Zeta | Binary::Polygamma, ..) => 20.0,
            Node::Position(_) | Node::Binary(..) | Node::Compare(..) | Node::Select(..) | Node::Convert(_) => 1.0,
        }
    }
}

impl Assignment {
    /// The arithmetic at one point of the loops.
    pub fn arithmetic(&self) -> f64 {
        self.nodes.iter().map(|(node, _)| node.arithmetic()).sum()
    }

    /// The floating-point operations in the whole.
    pub(crate) fn flops(&self) -> f64 {
        let computes =
            |(node, dtype): &(Node, DType)| dtype.is_float() && matches!(node, Node::Unary(..) | Node::Binary(..));
        let nodes = self.nodes.iter().zip(self.dependencies()).filter(|(node, _)| computes(node));
        let folds = self
            .accumulators
            .iter()
            .filter(|each| matches!(each.update, Update::Fold(_, term) if self.dtype(term).is_float()));
        nodes.map(|(_, on)| self.points(on) as f64).sum::<f64>()
            + folds.count() as f64 * self.points(self.all_loops()) as f64
    }

    /// About how many cycles the whole takes on one core.
    pub(crate) fn cycles(&self) -> f64 {
        /// Instructions that a core retires in a cycle, times the bytes that each works on.
        const BYTES_PER_CYCLE: f64 = 64.0;
        /// What a load or store costs if it streams through memory.
        const STREAM: f64 = 4.0;

        let (dependencies, all) = (self.dependencies(), self.all_loops());
        let reduced = self.loops_of(LoopKind::Reduction);
        let runs = |loops| self.points(if reduced.meets(loops) { all } else { all - reduced }) as f64;
        let arithmetic: f64 =
            self.nodes.iter().zip(&dependencies).map(|((node, _), &on)| node.arithmetic() * runs(on)).sum();
        let traffic: f64 = self.accesses().map(|access| STREAM * self.points(access.loops()) as f64).sum();
        (arithmetic + traffic) * self.lane_bytes() as f64 / BYTES_PER_CYCLE
    }
}
