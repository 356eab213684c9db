//! The online softmax: a sum of `exp(x - c) * y / l` that need not wait for `c` and `l`.
//!
//! With `m` the greatest `x`, it is the sum of `exp(x - m) * y`, times `exp(m - c) / l`. The first is kept for the greatest `x`
//! so far, and scaled down whenever that grows. This is a short cut: a row is in doubt, and is summed again as it was
//! written, if a result is not finite or if that factor is large enough to bring back what has underflowed.

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::{Binary, Comparison, Unary};
use einloom_loops::{
    Access, ArrayId, Arrays, Assignment, Composer, Index, LoopId, LoopKind, LoopSet, Node, NodeId, Origin, Update,
};
use rustc_hash::FxHashSet;

use super::Job;

/// A softmax's factor is at most one.
const MAX_FACTOR: f64 = 2.0;

/// Such a sum, taken apart.
pub(super) struct Online<'a> {
    sum: &'a Assignment,
    keys: LoopId,
    /// For each node, whether it waits for the sweep to end.
    is_late: Vec<bool>,
    dependencies: Vec<LoopSet>,
    /// The node of `x - c`.
    exponent: Option<NodeId>,
    /// The products and quotients with a late value that is the same for all keys, innermost first.
    scalings: Vec<Scaling>,
}

struct Scaling {
    node: NodeId,
    function: Binary,
    scaled: NodeId,
    by: NodeId,
}

impl<'a> Online<'a> {
    /// The parts of a fold over `keys`, if it is such a sum. Only `c` and `l` may load the `late` arrays.
    pub fn of(sum: &'a Assignment, keys: LoopId, late: &FxHashSet<ArrayId>) -> Option<Online<'a>> {
        let Update::Fold(Binary::Add, term) = sum.accumulators[0].update else { return None };
        let mut is_late: Vec<bool> = Vec::new();
        for (node, _) in &sum.nodes {
            let loads = matches!(node, Node::Load(load) if late.contains(&load.array));
            is_late.push(loads || node.operands().iter().any(|operand| is_late[operand.0]));
        }
        let is_plain = sum.guards.is_empty() && sum.bounds().all(|bound| !is_late[bound.0]);
        let mut online =
            Online { sum, keys, is_late, dependencies: sum.dependencies(), exponent: None, scalings: Vec::new() };
        let is_wide = matches!(sum.dtype(term), DType::F32 | DType::F64);
        let suits = is_plain && is_wide && online.is_zero(sum.accumulators[0].initial) && online.takes_apart(term);
        (suits && online.exponent.is_some()).then_some(online)
    }

    /// Whether all that is late in a node is a factor of it.
    fn takes_apart(&mut self, node: NodeId) -> bool {
        let is_outside = |id: NodeId| self.is_late[id.0] && !self.dependencies[id.0].contains(self.keys);
        let (function, scaled, by) = match *self.sum.node(node) {
            _ if !self.is_late[node.0] => return true,
            Node::Binary(function @ (Binary::Mul | Binary::Div), x, y) if is_outside(y) => (function, x, y),
            Node::Binary(Binary::Mul, x, y) if is_outside(x) => (Binary::Mul, y, x),
            Node::Binary(Binary::Mul, x, y) => return self.takes_apart(x) && self.takes_apart(y),
            Node::Binary(Binary::Div, x, y) => return !self.is_late[y.0] && self.takes_apart(x),
            Node::Select(kept, x, y) => return !self.is_late[kept.0] && self.is_zero(y) && self.takes_apart(x),
            Node::Unary(Unary::Exp, exponent) => {
                let Node::Binary(Binary::Sub, x, c) = *self.sum.node(exponent) else { return false };
                let is_score = !self.is_late[x.0] && self.dependencies[x.0].iter().all(|id| id <= self.keys);
                return is_score && is_outside(c) && self.exponent.replace(exponent).is_none();
            }
            _ => return false,
        };
        let is_apart = self.takes_apart(scaled);
        self.scalings.push(Scaling { node, function, scaled, by });
        is_apart
    }

    fn is_zero(&self, node: NodeId) -> bool {
        matches!(self.sum.node(node), Node::Constant(zero) if zero.bits() == 0)
    }

    /// The nodes of `x` and `c`.
    pub fn operands(&self) -> [NodeId; 2] {
        let exponent = self.exponent.expect("the sum has been taken apart");
        self.sum.node(exponent).operands()[..].try_into().expect("it is a difference")
    }

    /// The sum with `m`, which is loaded from `shift`, in the place of `c`, and without `l`. Its nodes are out of order.
    pub fn early(&self, shift: Access) -> Assignment {
        let (mut sum, [x, _]) = (self.sum.clone(), self.operands());
        sum.nodes.push((Node::Load(shift), sum.dtype(x)));
        let exponent = self.exponent.expect("the sum has been taken apart");
        sum.nodes[exponent.0].0 = Node::Binary(Binary::Sub, x, NodeId(sum.nodes.len() - 1));
        self.scalings.iter().for_each(|scaling| sum.nodes[scaling.node.0].0 = Node::Convert(scaling.scaled));
        sum
    }

    /// What makes the sum of its `early` form, which is for the greatest `x` in `peak`: the scaling, and the plain form.
    pub fn finished(&self, early: &Access, peak: &Access, arrays: &mut Arrays) -> Vec<Job> {
        let (sum, [x, c]) = (self.sum, self.operands());
        let rows = Vec::from_iter(peak.loops().iter());
        let shape: Shape = rows.iter().map(|&id| sum.extent(id)).collect();
        let doubt = arrays.declare(ArrayType::new(DType::I32, shape), Origin::Temporary);
        arrays[doubt].lineage.0 = "guard".into();
        let doubt = Access::new(doubt, peak.indices.clone());

        // A row's results are its terms here.
        let mut loops = sum.loops.clone();
        loops[self.keys.0..].iter_mut().for_each(|each| each.kind = LoopKind::Reduction);
        let (mut composer, counters) = (Composer::over(loops), sum.counters());
        let outside = sum.needed(self.scalings.iter().map(|scaling| scaling.by).chain([c]));
        let renaming = composer.import(sum, outside, &counters, Composer::add);
        let [early, peak] = [early, peak].map(|cell| composer.add(Node::Load(cell.clone()), sum.dtype(x)));
        let shift = shift_of(&mut composer, peak);
        let gap = composer.binary(Binary::Sub, shift, renaming.node(c));
        let mut factor = composer.unary(Unary::Exp, gap);
        for scaling in &self.scalings {
            factor = composer.binary(scaling.function, factor, renaming.node(scaling.by));
        }
        let total = composer.binary(Binary::Mul, early, factor);
        composer.write(sum.writes[0].target.clone(), total);
        let [size, factor] = [total, factor].map(|value| composer.unary(Unary::Abs, value));
        let faults = [(size, f64::INFINITY), (factor, MAX_FACTOR)];
        let faults = faults.map(|(value, limit)| composer.fails(Comparison::Lt, value, limit));
        let fault = composer.fold(Binary::Or, faults.into());
        let mut fault = composer.convert(fault, DType::I32);
        if sum.loops.len() > self.keys.0 + 1 {
            let none = composer.constant(Scalar::new(0));
            fault = composer.accumulate(none, Update::Fold(Binary::Or, fault));
        }
        composer.write(doubt.clone(), fault);
        let scaling = composer.finish().reordered(&Vec::from_iter((sum.all_loops() - self.keys.into()).iter()));

        let mut plain = Composer::over(sum.loops.clone());
        let flag = plain.add(Node::Load(doubt), DType::I32);
        plain.guard(plain.clamped(flag, 1) - Index::from(1));
        plain.import_all(sum, &counters, Composer::add);
        vec![Job::plain(&scaling, arrays), Job::Fold(plain.finish())]
    }
}

/// What is taken off each `x`, given the greatest. It is never `-inf`, so that keys that are hidden have no weight.
pub(super) fn shift_of(composer: &mut Composer, peak: NodeId) -> NodeId {
    let lowest = if composer.dtype(peak) == DType::F64 { f64::MIN } else { f32::MIN.into() };
    composer.with(Binary::Max, peak, lowest)
}
