//! Affine functions of loop variables: the stuff of projections and guards.

use std::ops::{Add, BitAnd, BitOr, Mul, Neg, RangeInclusive, Sub};

use smallvec::{SmallVec, smallvec};

use super::{Loop, NodeId};

/// A loop of one assignment, by its position there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LoopId(pub usize);

/// A set of an assignment's loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopSet(u128);

impl LoopSet {
    /// Whether `id` is a member.
    pub fn contains(self, id: LoopId) -> bool {
        self.0 >> id.0 & 1 == 1
    }

    /// Whether there is no member.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the sets share a member.
    pub fn meets(self, other: LoopSet) -> bool {
        !(self & other).is_empty()
    }

    /// The members, outermost first.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = LoopId> + Clone {
        (0..(u128::BITS - self.0.leading_zeros()) as usize).map(LoopId).filter(move |&id| self.contains(id))
    }
}

impl From<LoopId> for LoopSet {
    fn from(id: LoopId) -> LoopSet {
        LoopSet(1 << id.0)
    }
}

impl<T: Into<LoopSet>> FromIterator<T> for LoopSet {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> LoopSet {
        parts.into_iter().fold(LoopSet::default(), |set, part| set | part.into())
    }
}

impl BitOr for LoopSet {
    type Output = LoopSet;

    fn bitor(self, other: LoopSet) -> LoopSet {
        LoopSet(self.0 | other.0)
    }
}

impl BitAnd for LoopSet {
    type Output = LoopSet;

    fn bitand(self, other: LoopSet) -> LoopSet {
        LoopSet(self.0 & other.0)
    }
}

impl Sub for LoopSet {
    type Output = LoopSet;

    fn sub(self, other: LoopSet) -> LoopSet {
        LoopSet(self.0 & !other.0)
    }
}

/// What an index may vary with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Variable {
    /// A loop's counter.
    Loop(LoopId),
    /// An integer computed at run time, clamped to `0..=limit`: a gather's start, or a symbolic extent.
    Loaded {
        /// The integer.
        node: NodeId,
        /// The greatest value that the variable takes.
        limit: i64,
    },
}

impl Variable {
    /// The values that it can take.
    pub fn range(self, loops: &[Loop]) -> RangeInclusive<i64> {
        match self {
            Variable::Loop(id) => 0..=(loops[id.0].extent as i64 - 1).max(0),
            Variable::Loaded { limit, .. } => 0..=limit,
        }
    }
}

/// `offset + Σ coefficient * variable`. As a guard, it holds where it is not negative.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    /// Sorted by variable, with no coefficient of zero.
    terms: SmallVec<[(Variable, i64); 1]>,
    /// The value where every variable is zero.
    pub offset: i64,
}

impl Index {
    /// The variables, with their coefficients.
    pub fn terms(&self) -> &[(Variable, i64)] {
        &self.terms
    }

    /// The loops that appear directly, with their coefficients.
    pub fn loop_terms(&self) -> impl Iterator<Item = (LoopId, i64)> + Clone {
        self.terms.iter().filter_map(|&(variable, coefficient)| match variable {
            Variable::Loop(id) => Some((id, coefficient)),
            Variable::Loaded { .. } => None,
        })
    }

    /// The loops that appear directly.
    pub fn loops(&self) -> LoopSet {
        self.loop_terms().map(|(id, _)| id).collect()
    }

    /// The loops that the value varies with, given those that each node does.
    pub fn loops_behind(&self, dependencies: &[LoopSet]) -> LoopSet {
        self.loaded().map(|node| dependencies[node.0]).chain([self.loops()]).collect()
    }

    /// The nodes whose values appear.
    pub fn loaded(&self) -> impl Iterator<Item = NodeId> {
        self.terms.iter().filter_map(|&(variable, _)| match variable {
            Variable::Loop(_) => None,
            Variable::Loaded { node, .. } => Some(node),
        })
    }

    /// How far one step of a loop moves the index.
    pub fn coefficient(&self, id: LoopId) -> i64 {
        self.loop_terms().find(|&(other, _)| other == id).map_or(0, |(_, coefficient)| coefficient)
    }

    /// The value, if nothing varies.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.offset)
    }

    /// The same offset with only some of the terms.
    pub fn filter(&self, keep: impl Fn(Variable, i64) -> bool) -> Index {
        let terms = self.terms.iter().copied().filter(|&(variable, coefficient)| keep(variable, coefficient));
        Index { terms: terms.collect(), offset: self.offset }
    }

    /// The index with these loops at zero.
    pub fn without(&self, loops: LoopSet) -> Index {
        self.filter(|variable, _| !matches!(variable, Variable::Loop(id) if loops.contains(id)))
    }

    /// The index with each variable replaced.
    pub fn substitute(&self, mut replace: impl FnMut(Variable) -> Index) -> Index {
        let terms = self.terms.iter().map(|&(variable, coefficient)| replace(variable) * coefficient);
        terms.fold(Index::from(self.offset), Add::add)
    }

    /// The index divided by `divisor`, which divides its offset and all its coefficients.
    pub fn divide(mut self, divisor: i64) -> Index {
        self.terms.iter_mut().for_each(|(_, coefficient)| *coefficient /= divisor);
        self.offset /= divisor;
        self
    }

    /// The least and greatest values, given those of each variable.
    pub fn range_with(&self, mut range: impl FnMut(Variable) -> RangeInclusive<i64>) -> RangeInclusive<i64> {
        let (mut least, mut greatest) = (self.offset, self.offset);
        for &(variable, coefficient) in &self.terms {
            let (first, last) = range(variable).into_inner();
            let ends = [first, last].map(|end| end.saturating_mul(coefficient));
            least = least.saturating_add(ends[0].min(ends[1]));
            greatest = greatest.saturating_add(ends[0].max(ends[1]));
        }
        least..=greatest
    }

    /// The least and greatest values over `loops`.
    pub fn range(&self, loops: &[Loop]) -> RangeInclusive<i64> {
        self.range_with(|variable| variable.range(loops))
    }

    /// The two guards that keep the index in `0..extent`.
    pub fn within(&self, extent: usize) -> [Index; 2] {
        [self.clone(), -self.clone() + (extent as i64 - 1)]
    }

    /// Those guards of [`within`](Self::within) that can fail somewhere in `loops`.
    pub fn escapes(&self, extent: usize, loops: &[Loop]) -> impl Iterator<Item = Index> {
        self.within(extent).into_iter().filter(|guard| *guard.range(loops).start() < 0)
    }

    /// Whether this guard holds wherever `other` does, as far as their forms show.
    pub fn follows_from(&self, other: &Index) -> bool {
        self.terms == other.terms && self.offset >= other.offset
    }
}

impl From<i64> for Index {
    fn from(offset: i64) -> Index {
        Index { terms: SmallVec::new(), offset }
    }
}

impl From<Variable> for Index {
    fn from(variable: Variable) -> Index {
        Index { terms: smallvec![(variable, 1)], offset: 0 }
    }
}

impl From<LoopId> for Index {
    fn from(id: LoopId) -> Index {
        Variable::Loop(id).into()
    }
}

// Arithmetic wraps: a huge stride or padding can overflow only in an index that no iteration takes.
impl<T: Into<Index>> Add<T> for Index {
    type Output = Index;

    fn add(mut self, other: T) -> Index {
        let other = other.into();
        for (variable, coefficient) in other.terms {
            match self.terms.binary_search_by_key(&variable, |term| term.0) {
                Ok(position) => self.terms[position].1 = self.terms[position].1.wrapping_add(coefficient),
                Err(position) => self.terms.insert(position, (variable, coefficient)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self.offset = self.offset.wrapping_add(other.offset);
        self
    }
}

impl<T: Into<Index>> Sub<T> for Index {
    type Output = Index;

    fn sub(self, other: T) -> Index {
        self + -other.into()
    }
}

impl Mul<i64> for Index {
    type Output = Index;

    fn mul(mut self, factor: i64) -> Index {
        self.terms.iter_mut().for_each(|(_, coefficient)| *coefficient = coefficient.wrapping_mul(factor));
        self.terms.retain(|term| term.1 != 0);
        self.offset = self.offset.wrapping_mul(factor);
        self
    }
}

impl Neg for Index {
    type Output = Index;

    fn neg(self) -> Index {
        self * -1
    }
}

/// The row-major position of `indices` in a box of `extents`.
pub fn linear(indices: &[Index], extents: &[usize]) -> Index {
    indices.iter().zip(extents).fold(Index::default(), |outer, (index, &extent)| outer * extent as i64 + index.clone())
}
