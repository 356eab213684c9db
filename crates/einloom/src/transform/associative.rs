//! Prefix folds in a logarithmic number of parallel steps.

use super::Along;
use super::traced::Caller;
use super::vmap::common_extent;
use crate::tree::refill;
use crate::{Tensor, Tree};

/// Every partial fold of `elements` along `axis`, each element's own included.
///
/// `combine(earlier, later)` must be associative, but need not commute. It gets runs of elements along `axis`, and must
/// treat each position alike. To fold from the end, [`flip`](Tensor::flip) the elements and the result.
///
/// # Panics
/// Unless the leaves share their extent along `axis`, and `combine` keeps their structure and types.
///
/// ```
/// # use einloom::prelude::*;
/// // The recurrence `h = a * h + b`, as a composition of affine maps.
/// let steps = (Tensor::from([2, 2, 2]), Tensor::from([1, 0, 1]));
/// let (_, h) = associative_scan(&steps, 0, |(a, b), (c, d)| (a * c, b * c + d));
/// assert_eq!(h.to_vec::<i32>()?, [1, 2, 5]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn associative_scan<T: Tree>(elements: &T, axis: isize, combine: impl Fn(&T, &T) -> T) -> T {
    let caller = Caller::of("associative_scan");
    let axes = Along::from(axis).resolve(caller, "the elements", elements, 0);
    let checked = |earlier: &T, later: &T| {
        let combined = combine(earlier, later);
        caller.require_alike(("the combination", &combined), ("each operand", earlier));
        combined
    };
    prefixes(elements, axis, common_extent(caller, elements, &axes).unwrap_or(0), &checked)
}

/// Folding neighbours in pairs halves the problem, and gives the results at the odd positions. Each of those, with the
/// next element, gives one at an even position.
fn prefixes<T: Tree>(elements: &T, axis: isize, length: usize, combine: &dyn Fn(&T, &T) -> T) -> T {
    if length < 2 {
        return elements.clone();
    }
    let (pairs, later_evens) = (length / 2, (length - 1) / 2);
    let every_other =
        |first, count: usize| elements.map(|leaf| leaf.narrow(axis, first, 2 * count - 1).step_by(axis, 2));
    let odd = prefixes(&combine(&every_other(0, pairs), &every_other(1, pairs)), axis, pairs, combine);
    let mut even = elements.map(|leaf| leaf.narrow(axis, 0, 1));
    if later_evens > 0 {
        let later = combine(&odd.map(|leaf| leaf.narrow(axis, 0, later_evens)), &every_other(2, later_evens));
        even = zip(&even, &later, |first, later| Tensor::concatenate([first, later], axis));
    }
    zip(&even, &odd, |even, odd| interleave(even, odd, axis))
}

fn zip<T: Tree>(left: &T, right: &T, function: impl Fn(&Tensor, &Tensor) -> Tensor) -> T {
    refill(left, &mut left.leaves().into_iter().zip(right.leaves()).map(|(left, right)| function(left, right)))
}

/// Alternates between two runs along `axis`, of which the first may be longer by one.
fn interleave(even: &Tensor, odd: &Tensor, axis: isize) -> Tensor {
    let (pairs, position, mut shape) = (odd.size(axis), odd.axis("associative_scan", axis), odd.shape().to_vec());
    shape[position] *= 2;
    let woven = Tensor::stack([&even.narrow(axis, 0, pairs), odd], position as isize + 1).reshape(shape);
    if even.size(axis) == pairs { woven } else { Tensor::concatenate([&woven, &even.narrow(axis, pairs, 1)], axis) }
}
