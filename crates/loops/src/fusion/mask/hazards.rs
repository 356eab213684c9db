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

    pub fn of(mut composer: Composer, holds: NodeId) -> Hazard {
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

    pub fn loops(&self) -> LoopSet {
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
            let [own, rest] = parts(assignment, mask, hazard);
            let depth = |composer: &mut Composer, counters: &[Index]| depth(composer, &own, hazard, counters);
            let searched = hazard.loops() | own.bound_loops();
            let deepest = if searched.meets(reduced) {
                let found = search(assignment, searched, Binary::Min, depth, arrays, searches);
                composer.add(Node::Load(found), DType::I32)
            } else {
                depth(&mut composer, &counters)
            };
            let rest = rest.guard(&mut composer);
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

/// Adds the search that folds an `i32` term over those of `loops` that are reduced, and gives the cell of its result.
pub(super) fn search(
    assignment: &Assignment,
    loops: LoopSet,
    function: Binary,
    term: impl FnOnce(&mut Composer, &[Index]) -> NodeId,
    arrays: &mut Arrays,
    searches: &mut Vec<Assignment>,
) -> Access {
    let (mut composer, mut counters) = (Composer::default(), vec![Index::default(); assignment.loops.len()]);
    let reduced = assignment.loops_of(LoopKind::Reduction);
    for (loops, kind) in [(loops - reduced, LoopKind::Independent), (loops & reduced, LoopKind::Reduction)] {
        loops.iter().for_each(|id| counters[id.0] = composer.counter(assignment.extent(id), kind));
    }
    let mut found = term(&mut composer, &counters);
    if loops.meets(reduced) {
        let neutral = composer.constant(function.neutral(DType::I32).expect("it is a fold"));
        found = composer.accumulate(neutral, Update::Fold(function, found));
    }

    let kept = Vec::from_iter((loops - reduced).iter());
    let shape = Vec::from_iter(kept.iter().map(|&id| assignment.extent(id)));
    let array = arrays.declare(ArrayType::new(DType::I32, shape), Origin::Temporary);
    arrays[array].lineage.0 = "guard".into();
    composer.write(Access::new(array, kept.iter().map(|id| counters[id.0].clone()).collect()), found);
    searches.push(composer.finish());
    Access::new(array, kept.into_iter().map(Index::from).collect())
}

/// A mask as a sum of two parts. The first takes the reduction loops that the hazard ignores at their worst, and the
/// second varies with the other loops alone.
fn parts(assignment: &Assignment, mask: &Mask, hazard: &Hazard) -> [Mask; 2] {
    let reduced = assignment.loops_of(LoopKind::Reduction);
    let (inner, outer): (Vec<_>, Vec<_>) = mask.bounds.iter().cloned().partition(|it| it.cell.loops().meets(reduced));
    let searched = inner.iter().fold(hazard.loops(), |loops, bound| loops | bound.cell.loops());
    let part = |loops: LoopSet| mask.index.without(assignment.all_loops() - loops) - mask.index.offset;
    let worst = *part(reduced - searched).range(&assignment.loops).start();
    let own = Mask { index: part(reduced & searched) + worst, bounds: inner };
    [own, Mask { index: mask.index.without(reduced), bounds: outer }]
}

/// The value of a mask where the hazard holds, and otherwise [`FAR`].
fn depth(composer: &mut Composer, mask: &Mask, hazard: &Hazard, counters: &[Index]) -> NodeId {
    let (holds, far) = (hazard.at(composer, counters), composer.constant(Scalar::new(FAR as i32)));
    let index = mask.at(counters).expect("counters are not loaded").guard(composer);
    let index = composer.add(Node::Position(index), DType::I32);
    composer.select(holds, index, far)
}
