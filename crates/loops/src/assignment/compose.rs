//! Builds an assignment, sharing equal nodes and deciding what the loops' ranges already decide.

use einloom_core::settings::Precision;
use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Comparison, Op, Program, Unary};
use rustc_hash::FxHashMap;

use super::{
    Access, Accumulator, Assignment, Index, Loop, LoopId, LoopKind, Node, NodeId, Order, Role, Shortcut, Update,
    Variable, Write,
};

/// An assignment under construction.
#[derive(Default)]
pub struct Composer {
    pub(super) assignment: Assignment,
    known: FxHashMap<(Node, DType), NodeId>,
}

impl Composer {
    /// Starts with these loops, and nothing in them.
    pub fn over(loops: Vec<Loop>) -> Composer {
        Composer { assignment: Assignment { loops, ..Assignment::default() }, known: FxHashMap::default() }
    }

    /// Adds an innermost loop and gives its counter. A loop of one iteration is just the index zero.
    pub fn counter(&mut self, extent: usize, kind: LoopKind) -> Index {
        if extent == 1 {
            return Index::default();
        }
        self.assignment.loops.push(Loop { extent, kind, role: Role::Serial });
        LoopId(self.assignment.loops.len() - 1).into()
    }

    /// Adds a loop for each extent.
    pub fn counters(&mut self, extents: &[usize], kind: LoopKind) -> Vec<Index> {
        extents.iter().map(|&extent| self.counter(extent, kind)).collect()
    }

    /// The loops so far.
    pub fn loops(&self) -> &[Loop] {
        &self.assignment.loops
    }

    /// The dtype of a node.
    pub fn dtype(&self, node: NodeId) -> DType {
        self.assignment.dtype(node)
    }

    /// Skips the points at which `guard` fails.
    pub fn guard(&mut self, guard: Index) {
        let implied = self.assignment.guards.iter().any(|other| guard.follows_from(other));
        if !implied && *guard.range(self.loops()).start() < 0 {
            self.assignment.guards.push(guard);
        }
    }

    /// Adds a shortcut, unless its guard cannot fail.
    pub fn shortcut(&mut self, shortcut: Shortcut) {
        if *shortcut.guard.range(self.loops()).start() < 0 {
            self.assignment.shortcuts.push(shortcut);
        }
    }

    /// Adds an accumulator and gives its final value.
    pub fn accumulate(&mut self, initial: NodeId, update: Update) -> NodeId {
        self.accumulate_in(Order::Any, initial, update)
    }

    /// The same, for a fold that takes its terms in this order.
    pub fn accumulate_in(&mut self, order: Order, initial: NodeId, update: Update) -> NodeId {
        self.add_accumulator(Accumulator { initial, update, order, precision: Precision::Default })
    }

    /// The same, for any accumulator.
    pub fn add_accumulator(&mut self, accumulator: Accumulator) -> NodeId {
        self.assignment.accumulators.push(accumulator);
        self.add(Node::Reduced(self.assignment.accumulators.len() - 1), self.dtype(accumulator.initial))
    }

    /// Adds a store.
    pub fn write(&mut self, target: Access, value: NodeId) {
        self.assignment.writes.push(Write { target, value });
    }

    /// The assignment, without the nodes that nothing reads.
    pub fn finish(self) -> Assignment {
        self.assignment.pruned()
    }

    /// Adds a node, or finds an equal or a simpler one.
    pub fn add(&mut self, node: Node, dtype: DType) -> NodeId {
        self.simplify(&node, dtype).unwrap_or_else(|| self.share(node, dtype))
    }

    fn share(&mut self, node: Node, dtype: DType) -> NodeId {
        let nodes = &mut self.assignment.nodes;
        *self.known.entry((node, dtype)).or_insert_with_key(|key| {
            nodes.push(key.clone());
            NodeId(nodes.len() - 1)
        })
    }

    /// A constant.
    pub fn constant(&mut self, value: Scalar) -> NodeId {
        self.add(Node::Constant(value), value.dtype())
    }

    /// A function of one value.
    pub fn unary(&mut self, function: Unary, x: NodeId) -> NodeId {
        self.add(Node::Unary(function, x), self.dtype(x))
    }

    /// A function of two values.
    pub fn binary(&mut self, function: Binary, x: NodeId, y: NodeId) -> NodeId {
        self.add(Node::Binary(function, x, y), self.dtype(x))
    }

    /// A function of `x` and a number.
    pub fn with(&mut self, function: Binary, x: NodeId, number: f64) -> NodeId {
        let number = self.constant(Scalar::from_f64(self.dtype(x), number));
        self.binary(function, x, number)
    }

    /// Combines one or more terms, in order.
    pub fn fold(&mut self, function: Binary, terms: Vec<NodeId>) -> NodeId {
        terms.into_iter().reduce(|all, term| self.binary(function, all, term)).expect("there is a term")
    }

    /// Whether `x` does not stand in this relation to a number, as a NaN does not.
    pub fn fails(&mut self, comparison: Comparison, x: NodeId, number: f64) -> NodeId {
        let number = self.constant(Scalar::from_f64(self.dtype(x), number));
        let holds = self.compare(comparison, x, number);
        self.unary(Unary::Not, holds)
    }

    /// A relation between two values.
    pub fn compare(&mut self, comparison: Comparison, x: NodeId, y: NodeId) -> NodeId {
        self.add(Node::Compare(comparison, x, y), DType::Bool)
    }

    /// `x` where `condition` holds, and otherwise `y`.
    pub fn select(&mut self, condition: NodeId, x: NodeId, y: NodeId) -> NodeId {
        self.add(Node::Select(condition, x, y), self.dtype(x))
    }

    /// `x` in another dtype.
    pub fn convert(&mut self, x: NodeId, dtype: DType) -> NodeId {
        self.add(Node::Convert(x), dtype)
    }

    /// The value of `index`, in the narrowest lanes that hold it.
    pub fn position(&mut self, index: Index) -> NodeId {
        let dtype = if self.fits(&index, DType::I32) { DType::I32 } else { DType::I64 };
        self.add(Node::Position(index), dtype)
    }

    /// Whether all of `guards` hold.
    pub fn holds(&mut self, guards: impl IntoIterator<Item = Index>) -> NodeId {
        let always = self.constant(Scalar::new(true));
        guards.into_iter().fold(always, |all, guard| {
            let holds = self.add(Node::Holds(guard), DType::Bool);
            self.binary(Binary::And, all, holds)
        })
    }

    /// Whether `indices` lie inside a box of `extents`.
    pub fn inside(&mut self, indices: &[Index], extents: &[usize]) -> NodeId {
        self.holds(indices.iter().zip(extents).flat_map(|(index, &extent)| index.within(extent)))
    }

    /// The integer `node` as an index, clamped to `0..=limit`.
    pub fn clamped(&self, node: NodeId, limit: i64) -> Index {
        let inside = |index: &Index| index.escapes(limit as usize + 1, self.loops()).next().is_none();
        match self.as_index(node) {
            _ if limit == 0 => Index::default(),
            Some(index) if index.as_constant().is_some() => index.offset.clamp(0, limit).into(),
            Some(index) if inside(&index) => index,
            _ => Variable::Loaded { node, limit }.into(),
        }
    }

    /// Applies an elementwise primitive whose result has `dtype`.
    pub fn elementwise(&mut self, op: &Op, operands: &[NodeId], dtype: DType) -> NodeId {
        let node = match (op, operands) {
            (Op::Constant(value), []) => Node::Constant(value.get(&[])),
            (Op::Unary(function), &[x]) => Node::Unary(*function, x),
            (Op::Binary(function), &[x, y]) => Node::Binary(*function, x, y),
            (Op::Compare(comparison), &[x, y]) => Node::Compare(*comparison, x, y),
            (Op::Select, &[condition, x, y]) => Node::Select(condition, x, y),
            (Op::Convert(_) | Op::StopGradient, &[x]) => Node::Convert(x),
            (Op::Bitcast(_), &[x]) => Node::Bitcast(x),
            _ => unreachable!("{} is not elementwise", op.name()),
        };
        self.add(node, dtype)
    }

    /// Applies a region of elementwise ops on scalars.
    pub fn call(&mut self, region: &Program, arguments: &[NodeId]) -> Vec<NodeId> {
        let mut nodes: FxHashMap<_, _> = region.inputs().iter().copied().zip(arguments.iter().copied()).collect();
        for instruction in region.instructions() {
            let operands: Vec<NodeId> = instruction.operands.iter().map(|operand| nodes[operand]).collect();
            let result = instruction.results[0];
            nodes.insert(result, self.elementwise(&instruction.op, &operands, region.ty(result).dtype));
        }
        region.outputs().iter().map(|output| nodes[output]).collect()
    }

    /// Only conditions, index arithmetic and literals' dtypes are decided here: arithmetic on data always reaches generated code.
    fn simplify(&mut self, node: &Node, dtype: DType) -> Option<NodeId> {
        match *node {
            Node::Holds(ref index) => {
                let (least, greatest) = index.range(self.loops()).into_inner();
                (least >= 0 || greatest < 0).then(|| self.constant(Scalar::new(least >= 0)))
            }
            Node::Position(ref index) => {
                index.as_constant().map(|value| self.constant(Scalar::from_integer(dtype, value.into())))
            }
            Node::Select(condition, x, y) => self.as_truth(condition).map(|truth| if truth { x } else { y }),
            Node::Binary(function @ (Binary::And | Binary::Or), x, y) => {
                let (truth, decided, other) = match (self.as_truth(x), self.as_truth(y)) {
                    (Some(truth), _) => (truth, x, y),
                    (_, truth) => (truth?, y, x),
                };
                Some(if truth == (function == Binary::And) { other } else { decided })
            }
            Node::Binary(function @ (Binary::Add | Binary::Sub), x, y) => {
                let (x, y) = self.as_indices(x, y)?;
                self.as_position(if function == Binary::Add { x + y } else { x - y }, dtype)
            }
            Node::Binary(Binary::Mul, x, y) => {
                let (x, y) = self.as_indices(x, y)?;
                let (index, factor) =
                    if let Some(factor) = y.as_constant() { (x, factor) } else { (y, x.as_constant()?) };
                // The product of two that fit in 32 bits cannot wrap as an index.
                self.fits(&index, DType::I32).then(|| self.as_position(index * factor, dtype))?
            }
            Node::Binary(Binary::ShiftRightLogical, x, y) => {
                let (x, y) = self.as_indices(x, y)?;
                let (least, greatest) = x.range(self.loops()).into_inner();
                let is_spent = least >= 0 && greatest.checked_shr(y.as_constant()?.try_into().ok()?) == Some(0);
                is_spent.then(|| self.constant(Scalar::zero(dtype)))
            }
            Node::Binary(function @ (Binary::Min | Binary::Max), x, y) => {
                let (first, second) = self.as_indices(x, y)?;
                let (least, greatest) = (first - second).range(self.loops()).into_inner();
                (least >= 0 || greatest <= 0).then_some(if (least >= 0) == (function == Binary::Max) { x } else { y })
            }
            Node::Compare(comparison, x, y) => {
                let (x, y) = self.as_indices(x, y)?;
                let guard = match comparison {
                    Comparison::Ge => x - y,
                    Comparison::Gt => x - y - 1,
                    Comparison::Le => y - x,
                    Comparison::Lt => y - x - 1,
                    Comparison::Eq | Comparison::Ne => return None,
                };
                Some(self.add(Node::Holds(guard), dtype))
            }
            Node::Convert(x) | Node::Bitcast(x) if self.dtype(x) == dtype => Some(x),
            Node::Convert(x) => match *self.assignment.node(x) {
                // A wide literal would otherwise halve the lanes of all that is around it.
                Node::Constant(value) if value.dtype().size() > dtype.size().max(4) => {
                    Some(self.constant(value.convert(dtype)))
                }
                _ => self.as_position(self.as_index(x).filter(|index| index.as_constant().is_none())?, dtype),
            },
            _ => None,
        }
    }

    fn as_truth(&self, node: NodeId) -> Option<bool> {
        match self.assignment.node(node) {
            Node::Constant(value) if value.dtype() == DType::Bool => Some(value.to()),
            _ => None,
        }
    }

    /// The index that `node` equals, if it is one and has not wrapped.
    fn as_index(&self, node: NodeId) -> Option<Index> {
        match self.assignment.node(node) {
            Node::Position(index) => self.fits(index, self.dtype(node)).then(|| index.clone()),
            &Node::Convert(x)
                if self.dtype(node).is_integer() && matches!(self.assignment.node(x), Node::Position(_)) =>
            {
                self.as_index(x).filter(|index| self.fits(index, self.dtype(node)))
            }
            Node::Constant(value) if value.dtype().is_integer() => {
                i32::try_from(value.to_integer()).ok().map(|value| i64::from(value).into())
            }
            _ => None,
        }
    }

    fn as_indices(&self, x: NodeId, y: NodeId) -> Option<(Index, Index)> {
        let (x, y) = (self.as_index(x)?, self.as_index(y)?);
        (x.as_constant().is_none() || y.as_constant().is_none()).then_some((x, y))
    }

    fn as_position(&mut self, index: Index, dtype: DType) -> Option<NodeId> {
        match dtype {
            DType::I32 | DType::I64 => self.fits(&index, dtype).then(|| self.add(Node::Position(index), dtype)),
            // JAX counts in these for its random bits.
            DType::U32 | DType::U64 if index.as_constant().is_none() && self.fits(&index, dtype) => {
                let position = self.position(index);
                Some(self.share(Node::Convert(position), dtype))
            }
            _ => None,
        }
    }

    fn fits(&self, index: &Index, dtype: DType) -> bool {
        let (least, greatest) = index.range(self.loops()).into_inner();
        Scalar::lowest(dtype).to_integer() <= least.into()
            && i128::from(greatest) <= Scalar::highest(dtype).to_integer()
    }
}
