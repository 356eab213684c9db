//! Labels, which are numbered, and sets of them.

use std::ops::{BitAnd, BitOr, Sub};

/// A loop of the sum: an index into the list of extents.
pub(super) type Label = usize;

/// The most labels in a spec, each axis of a row counted.
pub(super) const MAX_LABELS: usize = u128::BITS as usize;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Labels(u128);

impl Labels {
    pub(super) fn contains(self, label: Label) -> bool {
        self.0 >> label & 1 == 1
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn iter(mut self) -> impl Iterator<Item = Label> {
        std::iter::from_fn(move || {
            let label = self.0.trailing_zeros() as Label;
            self.0 &= self.0.checked_sub(1)?;
            Some(label)
        })
    }

    /// The number of points that these labels span. It is a float, since it may be past any integer's range.
    pub(super) fn size(self, extents: &[usize]) -> f64 {
        self.iter().map(|label| extents[label] as f64).product()
    }
}

impl FromIterator<Label> for Labels {
    fn from_iter<I: IntoIterator<Item = Label>>(labels: I) -> Labels {
        Labels(labels.into_iter().fold(0, |set, label| set | 1 << label))
    }
}

impl BitOr for Labels {
    type Output = Labels;

    fn bitor(self, other: Labels) -> Labels {
        Labels(self.0 | other.0)
    }
}

impl BitAnd for Labels {
    type Output = Labels;

    fn bitand(self, other: Labels) -> Labels {
        Labels(self.0 & other.0)
    }
}

impl Sub for Labels {
    type Output = Labels;

    fn sub(self, other: Labels) -> Labels {
        Labels(self.0 & !other.0)
    }
}
