//! Fusion into cache. Going from the last assignment to the first, a producer joins the group of its first reader if
//! they can be cut into the same tiles: each task then computes just the region that its readers ask for.

use std::cmp::Reverse;
use std::rc::Rc;

use einloom_loops::{
    ArrayId, Arrays, Assignment, Contraction, Effects, Kernel, LoopKind, LoopSet, Origin, Statement, Table,
    writer_counts,
};

use super::span::{SharedAxis, Span};
use super::tile::Tiling;

/// Longer chains gain nothing more, and the bound keeps compiling linear.
pub(super) const MAX_MEMBERS: usize = 32;
/// A join looks ahead to the producers of so many of the largest operands, as a product has two.
const FORESEEN: usize = 2;
/// A producer whose results are this much smaller than an operand moves only so many kernels on.
const SHRINKING: usize = 8;
const NEAR: usize = 4;

/// An assignment in a group.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub assignment: Rc<Assignment>,
    /// The arrays that it writes and only the group reads. They never exist whole.
    pub scratch: Vec<ArrayId>,
    pub cycles: f64,
    pub contraction: Option<Contraction>,
    /// The time that its joining was estimated to save.
    pub saving: f64,
}

/// The assignments of one kernel.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The last to run comes first.
    pub members: Vec<Member>,
    /// Outermost first.
    pub axes: Vec<SharedAxis>,
    pub tiling: Tiling,
    /// Why its last assignment is not in its first reader's group, if it has such a reader.
    pub refusal: Option<Refusal>,
    /// Its kernel and that one's arguments, if it has been made already. Nothing can then join it.
    pub kernel: Option<(Kernel, Vec<ArrayId>)>,
}

/// Why a producer stays out of a group.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    /// Others write parts of its results.
    SharesResults,
    /// It must share tiles with both a short cut and the correction of that.
    Corrects,
    /// Just one of the two runs only if a guard is in doubt, and that must have no say in the other's tiles.
    Idle,
    Full,
    /// It would move behind the copy that starts an update of an operand, which could then not work in place.
    Overwritten,
    /// It would move behind other kernels, and keep operands until then that are far larger than its results.
    Retains,
    /// The estimated times, and along how many axes the two could be cut together.
    Slower {
        together: f64,
        apart: f64,
        axes: usize,
    },
    /// Joining would save time, but the producer of an operand would lose more with the axes that it costs.
    Strands {
        saving: f64,
        operand: ArrayId,
        loss: f64,
    },
}

/// Gives a group's best tiling, whose estimate decides what joins it.
pub(crate) type Tiler<'a> = &'a dyn Fn(&Group) -> Tiling;

/// Gathers scheduled assignments into groups.
pub(crate) fn group<Body>(
    statements: Vec<Statement<Assignment, Body>>,
    arrays: &Arrays,
    tiler: Tiler<'_>,
) -> Vec<Statement<Group, Body>> {
    let alone = statements.into_iter().map(|each| each.map(|assignment| Group::new(assignment, tiler), |body| body));
    regroup(alone.collect(), arrays, tiler)
}

/// The same, for assignments that are groups of one.
pub(crate) fn regroup<Body>(
    statements: Vec<Statement<Group, Body>>,
    arrays: &Arrays,
    tiler: Tiler<'_>,
) -> Vec<Statement<Group, Body>> {
    let (writers, mut producers) = (writer_counts(arrays, &statements), arrays.table(None));
    for (position, statement) in statements.iter().enumerate() {
        statement.writes().into_iter().for_each(|array| producers[array] = Some(position));
    }
    let (waiting, readers, copies) = (statements, arrays.table(None), arrays.table(0));
    let mut grouping = Grouping { arrays, tiler, writers, producers, readers, copies, waiting, placed: Vec::new() };
    while let Some(statement) = grouping.waiting.pop() {
        grouping.place(statement);
    }
    grouping.placed.into_iter().rev().collect()
}

struct Grouping<'a, Body> {
    arrays: &'a Arrays,
    tiler: Tiler<'a>,
    writers: Table<usize>,
    /// The position in `waiting` of each array's last writer.
    producers: Table<Option<usize>>,
    /// The positions in `placed` of the first and the last reader of each array.
    readers: Table<Option<(usize, usize)>>,
    /// The position in `placed` of each array's next copy.
    copies: Table<usize>,
    /// The statements that have yet to be placed, with each assignment as a group of one.
    waiting: Vec<Statement<Group, Body>>,
    /// The others, last first.
    placed: Vec<Statement<Group, Body>>,
}

impl<Body> Grouping<'_, Body> {
    fn place(&mut self, mut statement: Statement<Group, Body>) {
        let (reads, mut position) = (statement.reads(), self.placed.len());
        if let Statement::Compute(alone) = &mut statement
            && let Some(reader) = self.first_reader(alone)
            && let Statement::Compute(group) = &self.placed[reader]
        {
            match self.join(group, alone, reader) {
                Ok(joint) => (self.placed[reader], position) = (Statement::Compute(joint), reader),
                Err(refusal) => alone.refusal = Some(refusal),
            }
        }
        if let Statement::Copy { source, .. } = statement {
            self.copies[source] = position;
        }
        if position == self.placed.len() {
            self.placed.push(statement);
        }
        for array in reads {
            let (first, last) = self.readers[array].unwrap_or((position, position));
            self.readers[array] = Some((first.max(position), last.min(position)));
        }
    }

    fn first_reader(&self, producer: &Group) -> Option<usize> {
        producer.writes().into_iter().filter_map(|array| Some(self.readers[array]?.0)).max()
    }

    /// The group at `position` with `alone` in it, if that is faster for them and for the producers that are still to come.
    fn join(&self, group: &Group, alone: &Group, position: usize) -> Result<Group, Refusal> {
        if alone.reads().into_iter().any(|array| self.copies[array] > position) {
            return Err(Refusal::Overwritten);
        } else if self.retains(alone, position) {
            return Err(Refusal::Retains);
        }
        let mut joint = self.merged(group, alone, position)?;
        joint.tiling = (self.tiler)(&joint);
        let (together, apart) = (joint.tiling.cycles, group.tiling.cycles + alone.tiling.cycles);
        if together >= apart {
            return Err(Refusal::Slower { together, apart, axes: joint.axes.len() });
        }
        let (saving, mut loss) = (apart - together, 0.0);
        for (part, own) in [(alone, self.placed.len()), (group, position)] {
            if joint.pieces() >= part.pieces() {
                continue;
            }
            // A producer can hardly lose more than its own time.
            for (operand, producer) in self.upcoming(part, own).filter(|(_, it)| it.tiling.cycles > saving) {
                loss += self.loss(producer, (part, own), (&joint, position));
                if loss > saving {
                    return Err(Refusal::Strands { saving, operand, loss });
                }
            }
        }
        joint.members[group.members.len()].saving = saving;
        Ok(joint)
    }

    fn retains(&self, alone: &Group, position: usize) -> bool {
        let bytes = |array: ArrayId| self.arrays[array].ty.bytes();
        let would_end = |&array: &ArrayId| {
            self.producers[array].is_some() && self.readers[array].is_none_or(|(_, last)| last > position)
        };
        let kept = alone.reads().into_iter().filter(would_end).map(bytes).max().unwrap_or(0);
        self.placed.len() - position > NEAR && kept / SHRINKING > alone.writes().into_iter().map(bytes).sum()
    }

    /// The largest temporaries that the group at `position` reads first, with their producers, which have yet to ask to join it.
    fn upcoming(&self, group: &Group, position: usize) -> impl Iterator<Item = (ArrayId, &Group)> {
        let mut operands = group.reads();
        operands.retain(|&array| self.readers[array].is_none_or(|(first, _)| first <= position));
        operands.sort_unstable_by_key(|&array| (Reverse(self.arrays[array].ty.bytes()), array));
        operands.dedup();
        let with_producer = |array: ArrayId| match self.waiting.get(self.producers[array]?)? {
            Statement::Compute(producer) => Some((array, producer)),
            _ => None,
        };
        operands.into_iter().filter_map(with_producer).take(FORESEEN)
    }

    /// How much less `producer` would save by joining a joint group than a part of it. Each comes with its position.
    fn loss(&self, producer: &Group, part: (&Group, usize), joint: (&Group, usize)) -> f64 {
        let Ok(with_part) = self.merged(part.0, producer, part.1) else { return 0.0 };
        let with_joint = self.merged(joint.0, producer, joint.1).ok();
        if with_joint.as_ref().is_some_and(|with_joint| with_joint.pieces() >= with_part.pieces()) {
            return 0.0;
        }
        let saving = |group: &Group, with: &Group| {
            (group.tiling.cycles + producer.tiling.cycles - (self.tiler)(with).cycles).max(0.0)
        };
        match saving(part.0, &with_part) {
            0.0 => 0.0,
            most => (most - with_joint.map_or(0.0, |with_joint| saving(joint.0, &with_joint))).max(0.0),
        }
    }

    /// The group at `position` with a group of one in it, and no tiling yet.
    fn merged(&self, group: &Group, alone: &Group, position: usize) -> Result<Group, Refusal> {
        let (mut producer, mut written) = (alone.members[0].clone(), alone.writes());
        let [doubt, own_doubt] = [group, alone].map(|group| group.members[0].assignment.fallback());
        if written.iter().any(|&array| self.writers[array] > 1) {
            return Err(Refusal::SharesResults);
        } else if self.arrays.corrects_rows(&producer.assignment) {
            return Err(Refusal::Corrects);
        } else if doubt.is_some_and(LoopSet::is_empty) != own_doubt.is_some_and(LoopSet::is_empty) {
            return Err(Refusal::Idle);
        } else if group.members.len() == MAX_MEMBERS || group.kernel.is_some() || alone.kernel.is_some() {
            return Err(Refusal::Full);
        }
        written.retain(|&array| {
            let is_private = self.readers[array].is_none_or(|readers| readers == (position, position));
            self.arrays[array].origin == Origin::Temporary && is_private
        });
        written.sort_unstable();
        written.dedup();
        producer.scratch = written;
        if own_doubt.is_some() && doubt.is_none() {
            producer.cycles = 0.0;
        }
        let mut axes: Vec<SharedAxis> = Vec::new();
        for axis in &group.axes {
            let along = |axis: &SharedAxis| axis.spans[group.members.len()].along;
            let free = |axis: &SharedAxis| axes.iter().all(|other| along(other) != along(axis));
            axes.extend(group.extended(axis, &producer, self.arrays).filter(free));
        }
        let members = group.members.iter().cloned().chain([producer]).collect();
        Ok(Group { members, axes, tiling: Tiling::default(), refusal: group.refusal, kernel: None })
    }
}

impl Group {
    pub fn new(assignment: Assignment, tiler: Tiler<'_>) -> Group {
        let axes = (assignment.loops_of(LoopKind::Independent).iter())
            .map(|along| SharedAxis {
                extent: assignment.extent(along),
                spans: vec![Span { along, scale: 1, low: 0, high: 0 }],
            })
            .collect();
        let mut group = Group { axes, ..Group::of([assignment]) };
        group.tiling = tiler(&group);
        group
    }

    /// Some assignments, in the order that they run, with no axes to cut them along.
    pub fn of(assignments: impl IntoIterator<Item = Assignment, IntoIter: DoubleEndedIterator>) -> Group {
        let member = |assignment: Assignment| {
            let (cycles, contraction) = (assignment.likely().cycles(), Contraction::of(&assignment));
            Member { assignment: Rc::new(assignment), scratch: Vec::new(), cycles, contraction, saving: 0.0 }
        };
        let members = assignments.into_iter().rev().map(member).collect();
        Group { members, axes: Vec::new(), tiling: Tiling::default(), refusal: None, kernel: None }
    }

    /// About how many cycles the whole takes on one core.
    pub fn cycles(&self) -> f64 {
        self.members.iter().map(|member| member.cycles).sum()
    }

    /// How many tiles it has at the finest.
    fn pieces(&self) -> usize {
        self.axes.iter().fold(1, |pieces, axis| pieces.saturating_mul(axis.extent))
    }
}

impl Effects for Group {
    fn reads(&self) -> Vec<ArrayId> {
        self.members.iter().flat_map(|member| member.assignment.reads()).collect()
    }

    fn writes(&self) -> Vec<ArrayId> {
        self.members.iter().flat_map(|member| member.assignment.writes()).collect()
    }
}
