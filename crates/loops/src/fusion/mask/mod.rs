//! Finds the work that a mask rules out, as a causal one does half of attention's, and a position most of a cache's.
//!
//! Going forward, it notes the arrays that are one constant outside a mask. Going back, it notes those that nothing
//! reads outside it. Their writers, and folds whose terms outside it are neutral, get a [`Shortcut`].
//!
//! What a skipped term would have done to a fold is at most to make it NaN, which [`hazards`] accounts for.

mod finite;
mod hazards;
mod order;
mod outside;

use einloom_core::DType;
use einloom_graph::Binary;

use self::hazards::{FAR, Hazard, search, with_skipped_nans};
use self::outside::{Filled, Fillers};
use crate::arrays::{Arrays, Origin};
use crate::assignment::projection::covers;
use crate::assignment::{Composer, Contraction, Mask};
use crate::routine::{Effects, writer_counts};
use crate::{Access, Assignment, Index, LoopId, LoopKind, Node, Processor, Routine, Shortcut, Statement, Write};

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

impl Demand {
    /// Adds the cells within a mask, or else all.
    fn add(&mut self, more: Option<Mask>) {
        *self = match (&*self, more) {
            (Demand::Within(known), Some(more)) if more.implies(known) => return,
            (Demand::Within(known), Some(more)) if known.implies(&more) => Demand::Within(more),
            (Demand::Nowhere, Some(more)) => Demand::Within(more),
            _ => Demand::Everywhere,
        };
    }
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

/// What one edge does to an assignment.
struct Masked {
    mask: Mask,
    terms: Terms,
    /// Those of each accumulator's idle terms.
    hazards: Vec<Vec<Hazard>>,
}

pub(super) fn add_shortcuts(routine: &mut Routine) {
    finite::make_neutral(routine);
    order::bounds_first(routine);
    // Both edges are found before either changes an assignment.
    let edges = [Edge::End, Edge::Start].map(|edge| spread_fillers(routine, edge));
    let mut masks = [Vec::new(), Vec::new()];
    for (position, statement) in std::mem::take(&mut routine.statements).into_iter().enumerate() {
        let found = edges.each_ref().map(|(masked, fillers)| Some((masked[position].as_ref()?, fillers)));
        let mut taken = [None, None];
        match statement {
            Statement::Compute(assignment) => {
                let (arrays, mut all) = (&mut routine.arrays, Vec::new());
                taken = found.map(|found| Some(steadied(&assignment, found?.0, arrays, &mut all)));
                let edges = Vec::from_iter(found.into_iter().flatten());
                all.extend(made_ready(assignment, &edges, arrays, routine.processor));
                routine.statements.extend(all.into_iter().map(Statement::Compute));
            }
            other => routine.statements.push(other),
        }
        for (masks, taken) in masks.iter_mut().zip(taken) {
            masks.resize(routine.statements.len() - 1, None);
            masks.push(taken);
        }
    }
    masks.into_iter().for_each(|masks| spread_demands(routine, masks));
}

/// The mask that an assignment skips by. A bound that changes from term to term of a product would have to mask each,
/// so its greatest takes its place, and the terms in between are folded like any others.
fn steadied(
    assignment: &Assignment,
    masked: &Masked,
    arrays: &mut Arrays,
    searches: &mut Vec<Assignment>,
) -> (Mask, Terms) {
    let (mut mask, reduced) = (masked.mask.clone(), assignment.loops_of(LoopKind::Reduction));
    if masked.terms == Terms::Count || !mask.bound_loops().meets(reduced) || Contraction::of(assignment).is_none() {
        return (mask, masked.terms);
    }
    for bound in mask.bounds.iter_mut().filter(|bound| bound.cell.loops().meets(reduced)) {
        let own = Mask { index: Index::default(), bounds: vec![bound.clone()] };
        let load = |composer: &mut Composer, counters: &[Index]| {
            composer
                .add(Node::Load(own.at(counters).expect("counters are not loaded").bounds.remove(0).cell), DType::I32)
        };
        bound.cell = search(assignment, own.bound_loops(), Binary::Max, load, arrays, searches);
    }
    (mask, Terms::Idle)
}

/// An assignment that no longer needs what its masks rule out, after any searches for the NaNs that it would miss.
fn made_ready(
    mut assignment: Assignment,
    edges: &[(&Masked, &Fillers)],
    arrays: &mut Arrays,
    processor: Processor,
) -> Vec<Assignment> {
    for (Masked { mask, terms, .. }, fillers) in edges {
        // A GPU stores every cell, so the fillers are there to be loaded.
        if processor.is_cpu() && *terms != Terms::LeftOut && Contraction::of(&assignment).is_none() {
            assignment = outside::with_fillers_written_out(&assignment, mask, fillers);
        }
    }
    let mut all = Vec::new();
    for (Masked { mask, hazards, .. }, _) in edges {
        if hazards.iter().any(|each| !each.is_empty()) {
            assignment = with_skipped_nans(&assignment, mask, hazards, arrays, &mut all);
        }
    }
    all.push(assignment);
    all
}

/// The mask of each statement that has one, and the arrays that are fillers outside one.
fn spread_fillers(routine: &Routine, edge: Edge) -> (Vec<Option<Masked>>, Fillers) {
    let (arrays, writers) = (&routine.arrays, writer_counts(&routine.arrays, &routine.statements));
    let mut fillers: Fillers = arrays.table(None);
    let masked = |statement: &Statement<Assignment, Routine>| {
        let Statement::Compute(assignment) = statement else { return None };
        let mask = find_mask(assignment, &fillers, edge)?;
        let values = outside::values(assignment, &mask, &fillers, arrays);
        let cuts_folds = mask.index.loops().meets(assignment.loops_of(LoopKind::Reduction));
        let hazards = outside::idle_folds(assignment, &values)
            .filter(|hazards| cuts_folds && (hazards.iter().all(Vec::is_empty) || can_search(assignment, &mask)));
        let streams = assignment.writes.iter().any(|write| assignment.is_inner(write));
        let loads_fillers = assignment.loads().any(|(node, _)| values[node.0].is_some());
        let terms = match hazards {
            None => Terms::Count,
            Some(_) if loads_fillers && !streams => Terms::LeftOut,
            Some(_) => Terms::Idle,
        };
        let is_sole = |array| writers[array] == 1 && assignment.targets().filter(|it| it.array == array).count() == 1;
        for Write { target, value } in assignment.writes.iter().filter(|write| is_sole(write.target.array)) {
            let indices = &target.indices;
            let exact =
                mask.image(indices, &assignment.loops).filter(|image| image.at(indices).as_ref() == Some(&mask));
            let is_whole = covers(target, &arrays[target.array].ty.shape, &assignment.loops);
            let filler = values[value.0].clone().filter(|filler| is_whole || filler.hazards.is_empty());
            fillers[target.array] =
                exact.zip(filler).map(|(mask, filler)| Filled { mask, filler, target: target.clone() });
        }
        Some(Masked { mask, terms, hazards: hazards.unwrap_or_default() })
    };
    (routine.statements.iter().map(masked).collect(), fillers)
}

/// Whether the points that a mask rules out of a fold are a plain box, less the mask, and can be counted in an `i32`.
fn can_search(assignment: &Assignment, mask: &Mask) -> bool {
    let (least, greatest) = mask.index.range(&assignment.loops).into_inner();
    let reach = least.saturating_abs().max(greatest).saturating_add(mask.bounds.iter().map(|bound| bound.limit).sum());
    let reduced = assignment.loops_of(LoopKind::Reduction);
    reach < FAR / 4 && assignment.guards.iter().all(|guard| !guard.loops().meets(reduced))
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
            let ready = mask.bounds.iter().all(|bound| !written_later[bound.cell.array]);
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

        // A load that the mask makes useless may be so without the bounds that have widened it.
        let narrower = masked.iter().flat_map(|(mask, _)| {
            (0..=mask.bounds.len()).map(|count| Mask { index: mask.index.clone(), bounds: mask.bounds[..count].into() })
        });
        let matters = Vec::from_iter(narrower.map(|mask| (outside::matters(assignment, &mask), mask)));
        let left_out = masked.as_ref().filter(|(_, terms)| *terms == Terms::LeftOut).map(|(mask, _)| mask);
        let (dependencies, bounds) = (assignment.dependencies(), Vec::from_iter(assignment.bounds()));
        for (node, access) in assignment.loads() {
            let unused = matters.iter().filter(|(matters, _)| !matters[node.0]).map(|(_, mask)| mask);
            let unused = unused.chain(left_out.filter(|_| dependencies[node.0].meets(reduced)));
            let mut masks = unused.chain(&needed).filter(|_| !bounds.contains(&node));
            let within = masks.find_map(|mask| mask.image(&access.indices, &assignment.loops));
            demands[access.array].add(within);
        }
    }
}

/// A test at this edge that is worth skipping by, or a mask that an operand came with.
fn find_mask(assignment: &Assignment, fillers: &Fillers, edge: Edge) -> Option<Mask> {
    assignment.nodes.iter().find_map(|(node, _)| match node {
        Node::Holds(test) => {
            let at_edge = (test.loop_terms().last()?.1 > 0) == (edge == Edge::Start);
            Mask::of(test, assignment)
                .filter(|mask| at_edge && (!mask.bounds.is_empty() || is_triangle(test, assignment)))
        }
        Node::Load(access) => {
            fillers[access.array].as_ref()?.mask.at(&access.indices).filter(|mask| mask.index.as_constant().is_none())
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
