//! Finds the work that a mask rules out, as a causal one does half of attention's, and a position most of a cache's.
//!
//! Going forward, it notes the arrays that are one constant outside a mask. Going back, it notes those that nothing
//! reads outside it. Their writers, and folds whose terms outside it are neutral, get a [`Shortcut`].
//!
//! This assumes that what a masked value meets is finite, and no divisor zero: that `-inf - x` is `-inf`, and that
//! `0 * x` and `0 / x` add nothing to a sum.

mod order;
mod outside;

use self::outside::Fillers;
use crate::arrays::Origin;
use crate::assignment::{Composer, Mask};
use crate::routine::{Effects, writer_counts};
use crate::schedule::Contraction;
use crate::{Access, Assignment, Index, LoopId, LoopKind, Node, Routine, Shortcut, Statement};

/// Along fewer iterations than this, a triangle seldom covers whole tiles.
const MIN_EXTENT: usize = 256;

/// Where an array's cells are read.
#[derive(Clone, PartialEq)]
enum Demand {
    Nowhere,
    /// Only where this mask on its axes holds.
    Within(Mask),
    Everywhere,
}

/// The two edges of a band, each a mask of its own: whether it rules out the start of the innermost axis, or the end.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Start,
    End,
}

/// What the terms that a mask rules out do to an assignment's folds.
#[derive(Clone, Copy, PartialEq)]
enum Terms {
    Count,
    /// Nothing, so they may be skipped.
    Idle,
    /// Nothing, and they must be skipped: then the arrays that they load need not be filled in there.
    LeftOut,
}

pub(super) fn add_shortcuts(routine: &mut Routine) {
    order::bounds_first(routine);
    for edge in [Edge::End, Edge::Start] {
        let masks = spread_fillers(routine, edge);
        spread_demands(routine, masks);
    }
}

/// The mask of each statement that has one.
fn spread_fillers(routine: &mut Routine, edge: Edge) -> Vec<Option<(Mask, Terms)>> {
    let writers = writer_counts(&routine.arrays, &routine.statements);
    let mut fillers: Fillers = routine.arrays.table(None);
    let masked = |statement: &mut Statement<Assignment, Routine>| {
        let Statement::Compute(assignment) = statement else { return None };
        let mask = find_mask(assignment, &fillers, edge)?;
        let values = outside::values(assignment, &mask, &fillers);
        let cuts_folds = mask.index.loops().meets(assignment.loops_of(LoopKind::Reduction));
        let streams = assignment.writes.iter().any(|write| assignment.is_inner(write));
        let loads_fillers = assignment.loads().any(|(node, _)| values[node.0].is_some());
        let terms = match cuts_folds && outside::folds_are_idle(assignment, &values) {
            false => Terms::Count,
            true if loads_fillers && !streams => Terms::LeftOut,
            true => Terms::Idle,
        };
        let written = assignment.writes.iter().filter(|write| writers[write.target.array] == 1).map(|write| {
            let indices = &write.target.indices;
            let exact =
                mask.image(indices, &assignment.loops).filter(|image| image.at(indices).as_ref() == Some(&mask));
            (write.target.array, exact.zip(values[write.value.0]))
        });
        for (array, filler) in written.collect::<Vec<_>>() {
            fillers[array] = filler;
        }
        if terms != Terms::LeftOut && Contraction::of(assignment).is_none() {
            *assignment = outside::with_fillers_written_out(assignment, &mask, &fillers);
        }
        Some((mask, terms))
    };
    routine.statements.iter_mut().map(masked).collect()
}

fn spread_demands(routine: &mut Routine, masks: Vec<Option<(Mask, Terms)>>) {
    let arrays = &routine.arrays;
    let (mut demands, mut written_later) = (arrays.table(Demand::Nowhere), arrays.table(false));
    for (statement, masked) in routine.statements.iter_mut().zip(masks).rev() {
        statement.writes().into_iter().for_each(|array| written_later[array] = true);
        let Statement::Compute(assignment) = statement else {
            statement.reads().into_iter().for_each(|array| demands[array] = Demand::Everywhere);
            continue;
        };
        let demanded = |target: &Access| match &demands[target.array] {
            Demand::Within(mask) if arrays[target.array].origin == Origin::Temporary => mask.at(&target.indices),
            _ => None,
        };
        let reduced = assignment.loops_of(LoopKind::Reduction);
        let needed = demanded(&assignment.writes[0].target).filter(|mask| {
            let ready = mask.bound.iter().all(|bound| !written_later[bound.cell.array]);
            let shared = assignment.targets().all(|target| demanded(target).as_ref() == Some(mask));
            ready && shared && !mask.index.loops().meets(reduced)
        });
        let folded = masked.as_ref().filter(|(mask, terms)| {
            let mut inner = assignment.targets().filter(|target| target.loops().meets(reduced));
            *terms != Terms::Count && inner.all(|target| demanded(target).as_ref() == Some(mask))
        });
        let shortcuts = needed.iter().map(|mask| (mask, LoopKind::Independent, false));
        let shortcuts =
            shortcuts.chain(folded.map(|(mask, terms)| (mask, LoopKind::Reduction, *terms == Terms::LeftOut)));
        for (mask, cuts, obligatory) in shortcuts {
            let mut composer = Composer::over(assignment.loops.clone());
            composer.import_all(assignment, &assignment.counters(), Composer::add);
            let guard = mask.guard(&mut composer);
            composer.shortcut(Shortcut { guard, cuts, obligatory });
            *assignment = composer.finish();
        }

        let matters = masked.as_ref().map(|(mask, _)| outside::matters(assignment, mask));
        let (dependencies, bounds) = (assignment.dependencies(), Vec::from_iter(assignment.bounds()));
        for (node, access) in assignment.loads() {
            let unused = masked.iter().zip(&matters).filter(|((_, terms), matters)| {
                !matters[node.0] || *terms == Terms::LeftOut && dependencies[node.0].meets(reduced)
            });
            let mut masks = unused.map(|((mask, _), _)| mask).chain(&needed).filter(|_| !bounds.contains(&node));
            let within = masks.find_map(|mask| mask.image(&access.indices, &assignment.loops));
            let (demand, known) = (within.map_or(Demand::Everywhere, Demand::Within), &mut demands[access.array]);
            *known = if *known == Demand::Nowhere || *known == demand { demand } else { Demand::Everywhere };
        }
    }
}

/// A test at this edge that is worth skipping by, or a mask that an operand came with.
fn find_mask(assignment: &Assignment, fillers: &Fillers, edge: Edge) -> Option<Mask> {
    assignment.nodes.iter().find_map(|(node, _)| match node {
        Node::Holds(test) => {
            let at_edge = (test.loop_terms().last()?.1 > 0) == (edge == Edge::Start);
            Mask::of(test, assignment).filter(|mask| at_edge && (mask.bound.is_some() || is_triangle(test, assignment)))
        }
        Node::Load(access) => {
            fillers[access.array].as_ref()?.0.at(&access.indices).filter(|mask| mask.index.as_constant().is_none())
        }
        _ => None,
    })
}

/// Whether a test compares two long loops, and leaves something of every row and column.
fn is_triangle(test: &Index, assignment: &Assignment) -> bool {
    let leaves_something = |(id, step): (LoopId, i64)| {
        let best = step.max(0) * (assignment.extent(id) as i64 - 1);
        assignment.extent(id) >= MIN_EXTENT && test.without(id.into()).range(&assignment.loops).start() + best >= 0
    };
    test.terms().len() == 2 && test.loop_terms().all(leaves_something)
}
