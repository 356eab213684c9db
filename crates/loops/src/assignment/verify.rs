//! The invariants that every stage keeps, checked in debug builds.

use einloom_core::DType;

use super::{Access, Assignment, LoopKind, Node, NodeId, Update};

impl Assignment {
    /// Checks the expression's order and dtypes, and that only the reduction's body varies with its loops.
    /// `array` gives the dtype and rank of an accessed array.
    pub(crate) fn verify(&self, array: impl Fn(&Access) -> (DType, usize)) -> Result<(), String> {
        let check = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(format!("{rule} in\n{self}")) };
        for (position, (node, dtype)) in self.nodes.iter().enumerate() {
            check(node.operands().iter().all(|operand| operand.0 < position), "a node reads a later one")?;
            check(node.indices().all(|index| (index.loops() - self.all_loops()).is_empty()), "a loop is unknown")?;
            check(self.expected_dtype(node, *dtype, &array) == Some(*dtype), &format!("{node} is ill-typed"))?;
        }
        let (dependencies, reduced) = (self.dependencies(), self.loops_of(LoopKind::Reduction));
        let varies = |node: NodeId| dependencies[node.0].meets(reduced);
        for accumulator in &self.accumulators {
            let dtype = self.dtype(accumulator.initial);
            check(!varies(accumulator.initial), "an initial value varies with the reduction")?;
            check(self.dtype(accumulator.update.node()) == dtype, "an accumulator changes its dtype")?;
            let unordered =
                matches!(accumulator.update, Update::Fold(function, _) if function.neutral(dtype).is_none());
            check(!unordered, "a fold has no neutral element")?;
        }
        for write in &self.writes {
            check(
                array(&write.target) == (self.dtype(write.value), write.target.indices.len()),
                "a store is ill-typed",
            )?;
            check(self.is_inner(write) || !varies(write.value), "a store after the reduction varies with it")?;
        }
        check(self.loops.iter().all(|each| each.extent > 0), "a loop is empty")
    }

    fn expected_dtype(&self, node: &Node, own: DType, array: impl Fn(&Access) -> (DType, usize)) -> Option<DType> {
        let same = |x: NodeId, y: NodeId| (self.dtype(x) == self.dtype(y)).then(|| self.dtype(x));
        match *node {
            Node::Constant(value) => Some(value.dtype()),
            Node::Load(ref access) => {
                Some(array(access)).filter(|&(_, rank)| rank == access.indices.len()).map(|(dtype, _)| dtype)
            }
            Node::Position(_) => matches!(own, DType::I32 | DType::I64).then_some(own),
            Node::Holds(_) => Some(DType::Bool),
            Node::Unary(function, x) => function.result(self.dtype(x)),
            Node::Binary(function, x, y) => function.result(same(x, y)?),
            Node::AddProducts(_, x, y, sum) => same(x, y).and(same(y, sum)).filter(|&dtype| dtype == DType::I32),
            Node::Compare(comparison, x, y) => comparison.result(same(x, y)?),
            Node::Select(condition, x, y) => same(x, y).filter(|_| self.dtype(condition) == DType::Bool),
            Node::Convert(_) => Some(own),
            Node::Bitcast(x) => (self.dtype(x).size() == own.size()).then_some(own),
            Node::Running(each) | Node::Reduced(each) => Some(self.dtype(self.accumulators.get(each)?.initial)),
        }
        .filter(|dtype| !dtype.is_complex() && !dtype.is_narrow())
    }
}
