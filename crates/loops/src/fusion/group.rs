//! Fusion into cache. Going from the last assignment to the first, a producer joins the group of its first reader if
//! they can be cut into the same tiles: each task then computes just the region that its readers ask for.

use super::cost::TASK_CYCLES;
use super::projection::digits;
use super::tile::Tiling;
use crate::arrays::{Arrays, Origin, Table};
use crate::routine::{Effects, writer_counts};
use crate::schedule::{Contraction, SHORT_LOOP};
use crate::{ArrayId, Assignment, Index, LoopId, LoopKind, Statement};

/// Longer chains gain nothing more, and the bound keeps compiling linear.
const MAX_MEMBERS: usize = 32;

/// A fold with this many results is worth sharing among cores.
const STRANDED_RESULTS: usize = 128;

/// How a member's loop follows a shared axis: a tile that spans `a..=b` of the axis runs the loop over
/// `scale * a + low ..= scale * b + high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub along: LoopId,
    pub scale: i64,
    pub low: i64,
    pub high: i64,
}

impl Span {
    /// The iterations in a tile of this size.
    pub fn extent(&self, tile: usize) -> usize {
        (self.scale * (tile as i64 - 1) + self.high - self.low + 1) as usize
    }
}

/// An axis along which a group can be tiled.
#[derive(Clone, Debug)]
pub(crate) struct SharedAxis {
    pub extent: usize,
    /// One for each member.
    pub spans: Vec<Span>,
}

impl SharedAxis {
    /// The same axis, counted in steps of `factor`.
    fn coarsened(&self, factor: i64) -> SharedAxis {
        let coarse =
            |span: &Span| Span { scale: span.scale * factor, high: span.high + span.scale * (factor - 1), ..*span };
        SharedAxis { extent: self.extent.div_ceil(factor as usize), spans: self.spans.iter().map(coarse).collect() }
    }
}

/// Why a producer cannot follow an axis.
enum Obstacle {
    /// It writes several steps of the axis at a time, so it can once the axis is coarsened by this factor.
    Finer(i64),
    Tangled,
}

/// An assignment in a group.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub assignment: Assignment,
    /// The arrays that it writes and only the group reads. They never exist whole.
    pub scratch: Vec<ArrayId>,
    pub cycles: f64,
    pub contraction: Option<Contraction>,
}

/// The assignments of one kernel.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The last to run comes first.
    pub members: Vec<Member>,
    /// Outermost first.
    pub axes: Vec<SharedAxis>,
    pub tiling: Tiling,
}

/// Gives a group's best tiling, whose estimate decides what joins it.
pub(crate) type Tiler<'a> = &'a dyn Fn(&Group) -> Tiling;

/// Gathers scheduled assignments into groups.
pub(crate) fn group<Body>(
    statements: Vec<Statement<Assignment, Body>>,
    arrays: &Arrays,
    tiler: Tiler<'_>,
) -> Vec<Statement<Group, Body>> {
    let writers = writer_counts(arrays, &statements);
    // The positions in `placed` of the first and the last reader of each array.
    let mut readers: Table<Option<(usize, usize)>> = arrays.table(None);
    let mut placed: Vec<Statement<Group, Body>> = Vec::new();
    for statement in statements.into_iter().rev() {
        let (reads, writes) = (statement.reads(), statement.writes());
        let first_reader = writes.iter().filter_map(|&array| Some(readers[array]?.0)).max();
        let mut position = placed.len();
        match (statement, first_reader.map(|reader| (reader, &mut placed[reader]))) {
            (Statement::Compute(producer), Some((reader, Statement::Compute(group))))
                if writes.iter().all(|&array| writers[array] == 1) =>
            {
                let private = |&array: &ArrayId| {
                    arrays[array].origin == Origin::Temporary && readers[array] == Some((reader, reader))
                };
                let scratch = writes.into_iter().filter(private).collect();
                match group.admit(Group::new(producer, tiler), scratch, arrays, tiler) {
                    None => position = reader,
                    Some(refused) => placed.push(Statement::Compute(refused)),
                }
            }
            (statement, _) => placed.push(statement.map(|root| Group::new(root, tiler), |body| body)),
        }
        for array in reads {
            let (first, last) = readers[array].unwrap_or((position, position));
            readers[array] = Some((first.max(position), last.min(position)));
        }
    }
    placed.reverse();
    placed
}

impl Group {
    fn new(assignment: Assignment, tiler: Tiler<'_>) -> Group {
        let axes = (assignment.loops_of(LoopKind::Independent).iter())
            .map(|along| SharedAxis {
                extent: assignment.extent(along),
                spans: vec![Span { along, scale: 1, low: 0, high: 0 }],
            })
            .collect();
        let (cycles, contraction) = (assignment.likely().cycles(), Contraction::of(&assignment));
        let members = vec![Member { assignment, scratch: Vec::new(), cycles, contraction }];
        let mut group = Group { members, axes, tiling: Tiling::default() };
        group.tiling = tiler(&group);
        group
    }

    /// About how many cycles the whole takes on one core.
    pub fn cycles(&self) -> f64 {
        self.members.iter().map(|member| member.cycles).sum()
    }

    /// Takes in a group of one, whose `scratch` only this group reads, if that is faster. Otherwise hands it back.
    fn admit(&mut self, mut alone: Group, scratch: Vec<ArrayId>, arrays: &Arrays, tiler: Tiler<'_>) -> Option<Group> {
        if self.members.len() == MAX_MEMBERS {
            return Some(alone);
        }
        let producer = Member { scratch, ..alone.members.remove(0) };
        let mut axes: Vec<SharedAxis> = Vec::new();
        for axis in &self.axes {
            let along = |axis: &SharedAxis| axis.spans[self.members.len()].along;
            let free = |axis: &SharedAxis| axes.iter().all(|other| along(other) != along(axis));
            axes.extend(self.extended(axis, &producer, arrays).filter(free));
        }

        // In a group that cannot be cut, it would keep its own producers from sharing its tiles among cores.
        let stifled = axes.is_empty() && !alone.axes.is_empty() && producer.cycles >= TASK_CYCLES;
        let before = std::mem::replace(&mut self.axes, axes);
        self.members.push(producer);
        let tiling = tiler(self);
        if tiling.cycles < self.tiling.cycles + alone.tiling.cycles
            && !stifled
            && !self.strands_factors(arrays)
            && !self.strands_terms(arrays)
        {
            self.tiling = tiling;
            return None;
        }
        self.axes = before;
        alone.members.extend(self.members.pop().map(|producer| Member { scratch: Vec::new(), ..producer }));
        Some(alone)
    }

    /// Whether the latest member is a contraction whose batch the group cannot cut, though its factors outweigh its
    /// result. Keeping those in cache is then the greater gain, and their producers have yet to ask.
    fn strands_factors(&self, arrays: &Arrays) -> bool {
        let latest = self.members.len() - 1;
        let Member { assignment, contraction: Some(contraction), .. } = &self.members[latest] else { return false };
        let Some(batch) = contraction.batch(assignment).iter().next() else { return false };
        let factors = contraction.loads(assignment).into_iter().map(|load| &arrays[load.array]);
        let computed: usize = factors.filter(|array| array.origin == Origin::Temporary).map(|array| array.len()).sum();
        assignment.extent(batch) >= SHORT_LOOP
            && self.axes.iter().all(|axis| axis.spans[latest].along != batch)
            && computed > 2 * assignment.points(assignment.all_loops() - contraction.reduced)
    }

    /// Whether the group can hardly be cut, though a member folds, for many results, terms that others compute.
    /// That member should share tiles with them instead, or all the terms have to come to one core.
    fn strands_terms(&self, arrays: &Arrays) -> bool {
        let written = |array: ArrayId| self.members.iter().any(|member| member.assignment.writes().contains(&array));
        let gathers = |Member { assignment, .. }: &Member| {
            let (all, reduced) = (assignment.all_loops(), assignment.loops_of(LoopKind::Reduction));
            let mut terms = assignment.loads().filter(|(_, load)| load.loops() == all);
            assignment.points(reduced) > SHORT_LOOP
                && assignment.points(all - reduced) >= STRANDED_RESULTS
                && terms.any(|(_, load)| arrays[load.array].origin == Origin::Temporary && !written(load.array))
        };
        let pieces = self.axes.iter().fold(1, |pieces: usize, axis| pieces.saturating_mul(axis.extent));
        pieces <= SHORT_LOOP && self.members.iter().any(gathers)
    }

    /// `axis` with a span for `producer` too, if one of its loops follows that axis.
    fn extended(&self, axis: &SharedAxis, producer: &Member, arrays: &Arrays) -> Option<SharedAxis> {
        match self.span(axis, producer, arrays) {
            Ok(span) => Some(SharedAxis { extent: axis.extent, spans: [&axis.spans[..], &[span]].concat() }),
            Err(Obstacle::Finer(factor)) if (factor as usize) < axis.extent => {
                self.extended(&axis.coarsened(factor), producer, arrays)
            }
            Err(_) => None,
        }
    }

    /// The part of `producer` that the members need for a tile of `axis`.
    fn span(&self, axis: &SharedAxis, producer: &Member, arrays: &Arrays) -> Result<Span, Obstacle> {
        let source = &producer.assignment;
        let mut union: Option<Span> = None;
        for (member, span) in self.members.iter().zip(&axis.spans) {
            for (_, read) in member.assignment.loads() {
                let Some(written) = source.targets().find(|written| written.array == read.array) else { continue };
                let mut moving =
                    (0..read.indices.len()).filter(|&each| read.indices[each].loops().contains(span.along));
                let (Some(each), None) = (moving.next(), moving.next()) else { return Err(Obstacle::Tangled) };
                let extent = arrays[read.array].ty.shape[each];
                let needed =
                    follow(span, &member.assignment, &read.indices[each], source, &written.indices[each], extent)?;
                let known = union.get_or_insert(needed);
                if (known.along, known.scale) != (needed.along, needed.scale) {
                    return Err(Obstacle::Tangled);
                }
                (known.low, known.high) = (known.low.min(needed.low), known.high.max(needed.high));
            }
        }
        let span = union.ok_or(Obstacle::Tangled)?;
        let extent = source.extent(span.along) as i64;
        // What outlives the kernel must be written once: by no two tasks, and by some task.
        let partitions = (span.low, span.high) == (0, span.scale - 1) && span.scale * axis.extent as i64 >= extent;
        let private = producer.scratch.len() == source.writes.len();
        let narrow = 2 * (span.high - span.low + 1 - span.scale) < extent;
        let independent = source.loops[span.along.0].kind == LoopKind::Independent;
        if independent && (partitions || private && narrow) { Ok(span) } else { Err(Obstacle::Tangled) }
    }
}

/// The span of the producer whose `written` index must cover what `read` reaches over the reader's `span`.
fn follow(
    span: &Span,
    reader: &Assignment,
    read: &Index,
    producer: &Assignment,
    written: &Index,
    extent: usize,
) -> Result<Span, Obstacle> {
    let step = read.coefficient(span.along);
    if read.loaded().next().is_some() || read.loop_terms().any(|(_, other)| other.abs() > step) {
        return Err(Obstacle::Tangled);
    }
    let (low, high) = read.without(span.along.into()).range(&reader.loops).into_inner();
    let moved =
        |own: i64, rest: i64| own.checked_mul(step).and_then(|own| own.checked_add(rest)).ok_or(Obstacle::Tangled);
    // A ragged split counts past the end of its axis, under a guard.
    let digits = digits(written, producer.points(written.loops()).max(extent), &producer.loops);
    let along = digits.and_then(|digits| digits.last().copied()).ok_or(Obstacle::Tangled)?;
    let (weight, scale) = (written.coefficient(along), moved(span.scale, 0)?);
    if scale % weight != 0 {
        return Err(if weight % scale == 0 { Obstacle::Finer(weight / scale) } else { Obstacle::Tangled });
    }
    let (low, high) = (moved(span.low, low)?.div_euclid(weight), moved(span.high, high)?.div_euclid(weight));
    Ok(Span { along, scale: scale / weight, low, high })
}
