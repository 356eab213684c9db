//! Rough costs, in vector instructions. They rank choices; they do not predict times.

use std::borrow::Cow;

use einloom_core::DType;
use einloom_graph::{Binary, Unary};

use super::{Assignment, Index, LoopId, LoopKind, LoopSet, Node, Update, Variable};

/// A run-time bound is taken to leave one in so many iterations of a loop, as a cache is mostly far from full.
const LIKELY_SHARE: usize = 32;
/// But no fewer than these.
const LIKELY_ITERATIONS: usize = 256;

impl Node {
    /// The arithmetic in this node. Memory traffic is counted apart.
    pub fn arithmetic(&self) -> f64 {
        match self {
            Node::Constant(_) | Node::Load(_) | Node::Running(_) | Node::Reduced(_) | Node::Bitcast(_) => 0.0,
            // Peeling decides most of these at compile time.
            Node::Holds(_) => 0.25,
            Node::Unary(Unary::Neg | Unary::Abs | Unary::Not | Unary::Real | Unary::Imag, _) => 1.0,
            Node::Unary(Unary::Floor | Unary::Ceil | Unary::RoundEven | Unary::RoundAway | Unary::Sign, _) => 2.0,
            Node::Unary(Unary::Sqrt, _) | Node::Binary(Binary::Div, ..) => 8.0,
            Node::Unary(..) | Node::Binary(Binary::Pow | Binary::Rem | Binary::Atan2, ..) => 20.0,
            Node::Binary(Binary::NextAfter | Binary::Zeta | Binary::Polygamma, ..) => 20.0,
            Node::AddProducts(..) => 1.0,
            Node::Position(_) | Node::Binary(..) | Node::Compare(..) | Node::Select(..) | Node::Convert(_) => 1.0,
        }
    }
}

impl Assignment {
    /// The arithmetic at one point of the loops.
    pub fn arithmetic(&self) -> f64 {
        self.nodes.iter().map(|(node, _)| node.arithmetic()).sum()
    }

    /// If it runs only where a guard is in doubt, which is taken to be seldom: the loops that the doubt varies with.
    pub fn fallback(&self) -> Option<LoopSet> {
        self.guards.iter().find_map(|guard| match guard.terms() {
            &[(Variable::Loaded { node, limit: 1 }, 1)] => Some(self.node(node).indices().map(Index::loops).collect()),
            _ => None,
        })
    }

    /// This assignment with the loops that run-time bounds cut at their likely extents. It is good only for costs.
    pub fn likely(&self) -> Cow<'_, Assignment> {
        let mut likely = Cow::Borrowed(self);
        for guard in self.shortcuts.iter().map(|each| &each.guard).filter(|guard| guard.loaded().next().is_some()) {
            let span = |id: LoopId| self.extent(id).saturating_mul(guard.coefficient(id).unsigned_abs() as usize);
            let Some(longest) = guard.loops().iter().max_by_key(|&id| span(id)) else { continue };
            let others = (guard.loops() - longest.into()).iter().map(span);
            let left = others.fold(LIKELY_ITERATIONS.max(span(longest) / LIKELY_SHARE), usize::max);
            let extent = &mut likely.to_mut().loops[longest.0].extent;
            *extent = left.div_ceil(guard.coefficient(longest).unsigned_abs() as usize).min(*extent);
        }
        likely
    }

    /// The floating-point operations in the whole.
    pub fn flops(&self) -> f64 {
        if self.fallback().is_some() {
            return 0.0;
        }
        let computes =
            |(node, dtype): &(Node, DType)| dtype.is_float() && matches!(node, Node::Unary(..) | Node::Binary(..));
        let nodes = self.nodes.iter().zip(self.dependencies()).filter(|(node, _)| computes(node));
        let folds = self
            .accumulators
            .iter()
            .filter(|each| matches!(each.update, Update::Fold(_, term) if self.dtype(term).is_float()));
        nodes.map(|(_, on)| self.guarded_points(on)).sum::<f64>()
            + folds.count() as f64 * self.guarded_points(self.all_loops())
    }

    /// About how many points of `loops` the guards leave. That is exact for the ragged end of a loop that was split.
    fn guarded_points(&self, loops: LoopSet) -> f64 {
        let guards = self.guards.iter().filter(|guard| guard.loaded().next().is_none() && guard.loops().meets(loops));
        let shares = guards.map(|guard| {
            let (least, greatest) = guard.range(&self.loops).into_inner();
            ((greatest as f64 + 1.0) / (greatest as f64 + 1.0 - least as f64)).clamp(0.0, 1.0)
        });
        self.points(loops) as f64 * shares.product::<f64>()
    }

    /// About how many cycles the whole takes on one core.
    pub fn cycles(&self) -> f64 {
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
