//! The NaNs that skipped terms would have given.
//!
//! `0 * x` is a zero and `-inf - x` is `-inf` for most `x`, and otherwise they are NaN. So a skipped term is either
//! neutral or NaN, and one look at each such `x` tells which: a fold never has to run in full to get IEEE's answer.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::{Binary, Comparison, Unary};

use crate::arrays::{Arrays, Origin};
use crate::assignment::projection::solve;
use crate::assignment::{Composer, Mask};
use crate::{Access, ArrayId, Assignment, Index, Loop, LoopKind, LoopSet, Node, NodeId, Update};

/// Beyond any value of a mask's index, with room to add one to it in an `i32`.
pub(super) const FAR: i64 = 1 << 29;

/// What an operand must be for a masked value to stay a number.
#[derive(Clone, Copy)]
pub(super) enum Requirement {
    Finite,
    NotZero,
    AboveLowest,
    BelowHighest,
}

/// A condition at each point of some loops, where a masked value is NaN. It is the value of an assignment's one store.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Hazard(Assignment);

impl Hazard {
    /// That `operand` does not meet a requirement, unless it follows from a fold and so cannot be computed on its own.
    pub fn new(assignment: &Assignment, operand: NodeId, requirement: Requirement) -> Option<Hazard> {
        let needed = assignment.needed([operand]);
        if needed.iter().any(|&id| matches!(assignment.node(id), Node::Running(_) | Node::Reduced(_))) {
            return None;
        }
        let mut composer = Composer::over(assignment.loops.clone());
        let value = composer.import(assignment, needed, &assignment.counters(), Composer::add).node(operand);
        let size = composer.unary(Unary::Abs, value);
        let holds = match requirement {
            Requirement::Finite => composer.fails(Comparison::Lt, size, f64::INFINITY),
            Requirement::NotZero => composer.fails(Comparison::Gt, size, 0.0),
            Requirement::AboveLowest => composer.fails(Comparison::Gt, value, f64::NEG_INFINITY),
            Requirement::BelowHighest => composer.fails(Comparison::Lt, value, f64::INFINITY),
        };
        Some(Hazard::of(composer, holds))
    }

    fn of(mut composer: Composer, holds: NodeId) -> Hazard {
        composer.write(Access::new(ArrayId(0), Vec::new()), holds);
        Hazard(composer.finish())
    }

    /// This hazard of the value that is stored at `target`, where a reader with these `loops` loads that at `indices`.
    pub fn moved(&self, target: &Access, indices: &[Index], loops: &[Loop]) -> Option<Hazard> {
        let counters = solve(&self.0, target, indices, loops).ok()?;
        let mut composer = Composer::over(loops.to_vec());
        let holds = self.at(&mut composer, &counters);
        Some(Hazard::of(composer, holds))
    }

    /// Whether it holds where its loops take these values.
    pub fn at(&self, composer: &mut Composer, counters: &[Index]) -> NodeId {
        composer.import_body(&self.0, counters, Composer::add).node(self.0.writes[0].value)
    }

    fn loops(&self) -> LoopSet {
        self.0.dependencies()[self.0.writes[0].value.0]
    }
}

/// The assignment whose accumulators end as NaN if one of their `hazards` holds at a point that `mask` rules out. It
/// needs the `searches` for such points to run first.
pub(super) fn with_skipped_nans(
    assignment: &Assignment,
    mask: &Mask,
    hazards: &[Vec<Hazard>],
    arrays: &mut Arrays,
    searches: &mut Vec<Assignment>,
) -> Assignment {
    let (mut composer, counters) = (Composer::over(assignment.loops.clone()), assignment.counters());
    let reduced = assignment.loops_of(LoopKind::Reduction);
    let poisoned = Vec::from_iter(hazards.iter().map(|hazards| {
        let each = Vec::from_iter(hazards.iter().map(|hazard| {
            let (deepest, rest) = if hazard.loops().meets(reduced) || mask.bound_loops().meets(reduced) {
                let (search, rest) = search(assignment, mask, hazard, arrays);
                let kept = (searched(mask, hazard) - reduced).iter().map(Index::from).collect();
                let found = composer.add(Node::Load(Access::new(search.writes[0].target.array, kept)), DType::I32);
                searches.push(search);
                (found, rest)
            } else {
                depth(&mut composer, assignment, mask, hazard, &counters)
            };
            let rest = composer.add(Node::Position(rest), DType::I32);
            let index = composer.binary(Binary::Add, deepest, rest);
            composer.fails(Comparison::Ge, index, 0.0)
        }));
        (!each.is_empty()).then(|| composer.fold(Binary::Or, each))
    }));
    composer.import_all(assignment, &counters, |composer, node, dtype| {
        let poisoned = if let Node::Reduced(accumulator) = node { poisoned[accumulator] } else { None };
        let value = composer.add(node, dtype);
        poisoned.map_or(value, |poisoned| nan_if(composer, poisoned, value))
    });
    composer.finish()
}

pub(super) fn nan_if(composer: &mut Composer, condition: NodeId, value: NodeId) -> NodeId {
    let nan = composer.constant(Scalar::from_f64(composer.dtype(value), f64::NAN));
    composer.select(condition, nan, value)
}

/// The loops that a search for a hazard has to run.
fn searched(mask: &Mask, hazard: &Hazard) -> LoopSet {
    hazard.loops() | mask.bound_loops()
}

/// The assignment that stores the least [`depth`] over the reduction loops, and the rest of the mask's index.
fn search(assignment: &Assignment, mask: &Mask, hazard: &Hazard, arrays: &mut Arrays) -> (Assignment, Index) {
    let (mut composer, mut counters) = (Composer::default(), vec![Index::default(); assignment.loops.len()]);
    let (all, reduced) = (searched(mask, hazard), assignment.loops_of(LoopKind::Reduction));
    for (loops, kind) in [(all - reduced, LoopKind::Independent), (all & reduced, LoopKind::Reduction)] {
        loops.iter().for_each(|id| counters[id.0] = composer.counter(assignment.extent(id), kind));
    }
    let (term, rest) = depth(&mut composer, assignment, mask, hazard, &counters);
    let far = composer.constant(Scalar::new(FAR as i32));
    let least = composer.accumulate(far, Update::Fold(Binary::Min, term));

    let kept = Vec::from_iter((all - reduced).iter());
    let shape = Vec::from_iter(kept.iter().map(|&id| assignment.extent(id)));
    let array = arrays.declare(ArrayType::new(DType::I32, shape), Origin::Temporary);
    arrays[array].lineage.0 = "guard".into();
    composer.write(Access::new(array, kept.iter().map(|id| counters[id.0].clone()).collect()), least);
    (composer.finish(), rest)
}

/// The mask's index as a sum of two parts. The first is [`FAR`] unless the hazard holds, and takes the reduction loops
/// that the hazard ignores at their worst. The second varies with the other loops alone.
fn depth(
    composer: &mut Composer,
    assignment: &Assignment,
    mask: &Mask,
    hazard: &Hazard,
    counters: &[Index],
) -> (NodeId, Index) {
    let (reduced, searched) = (assignment.loops_of(LoopKind::Reduction), searched(mask, hazard));
    let part = |loops: LoopSet| mask.index.without(assignment.all_loops() - loops) - mask.index.offset;
    let worst = *part(reduced - searched).range(&assignment.loops).start();
    let own = Mask { index: part(reduced & searched) + worst, bound: mask.bound.clone() };
    let own = own.at(counters).expect("counters are not loaded");
    let (holds, far) = (hazard.at(composer, counters), composer.constant(Scalar::new(FAR as i32)));
    let index = own.guard(composer);
    let index = composer.add(Node::Position(index), DType::I32);
    (composer.select(holds, index, far), mask.index.without(reduced))
}
