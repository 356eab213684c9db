//! Comparisons of counters with run-time integers, as in `key <= position + query`. Each also gets a guard, which can
//! bound a loop.
//!
//! The comparison stays, since its sums may wrap. The guard fails only where the comparison is sure to, and never fails
//! for an integer so large that it might wrap.

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::{Binary, Comparison};

use super::Lowering;
use crate::assignment::{Bound, Composer, Mask};
use crate::{Access, ArrayId, Assignment, Index, LoopId, LoopKind, LoopSet, Node, NodeId};

/// A loop shorter than this ends within a few vectors anyway.
const MIN_EXTENT: usize = 64;
/// The most run-time integers in a sum.
const MAX_LOADS: usize = 4;
/// Parts of a sum up to this size cannot wrap an `i32` between them.
const SAFE: i64 = 1 << 26;

/// `index + Σ sign * load`, where no load varies with the loops of the index.
#[derive(Clone, Default)]
struct Sum {
    index: Index,
    loads: Vec<(NodeId, i64)>,
}

impl Sum {
    /// For each node, the sum that it is, if it is one.
    fn of_nodes(assignment: &Assignment) -> Vec<Option<Sum>> {
        let mut sums: Vec<Option<Sum>> = Vec::with_capacity(assignment.nodes.len());
        for (position, (node, dtype)) in assignment.nodes.iter().enumerate() {
            let of_index = |index: Index| Some(Sum { index, loads: Vec::new() });
            let sum = match *node {
                _ if !matches!(dtype, DType::I32 | DType::I64) => None,
                Node::Constant(value) => of_index((value.to_integer() as i64).into()),
                Node::Position(ref index) => of_index(index.clone()),
                Node::Load(_) => Some(Sum { loads: vec![(NodeId(position), 1)], ..Sum::default() }),
                Node::Convert(x) => sums[x.0].clone(),
                Node::Binary(function @ (Binary::Add | Binary::Sub), x, y) => {
                    let sign = if function == Binary::Add { 1 } else { -1 };
                    sums[x.0].as_ref().zip(sums[y.0].as_ref()).map(|(x, y)| x.plus(y, sign))
                }
                _ => None,
            };
            sums.push(sum.filter(|sum| sum.is_simple(assignment)));
        }
        sums
    }

    fn plus(&self, other: &Sum, sign: i64) -> Sum {
        let loads = self.loads.iter().copied().chain(other.loads.iter().map(|&(load, own)| (load, own * sign)));
        Sum { index: self.index.clone() + other.index.clone() * sign, loads: loads.collect() }
    }

    fn is_simple(&self, assignment: &Assignment) -> bool {
        let (least, greatest) = self.index.range(&assignment.loops).into_inner();
        let direct = self.loads.iter().all(|&(load, _)| assignment.node(load).operands().is_empty());
        let small = -SAFE <= least && greatest <= SAFE && self.loads.len() <= MAX_LOADS;
        small && direct && self.index.loaded().next().is_none() && !self.rows(assignment).meets(self.index.loops())
    }

    /// The loops that the loads vary with.
    fn rows(&self, assignment: &Assignment) -> LoopSet {
        self.loads.iter().flat_map(|&(load, _)| assignment.node(load).indices()).map(Index::loops).collect()
    }
}

/// Whether an assignment only adds run-time integers to counters. A comparison must see through that.
pub(super) fn shifts_counters(assignment: &Assignment) -> bool {
    let value = assignment.writes[0].value;
    let plausible = assignment.dtype(value).is_integer() && assignment.nodes.len() <= 4 * MAX_LOADS;
    plausible && Sum::of_nodes(assignment)[value.0].as_ref().is_some_and(|sum| sum.index.as_constant().is_none())
}

impl Lowering {
    pub(super) fn compare(&mut self, comparison: Comparison, operands: [ArrayId; 2], result: ArrayId) {
        let mask = self.bounding(comparison, operands, result);
        self.map(result, |this, composer, indices| {
            let [x, y] = operands.map(|array| this.load(composer, array, indices));
            let compared = composer.compare(comparison, x, y);
            let Some(mask) = mask.and_then(|mask| mask.at(indices)) else { return compared };
            let guard = mask.guard(composer);
            let holds = composer.holds([guard]);
            composer.binary(Binary::And, holds, compared)
        });
    }

    /// A mask on the axes of `result` outside which the comparison fails. It adds the assignment of the mask's bound.
    fn bounding(&mut self, comparison: Comparison, [x, y]: [ArrayId; 2], result: ArrayId) -> Option<Mask> {
        let (greater, lesser, gap) = match comparison {
            _ if !self.ty(x).dtype.is_integer() => return None,
            Comparison::Ge => (x, y, 0),
            Comparison::Gt => (x, y, 1),
            Comparison::Le => (y, x, 0),
            Comparison::Lt => (y, x, 1),
            Comparison::Eq | Comparison::Ne => return None,
        };
        let mut composer = Composer::default();
        let indices = composer.counters(&self.ty(result).shape, LoopKind::Independent);
        let [greater, lesser] = [greater, lesser].map(|array| self.load(&mut composer, array, &indices));
        let difference = composer.binary(Binary::Sub, greater, lesser);
        composer.write(Access::new(result, indices.clone()), difference);
        let margin = composer.finish();
        let sum = Sum::of_nodes(&margin).swap_remove(margin.writes[0].value.0)?;
        if sum.loads.is_empty() || sum.index.loops().iter().all(|id| margin.extent(id) < MIN_EXTENT) {
            return None;
        }

        // A bound of zero rules out every point, and one of `limit` none.
        let (least, greatest) = sum.index.range(&margin.loops).into_inner();
        let (rows, limit) = (Vec::from_iter(sum.rows(&margin).iter()), greatest - least + 1);
        let array = self.bound(&margin, &sum, &rows, greatest + 1 - gap, limit);
        let cell = Access::new(array, rows.into_iter().map(Index::from).collect());
        Mask { index: sum.index - (greatest + 1), bounds: vec![Bound { cell, limit }] }.image(&indices, &margin.loops)
    }

    /// An array over `rows` that holds the loads of `sum` plus `shift`, or `limit` where one is too large.
    fn bound(&mut self, margin: &Assignment, sum: &Sum, rows: &[LoopId], shift: i64, limit: i64) -> ArrayId {
        let shape: Shape = rows.iter().map(|&id| margin.extent(id)).collect();
        let array = self.temporary(ArrayType::new(DType::I32, shape));
        self.routine.arrays[array].pinned = true;
        self.routine.arrays[array].lineage.0 = "bound".into();

        let (mut composer, counters) = margin.restricted_to(rows);
        let renaming = composer.import(margin, sum.loads.iter().map(|&(load, _)| load), &counters, Composer::add);
        let (mut total, mut safe) = (composer.constant(Scalar::new(shift as i32)), composer.holds([]));
        for &(load, sign) in &sum.loads {
            let load = renaming.node(load);
            for (comparison, end) in [(Comparison::Ge, -SAFE), (Comparison::Le, SAFE)] {
                let end = composer.constant(Scalar::from_integer(composer.dtype(load), end.into()));
                let within = composer.compare(comparison, load, end);
                safe = composer.binary(Binary::And, safe, within);
            }
            let term = composer.convert(load, DType::I32);
            total = composer.binary(if sign > 0 { Binary::Add } else { Binary::Sub }, total, term);
        }
        let limit = composer.constant(Scalar::new(limit as i32));
        let value = composer.select(safe, total, limit);
        composer.write(Access::new(array, (0..rows.len()).map(|axis| LoopId(axis).into()).collect()), value);
        self.push(composer.finish());
        array
    }
}
