//! A guard that can be carried from one assignment to another, by way of the axes of an array that they share.

use einloom_core::DType;

use super::{Access, Assignment, Composer, Index, Loop, LoopId, LoopSet, Node, Variable};

/// It holds where `index`, plus its bounds, is not negative.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mask {
    /// Over loops alone, or over an array's axes, numbered as loops.
    pub index: Index,
    /// In the order of their arrays.
    pub bounds: Vec<Bound>,
}

/// A cell of an `i32` array, clamped to `0..=limit`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bound {
    pub cell: Access,
    pub limit: i64,
}

impl Mask {
    /// A guard of `assignment`, if it has this form.
    pub fn of(guard: &Index, assignment: &Assignment) -> Option<Mask> {
        let index = guard.filter(|variable, _| matches!(variable, Variable::Loop(_)));
        let bounds = guard.terms()[index.terms().len()..].iter().map(|term| {
            let &(Variable::Loaded { node, limit }, 1) = term else { return None };
            let (load @ Node::Load(cell), DType::I32) = &assignment.nodes[node.0] else { return None };
            load.operands().is_empty().then(|| Bound { cell: cell.clone(), limit })
        });
        let mut bounds: Vec<Bound> = bounds.collect::<Option<_>>()?;
        bounds.sort_by_key(|bound| bound.cell.array);
        Some(Mask { index, bounds })
    }

    /// Whether `other` holds wherever this one does, as far as their forms show.
    pub fn implies(&self, other: &Mask) -> bool {
        self.index == other.index && other.bounds.starts_with(&self.bounds)
    }

    /// This mask as a guard of the assignment being built, which then loads its bounds.
    pub fn guard(&self, composer: &mut Composer) -> Index {
        self.bounds.iter().fold(self.index.clone(), |guard, Bound { cell, limit }| {
            let node = composer.add(Node::Load(cell.clone()), DType::I32);
            guard + composer.clamped(node, *limit)
        })
    }

    /// The loops that its bounds vary with.
    pub fn bound_loops(&self) -> LoopSet {
        self.bounds.iter().map(|bound| bound.cell.loops()).collect()
    }

    /// This mask on an array's axes, at the cell with these `indices`, unless it would depend on a loaded one.
    pub fn at(&self, indices: &[Index]) -> Option<Mask> {
        let moved = |index: &Index| {
            let terms = index.loop_terms().map(|(axis, step)| indices[axis.0].clone() * step);
            Some(terms.fold(Index::from(index.offset), |sum, term| sum + term))
                .filter(|moved| moved.loaded().next().is_none())
        };
        self.with(moved(&self.index)?, moved)
    }

    /// A mask on an array's axes that holds at each cell that `indices` reach from a point where this one holds. It is
    /// the inverse of [`at`](Self::at) if the indices tell all that this one depends on.
    pub fn image(&self, indices: &[Index], loops: &[Loop]) -> Option<Mask> {
        let (on_axes, rest) = in_terms_of(&self.index, indices);
        let (least, greatest) = rest.range(loops).into_inner();
        let can_fail = self.index.range(loops).start().saturating_add(greatest.saturating_sub(least)) < 0;
        let exactly = |index: &Index| {
            let (on_axes, rest) = in_terms_of(index, indices);
            Some(on_axes + rest.as_constant()?)
        };
        (can_fail && on_axes.as_constant().is_none()).then(|| self.with(on_axes + greatest, exactly))?
    }

    /// The mask with this `index`, and each index of its bounds changed.
    fn with(&self, index: Index, change: impl Fn(&Index) -> Option<Index>) -> Option<Mask> {
        let mut bounds = self.bounds.clone();
        for index in bounds.iter_mut().flat_map(|bound| &mut bound.cell.indices) {
            *index = change(index)?;
        }
        Some(Mask { index, bounds })
    }
}

/// `index` as a sum of multiples of `indices`, which are numbered as loops, and what is left over.
fn in_terms_of(index: &Index, indices: &[Index]) -> (Index, Index) {
    let (mut on_axes, mut rest) = (Index::default(), index.clone());
    for (axis, along) in indices.iter().enumerate().filter(|(_, along)| along.loaded().next().is_none()) {
        let Some((id, step)) = along.loop_terms().next() else { continue };
        let multiple = rest.coefficient(id).wrapping_div(step);
        let without = rest.clone() - along.clone() * multiple;
        if !without.loops().meets(along.loops()) {
            (on_axes, rest) = (on_axes + Index::from(LoopId(axis)) * multiple, without);
        }
    }
    (on_axes, rest)
}
