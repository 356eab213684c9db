//! Turns a scheduled assignment over one tile into a loop nest: flat positions, merged loops, and the unrolled and
//! vector loops split off innermost.

use einloom_loops::{Arrays, Assignment, Contraction, Index, Loop, LoopId, LoopKind, LoopSet, Node, Role};

use crate::Machine;

/// The nest of `stage`, which is a tile of `whole`.
pub(crate) fn nest(stage: Assignment, whole: &Assignment, arrays: &Arrays, machine: &Machine) -> Assignment {
    // Which lane a term goes to decides bits, so it follows from the whole, however else a tile's loops could be merged.
    let run = match dealt_terms(whole) {
        Some(_) if whole.loops_of(LoopKind::Reduction).iter().count() > 1 => {
            dealt_terms(&flattened(whole.clone(), arrays))
        }
        run => run,
    };
    let mut stage = flattened_while(stage, arrays, |merged| dealt_terms(merged) <= run);
    debug_assert!(dealt_terms(&stage) == run, "a tile deals its terms to other lanes than the whole does");
    let outermost = outermost_loops(&stage, machine);
    let mut ranks: Vec<Rank> =
        stage.all_loops().iter().map(|id| rank(&stage.loops[id.0], outermost.contains(id))).collect();
    for id in stage.all_loops().iter().rev() {
        let Loop { extent, role, kind } = stage.loops[id.0];
        let inner = match role {
            Role::Serial | Role::Grid | Role::Turn(_) => continue,
            Role::Unrolled(_) if kind == LoopKind::Reduction => Rank::UnrolledReduction,
            Role::Unrolled(_) => Rank::Unrolled,
            Role::Vector(_) => Rank::Vector,
        };
        if extent > role.step() {
            stage = stage.split(id, role.step());
            ranks.insert(id.0 + 1, inner);
        } else {
            ranks[id.0] = inner;
        }
    }
    let mut order: Vec<LoopId> = stage.all_loops().iter().collect();
    order.sort_by_key(|id| ranks[id.0]);
    stage.reordered(&order)
}

/// The same work at flat positions, over as few loops as can be.
pub(crate) fn flattened(stage: Assignment, arrays: &Arrays) -> Assignment {
    flattened_while(stage, arrays, |_| true)
}

fn flattened_while(mut stage: Assignment, arrays: &Arrays, allowed: impl Fn(&Assignment) -> bool) -> Assignment {
    stage.map_accesses(|access| access.indices = vec![arrays.position(access)]);
    let running = stage.loops_where(|each| each.extent > 1);
    let stage = stage.reordered(&running.iter().collect::<Vec<_>>());
    let inner_loops = (1..stage.loops.len()).rev().map(LoopId);
    inner_loops.fold(stage, |stage, inner| merged(&stage, inner).filter(&allowed).unwrap_or(stage))
}

/// How many terms in a row are dealt to the lanes, if the vector loop is a reduction's.
fn dealt_terms(assignment: &Assignment) -> Option<usize> {
    let deals = |each: &&Loop| each.kind == LoopKind::Reduction && matches!(each.role, Role::Vector(_));
    assignment.loops.iter().find(deals).map(|each| each.extent).filter(|&extent| extent > 1)
}

/// Where a loop goes in a nest, from the outside in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Grid,
    Outermost,
    Independent,
    Ordered,
    AlongVector,
    Reduction,
    UnrolledReduction,
    Unrolled,
    Vector,
}

/// The rank of a loop's serial part.
fn rank(each: &Loop, outermost: bool) -> Rank {
    match (each.kind, each.role) {
        (_, Role::Grid) => Rank::Grid,
        _ if outermost => Rank::Outermost,
        (LoopKind::Reduction, _) => Rank::Reduction,
        (LoopKind::Ordered, _) => Rank::Ordered,
        (LoopKind::Independent, Role::Vector(_)) => Rank::AlongVector,
        (LoopKind::Independent, _) => Rank::Independent,
    }
}

/// A contraction sweeps its vector factor for each few rows. If that does not stay in cache, its loops go outside the
/// rows instead, and so do the batch's.
fn outermost_loops(stage: &Assignment, machine: &Machine) -> LoopSet {
    let Some(contraction) = Contraction::of(stage) else { return LoopSet::default() };
    let (side, grid) = (contraction.vector_side(stage), stage.loops_where(|each| each.role == Role::Grid));
    let [columns, rows] =
        [side, 1 - side].map(|side| stage.points((contraction.sides[side] | contraction.reduced) - grid));
    if columns > rows && columns * stage.lane_bytes() > machine.l2_bytes / 2 {
        stage.loops_of(LoopKind::Independent) - contraction.sides[1 - side]
    } else {
        LoopSet::default()
    }
}

/// Merges `inner` with the loop before it, if every index steps through the two as through one.
fn merged(stage: &Assignment, inner: LoopId) -> Option<Assignment> {
    let outer = LoopId(inner.0 - 1);
    let (outside, inside) = (stage.loops[outer.0], stage.loops[inner.0]);
    let extent = inside.extent as i64;
    // A loop that is unrolled whole has constant counters, which a merge would lose.
    let whole = matches!(inside.role, Role::Unrolled(step) if step >= inside.extent);
    if outside.role != Role::Serial || outside.kind != inside.kind || whole {
        return None;
    }
    let continues = |index: &Index| index.coefficient(outer) == index.coefficient(inner).wrapping_mul(extent);
    let read = stage.nodes.iter().flat_map(|(node, _): &(Node, _)| node.indices());
    let read = read.chain(stage.shortcuts.iter().map(|shortcut| &shortcut.guard));
    if !read.chain(stage.targets().flat_map(|target| &target.indices)).all(continues) {
        return None;
    }
    // A bound on the outer loop alone, as a ragged tile has, is a bound on the merged one.
    let guard = |guard: &Index| match (guard.coefficient(outer), guard.coefficient(inner)) {
        _ if continues(guard) => Some(guard.clone()),
        (-1, 0) => Some(guard.clone() * extent + (extent - 1) - inner),
        (1, 0) => Some(guard.clone() * extent + inner),
        _ => None,
    };
    let mut merged = Assignment { guards: stage.guards.iter().map(guard).collect::<Option<_>>()?, ..stage.clone() };
    merged.loops[inner.0].extent *= outside.extent;
    merged.loops[outer.0].extent = 1;
    Some(merged.reordered(&(stage.all_loops() - outer.into()).iter().collect::<Vec<_>>()))
}
