//! Lists with a flag for each input or output of a program: which are mapped, perturbed, or not yet known.

/// The items whose mark is set.
pub(crate) fn marked<T: Clone>(items: &[T], marks: &[bool]) -> Vec<T> {
    items.iter().zip(marks).filter(|(_, mark)| **mark).map(|(item, _)| item.clone()).collect()
}

/// Undoes [`marked`]: the next of `items` at each mark, and nothing elsewhere.
pub(crate) fn placed<T>(items: impl IntoIterator<Item = T>, marks: &[bool]) -> Vec<Option<T>> {
    let mut items = items.into_iter();
    marks.iter().map(|&mark| if mark { items.next() } else { None }).collect()
}

/// The next of `set` at each mark, and the next of `unset` elsewhere.
pub(crate) fn merged<T>(
    marks: &[bool],
    set: impl IntoIterator<Item = T>,
    unset: impl IntoIterator<Item = T>,
) -> Vec<T> {
    let (mut set, mut unset) = (set.into_iter(), unset.into_iter());
    let next = |&mark: &bool| if mark { set.next() } else { unset.next() }.expect("there is an item for each mark");
    marks.iter().map(next).collect()
}

pub(crate) fn present<T>(items: &[Option<T>]) -> Vec<bool> {
    items.iter().map(Option::is_some).collect()
}

pub(crate) fn count(marks: &[bool]) -> usize {
    marks.iter().filter(|&&mark| mark).count()
}

pub(crate) fn not(marks: &[bool]) -> Vec<bool> {
    marks.iter().map(|mark| !mark).collect()
}

pub(crate) fn either(left: &[bool], right: &[bool]) -> Vec<bool> {
    left.iter().zip(right).map(|(left, right)| left | right).collect()
}

pub(crate) fn both(left: &[bool], right: &[bool]) -> Vec<bool> {
    left.iter().zip(right).map(|(left, right)| left & right).collect()
}
