//! Fusion into cache. Going from the last assignment to the first, a producer joins the group of its first reader if
//! they can be cut into the same tiles: each task then computes just the region that its readers ask for.

use einloom_loops::{
    ArrayId, Arrays, Assignment, Contraction, Effects, LoopKind, LoopSet, Origin, Statement, Table, writer_counts,
};

use super::span::{SharedAxis, Span};
use super::tile::Tiling;

/// Longer chains gain nothing more, and the bound keeps compiling linear.
const MAX_MEMBERS: usize = 32;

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
                if writes.iter().all(|&array| writers[array] == 1) && !arrays.corrects_rows(&producer) =>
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
        // What runs wholly or not at all has no say in the tiles of what always runs.
        let is_idle = |group: &Group| group.members[0].assignment.fallback().is_some_and(LoopSet::is_empty);
        if self.members.len() == MAX_MEMBERS || is_idle(self) != is_idle(&alone) {
            return Some(alone);
        }
        let mut producer = Member { scratch, ..alone.members.remove(0) };
        let cycles = producer.cycles;
        if producer.assignment.fallback().is_some() && self.members[0].assignment.fallback().is_none() {
            producer.cycles = 0.0;
        }
        let mut axes: Vec<SharedAxis> = Vec::new();
        for axis in &self.axes {
            let along = |axis: &SharedAxis| axis.spans[self.members.len()].along;
            let free = |axis: &SharedAxis| axes.iter().all(|other| along(other) != along(axis));
            axes.extend(self.extended(axis, &producer, arrays).filter(free));
        }

        let before = std::mem::replace(&mut self.axes, axes);
        self.members.push(producer);
        let tiling = tiler(self);
        if tiling.cycles < self.tiling.cycles + alone.tiling.cycles && !self.strands_producers(&alone, arrays) {
            self.tiling = tiling;
            return None;
        }
        self.axes = before;
        alone.members.extend(self.members.pop().map(|producer| Member { scratch: Vec::new(), cycles, ..producer }));
        Some(alone)
    }
}
