//! The ways to see a sum's loops as those of a batch of matrices, and whether an array then lies as a library needs.

use std::cmp::Reverse;

use einloom_loops::{Access, Assignment, Index, LoopId, LoopSet};

use super::sum::Sum;

/// A side is cut into a batch only if that leaves matrices of so many rows, since lower ones waste a library's tiles.
const MIN_CUT_SIDE: usize = 64;

/// The loops in each role, outermost first. Those of a role count as one.
#[derive(Clone)]
pub(super) struct Roles<'a> {
    assignment: &'a Assignment,
    pub batch: Vec<LoopId>,
    /// The rows, and the columns.
    pub sides: [Vec<LoopId>; 2],
    pub terms: Vec<LoopId>,
}

impl<'a> Roles<'a> {
    /// The plainest first. A side's loops are in the order of the result or of its factor, and the outermost may join the
    /// batch, which then shares the other factor. `position` tells where an access is in its array.
    pub fn all(sum: &Sum<'a>, position: &dyn Fn(&Access) -> Index) -> Vec<Roles<'a>> {
        let list = |loops: LoopSet| Vec::from_iter(loops.iter());
        let (assignment, batch, sides, terms) = (sum.assignment, list(sum.batch), sum.sides.map(list), list(sum.terms));
        let as_result = Roles { assignment, batch, sides, terms };
        let mut as_factors = as_result.clone();
        for (side, source) in as_factors.sides.iter_mut().zip(sum.sources.map(position)) {
            side.sort_by_key(|&id| Reverse(source.coefficient(id)));
        }
        let whole = [as_result, as_factors];
        let cut = Vec::from_iter(whole.iter().flat_map(|roles| [roles.cut(0), roles.cut(1)]).flatten());
        whole.into_iter().chain(cut).collect()
    }

    fn cut(&self, side: usize) -> Option<Roles<'a>> {
        let mut cut = self.clone();
        cut.batch.push(cut.sides[side].remove(0));
        (self.extent(&cut.sides[side]) >= MIN_CUT_SIDE).then_some(cut)
    }

    /// The batch, the rows, the columns and the terms.
    pub fn in_order(&self) -> [&[LoopId]; 4] {
        [&self.batch, &self.sides[0], &self.sides[1], &self.terms]
    }

    /// The extent of each of those.
    pub fn extents(&self) -> [usize; 4] {
        self.in_order().map(|loops| self.extent(loops))
    }

    /// The strides of a factor at this position, if it lies as matrices do.
    pub fn factor_strides(&self, side: usize, position: &Index) -> Option<[usize; 3]> {
        let [batch, rows, columns, terms] = self.in_order();
        self.strides(position, if side == 0 { [batch, rows, terms] } else { [batch, terms, columns] })
    }

    /// The same for the result, whose rows must be contiguous.
    pub fn result_strides(&self, position: &Index) -> Option<[usize; 3]> {
        let [batch, rows, columns, _] = self.in_order();
        self.strides(position, [batch, rows, columns]).filter(|strides| strides[2] == 1)
    }

    fn strides(&self, position: &Index, axes: [&[LoopId]; 3]) -> Option<[usize; 3]> {
        let [between, down, across] = axes.map(|loops| self.stride(position, loops));
        let (strides, [_, rows, columns]) = ([between?, down?, across?], axes.map(|loops| self.extent(loops)));
        (strides[2] == 1 && strides[1] >= columns || strides[1] == 1 && strides[2] >= rows).then_some(strides)
    }

    /// How far `position` moves with each step of some loops, if it steps through them as through one.
    fn stride(&self, position: &Index, loops: &[LoopId]) -> Option<usize> {
        let span = |id: LoopId| position.coefficient(id).wrapping_mul(self.assignment.extent(id) as i64);
        let is_even = loops.windows(2).all(|pair| position.coefficient(pair[0]) == span(pair[1]));
        usize::try_from(loops.last().map_or(0, |&id| position.coefficient(id))).ok().filter(|_| is_even)
    }

    fn extent(&self, loops: &[LoopId]) -> usize {
        self.assignment.points(loops.iter().copied().collect())
    }
}
