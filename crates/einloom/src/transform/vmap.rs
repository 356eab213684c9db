//! Functions of one example, applied to many at once.

use einloom_graph::batching;

use super::Along;
use super::traced::{Caller, Traced, at, described};
use crate::tree::refill;
use crate::{Tensor, Tree};

/// The function that applies `function` to each slice along the first axis of every leaf, and stacks the results.
///
/// There is no loop: each op becomes one op on all the slices. What the closure captures is shared by them all.
///
/// # Panics
/// The returned function panics unless every leaf has a first axis, and all of one extent.
///
/// ```
/// # use einloom::prelude::*;
/// let w = Tensor::scalar(2.0f32);
/// let per_example = vmap(|x: &Tensor| grad(|w: &Tensor| w * w * x)(&w));
/// assert_eq!(per_example(&Tensor::from([1.0f32, 10.0])).to_vec::<f32>()?, [4.0, 40.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn vmap<A: Tree, R: Tree>(function: impl Fn(&A) -> R) -> impl Fn(&A) -> R {
    vmap_along(function, 0, 0)
}

/// As [`vmap`], along chosen axes of the argument and of the result.
///
/// A leaf of the argument whose axis is `None` is passed whole. One of the result is not stacked, and must not depend
/// on what is mapped. See [`Along`] for the ways to choose.
///
/// ```
/// # use einloom::prelude::*;
/// let scale_columns = vmap_along(|(scales, column): &(Tensor, Tensor)| scales * column, (None, 1), 1);
/// let scaled = scale_columns(&(Tensor::from([1, 10]), Tensor::from([1, 2, 3, 4]).reshape([2, 2])));
/// assert_eq!(scaled.to_vec::<i32>()?, [1, 2, 30, 40]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn vmap_along<A: Tree, R: Tree>(
    function: impl Fn(&A) -> R,
    inputs: impl Into<Along>,
    outputs: impl Into<Along>,
) -> impl Fn(&A) -> R {
    let (caller, inputs, outputs) = (Caller::of("vmap"), inputs.into(), outputs.into());
    move |argument| {
        let axes = inputs.resolve(caller, "the argument", argument, 0);
        let size = common_extent(caller, argument, &axes).unwrap_or_else(|| caller.misuse("no tensor is mapped"));
        let in_front = per_leaf(argument, &axes, |leaf, axis| leaf.moveaxis(axis as isize, 0));
        let (traced, result) = Traced::new(&per_leaf(&in_front, &axes, |leaf, _| row_like(leaf)), &function);
        let marks = traced.marks(axes.iter().map(Option::is_some).collect());
        let (program, mapped) = batching::batch(&traced.program, size, &marks);

        let axes = outputs.resolve(caller, "the result", &result, 1);
        let stack = |(position, leaf): (usize, Tensor)| match (axes[position], mapped[position]) {
            (None, false) => leaf,
            (None, true) => {
                let path = &described(&result)[position].0;
                caller.misuse(format_args!("the result{} depends on what is mapped, so it needs an axis", at(path)))
            }
            (Some(axis), true) => leaf.moveaxis(0, axis as isize),
            (Some(axis), false) => leaf.broadcast_to([&[size], &leaf.shape()[..]].concat()).moveaxis(0, axis as isize),
        };
        refill(&result, &mut traced.run(&program, &in_front, Vec::new()).enumerate().map(stack))
    }
}

/// The one extent that the leaves have along their `axes`, unless none has an axis.
pub(super) fn common_extent(caller: Caller, tree: &impl Tree, axes: &[Option<usize>]) -> Option<usize> {
    let leaves = described(tree);
    let mut extents = leaves.iter().zip(axes).filter_map(|((path, ty), &axis)| Some((ty.shape[axis?], path)));
    let (extent, first) = extents.next()?;
    if let Some((other, path)) = extents.find(|other| other.0 != extent) {
        caller.misuse(format_args!("the extents {extent}{} and {other}{} differ", at(first), at(path)));
    }
    Some(extent)
}

/// Something of the type of a slice along the first axis, even if there is none.
pub(super) fn row_like(tensor: &Tensor) -> Tensor {
    Tensor::zeros(&tensor.shape()[1..], tensor.dtype())
}

/// A copy of `tree` with `function` applied to each leaf that has an axis.
fn per_leaf<T: Tree>(tree: &T, axes: &[Option<usize>], function: impl Fn(&Tensor, usize) -> Tensor) -> T {
    let mut axes = axes.iter();
    tree.map(|leaf| axes.next().copied().flatten().map_or_else(|| leaf.clone(), |axis| function(leaf, axis)))
}
