//! Joins that are faster by the cost model, and yet refused. The model sees only the members so far, and each of these
//! would cost a producer that has still to come its tiles.

use einloom_loops::{ArrayId, Arrays, Effects, LoopKind, Origin, SHORT_LOOP};

use super::cost::TASK_CYCLES;
use super::group::{Group, Member};

/// A fold with this many results is worth sharing among cores.
const STRANDED_RESULTS: usize = 128;

impl Group {
    /// Whether the latest member, which could be cut as `alone` can, had better stay out for its producers' sake.
    pub(super) fn strands_producers(&self, alone: &Group, arrays: &Arrays) -> bool {
        self.strands_cores(alone) || self.strands_factors(arrays) || self.strands_terms(arrays)
    }

    /// Whether the group cannot be cut, though the latest member alone is worth sharing among cores.
    fn strands_cores(&self, alone: &Group) -> bool {
        let is_long = self.members.last().is_some_and(|latest| latest.cycles >= TASK_CYCLES);
        self.axes.is_empty() && !alone.axes.is_empty() && is_long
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
}
