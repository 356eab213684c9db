//! What can be written between NumPy's square brackets, as Rust values.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use einloom_core::{Integer, Number};

use super::{AsIndices, Indices};
use crate::Tensor;
use crate::error::{misuse, require};

/// An [`Index`] of several entries, written as in NumPy.
///
/// | NumPy | Here |
/// |---|---|
/// | `x[1, -1]` | `x.index(ix![1, -1])` |
/// | `x[1:-1, :]` | `x.index(ix![1..-1, ..])` |
/// | `x[::2, 5:1:-1]` | `x.index(ix![..;2, 5..1;-1])` |
/// | `x[..., None]` | `x.index(ix![..., None])` |
/// | `x[rows, [0, 2]]` | `x.index(ix![&rows, [0, 2]])` |
#[macro_export]
macro_rules! ix {
    (@[$($done:expr,)*]) => {{
        // A range such as `1..-1` is empty only as an iterator.
        #[allow(clippy::reversed_empty_ranges)]
        let entries: [$crate::IndexEntry; _] = [$($done),*];
        <$crate::Index as ::core::iter::FromIterator<_>>::from_iter(entries)
    }};
    (@[$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done,)* $crate::IndexEntry::ELLIPSIS,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] None $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done,)* $crate::IndexEntry::NEW_AXIS,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $entry:expr $(; $step:expr)? $(, $($rest:tt)*)?) => {
        $crate::ix!(@[$($done,)* $crate::IndexEntry::from($entry)$(.step($step))?,] $($($rest)*)?)
    };
    (@$($malformed:tt)*) => {
        ::core::compile_error!("an index entry is `...`, `None`, an expression, or `range;step`")
    };
    ($($entries:tt)*) => {
        $crate::ix!(@[] $($entries)*)
    };
}

/// A list of entries, which applies to a tensor's axes from the first. Axes that are left over are taken whole.
///
/// Write one with [`ix!`](crate::ix), or collect it from [`IndexEntry`] values.
#[derive(Clone, Debug)]
pub struct Index(pub(super) Vec<Entry>);

/// One entry of an [`Index`].
///
/// | From | Selects |
/// |---|---|
/// | An integer | One position, and drops the axis. A negative one counts from the end; one outside panics |
/// | A range of integers | Those positions. Negative bounds count from the end, and the range is cut to the axis |
/// | A tensor, an array or a slice of integers | A position for each element. All such entries broadcast together. One outside is an error |
/// | [`Indices`] | The same, but one outside is [clamped](Tensor::clamped) or [skipped](Tensor::skipping) |
/// | A tensor, an array or a slice of bools | The positions where it is true, along as many axes as it has |
#[derive(Clone, Debug)]
pub struct IndexEntry(Entry);

#[derive(Clone, Debug)]
pub(super) enum Entry {
    Position(i128),
    Slice(Slice),
    Tensor(Indices),
    Span { start: Indices, len: usize },
    NewAxis,
    Ellipsis,
}

/// Python's slice, but that its end may be included.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slice {
    start: Option<i128>,
    end: Bound<i128>,
    step: isize,
}

/// Evenly spaced positions along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    /// The least of them.
    pub(super) first: usize,
    pub(super) len: usize,
    pub(super) stride: usize,
    /// Whether they are taken from the greatest down.
    pub(super) reversed: bool,
}

impl IndexEntry {
    /// A new axis of extent one: `None` in [`ix!`](crate::ix).
    pub const NEW_AXIS: IndexEntry = IndexEntry(Entry::NewAxis);

    /// As many whole axes as the other entries leave: `...` in [`ix!`](crate::ix).
    pub const ELLIPSIS: IndexEntry = IndexEntry(Entry::Ellipsis);

    /// The `len` positions from an integer scalar `start` on, which need not be known until the program runs.
    /// One that does not fit is an error, unless its start is [clamped](Tensor::clamped), or it is wholly
    /// [skipped](Tensor::skipping).
    #[track_caller]
    pub fn span(start: &impl AsIndices, len: usize) -> IndexEntry {
        let start = start.to_indices();
        require!("span", start.tensor.rank() == 0, "the start must be a scalar, not {}", start.tensor.ty());
        IndexEntry(Entry::Span { start, len })
    }

    /// Every `step`-th position of a range: `range;step` in [`ix!`](crate::ix). As in NumPy, a negative step goes
    /// down from the range's start.
    #[track_caller]
    pub fn step(self, step: impl Integer) -> IndexEntry {
        let step = step.to_offset();
        require!("index", step != 0, "a step cannot be zero");
        match self.0 {
            Entry::Slice(slice) => IndexEntry(Entry::Slice(Slice { step, ..slice })),
            _ => misuse("index", "only a range takes a step"),
        }
    }

    fn range<T: Copy>(range: impl RangeBounds<T>, widen: fn(T) -> i128) -> IndexEntry {
        let start = match range.start_bound() {
            Bound::Included(&start) | Bound::Excluded(&start) => Some(widen(start)),
            Bound::Unbounded => None,
        };
        IndexEntry(Entry::Slice(Slice { start, end: range.end_bound().cloned().map(widen), step: 1 }))
    }
}

impl Slice {
    pub(super) fn along(self, extent: usize) -> Run {
        let (extent, step) = (extent as i128, self.step as i128);
        let wrap = |bound: i128| if bound < 0 { bound + extent } else { bound };
        // The first position that a walk can visit, and the one just past its last.
        let (entry, exit) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
        let cut = |bound: i128| bound.clamp(entry.min(exit), entry.max(exit));
        let start = self.start.map_or(entry, |start| cut(wrap(start)));
        let end = match self.end {
            Bound::Included(end) => cut(wrap(end) + step.signum()),
            Bound::Excluded(end) => cut(wrap(end)),
            Bound::Unbounded => exit,
        };
        match (((end - start) * step.signum()).max(0) as usize).div_ceil(self.step.unsigned_abs()) {
            0 => Run::dense(0, 0),
            1 => Run::dense(start as usize, 1),
            len => {
                let first = start.min(start + (len as i128 - 1) * step) as usize;
                Run { first, len, stride: self.step.unsigned_abs(), reversed: step < 0 }
            }
        }
    }
}

impl Run {
    pub(super) fn dense(first: usize, len: usize) -> Run {
        Run { first, len, stride: 1, reversed: false }
    }

    /// The position after the greatest.
    pub(super) fn limit(self) -> usize {
        self.first + (self.len * self.stride).saturating_sub(self.stride - 1)
    }
}

macro_rules! from_integers {
    ($($integer:ty)*) => {$(
        impl From<$integer> for IndexEntry {
            fn from(position: $integer) -> IndexEntry {
                IndexEntry(Entry::Position(position as i128))
            }
        }
        from_integers!(@ranges $integer: Range RangeFrom RangeTo RangeInclusive RangeToInclusive);
    )*};
    (@ranges $integer:ty: $($range:ident)*) => {$(
        impl From<$range<$integer>> for IndexEntry {
            fn from(range: $range<$integer>) -> IndexEntry {
                IndexEntry::range(range, |bound: $integer| bound as i128)
            }
        }
    )*};
}

from_integers!(i32 i64 isize u32 u64 usize);

impl From<RangeFull> for IndexEntry {
    fn from(range: RangeFull) -> IndexEntry {
        IndexEntry::range(range, |bound| bound)
    }
}

macro_rules! from_indices {
    ($($indices:ty),*) => {$(
        impl From<$indices> for IndexEntry {
            fn from(indices: $indices) -> IndexEntry {
                IndexEntry(Entry::Tensor(indices.to_indices()))
            }
        }
    )*};
}

from_indices!(Tensor, &Tensor, Indices, &Indices);

macro_rules! from_lists {
    ($([$($parameters:tt)*] $list:ty),*) => {$(
        impl<T: Number, $($parameters)*> From<$list> for IndexEntry {
            fn from(elements: $list) -> IndexEntry {
                Tensor::from_slice([elements.len()], &elements[..]).into()
            }
        }
    )*};
}

from_lists!([const LEN: usize] [T; LEN], [] &[T], [] &Vec<T>);

impl<T: Into<IndexEntry>> From<T> for Index {
    fn from(entry: T) -> Index {
        Index::from_iter([entry.into()])
    }
}

impl FromIterator<IndexEntry> for Index {
    fn from_iter<I: IntoIterator<Item = IndexEntry>>(entries: I) -> Index {
        Index(entries.into_iter().map(|entry| entry.0).collect())
    }
}
