//! Whole Jacobians and Hessians, as products with every vector of a basis at once.

use einloom_core::DType;

use super::grad::differentiate;
use super::products::{pull_back, push_forward};
use super::traced::Caller;
use crate::{Tensor, Tree, vmap};

/// The function that gives the Jacobian of `function` in reverse mode, which suits few results and many arguments.
///
/// It has the argument's structure, and each leaf has the result's shape and then its own.
///
/// # Panics
/// The returned function panics if the result does not hold real floats.
///
/// ```
/// # use einloom::prelude::*;
/// let matrix = jacobian(|x: &Tensor| x * x.sum(..))(&Tensor::from([1.0f32, 2.0]));
/// assert_eq!(matrix.to_vec::<f32>()?, [4.0, 1.0, 2.0, 5.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "jacrev")]
#[track_caller]
pub fn jacobian<T: Tree>(function: impl Fn(&T) -> Tensor) -> impl Fn(&T) -> T {
    let caller = Caller::of("jacobian");
    move |argument| {
        let (result, pull_back) = pull_back(caller, &function, argument);
        if !result.dtype().is_float() {
            caller.misuse(format_args!("the function must return real floats, not {}", result.ty()));
        }
        let rows =
            vmap(|row: &Tensor| pull_back(&row.reshape(result.shape())))(&Tensor::eye(result.numel(), result.dtype()));
        rows.map(|rows| rows.reshape([&result.shape()[..], &rows.shape()[1..]].concat()))
    }
}

/// As [`jacobian`], in forward mode, which suits few arguments and many results.
///
/// # Panics
/// The returned function panics if the argument has a complex leaf.
#[doc(alias = "jacfwd")]
#[track_caller]
pub fn jacobian_forward<T: Tree>(function: impl Fn(&T) -> Tensor) -> impl Fn(&T) -> T {
    let caller = Caller::of("jacobian_forward");
    move |argument| cut(&columns(caller, &function, argument), argument)
}

/// The function that gives the second derivatives of `function`, which must return a real float scalar.
///
/// If the argument has one leaf, the Hessian has its shape twice. Otherwise it is one square matrix, over the elements
/// of all the leaves laid end to end.
///
/// ```
/// # use einloom::prelude::*;
/// let at = (Tensor::scalar(2.0f32), Tensor::scalar(5.0f32));
/// let matrix = hessian(|(x, y): &(Tensor, Tensor)| x * x * y)(&at);
/// assert_eq!(matrix.to_vec::<f32>()?, [10.0, 4.0, 4.0, 0.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn hessian<T: Tree>(function: impl Fn(&T) -> Tensor) -> impl Fn(&T) -> Tensor {
    let caller = Caller::of("hessian");
    move |argument| {
        let gradient = |argument: &T| {
            let gradient = differentiate(caller, argument, &function).1;
            match gradient.leaves()[..] {
                [] => caller.misuse("the argument holds no tensor"),
                _ => Tensor::concatenate(gradient.map(|leaf| leaf.reshape([leaf.numel()])).leaves(), 0),
            }
        };
        let matrix = columns(caller, gradient, argument);
        match argument.leaves()[..] {
            [only] => matrix.reshape(only.shape().repeat(2)),
            _ => matrix,
        }
    }
}

/// The derivatives of the result, with a last axis for the elements of all the argument's leaves.
fn columns<T: Tree>(caller: Caller, function: impl Fn(&T) -> Tensor, argument: &T) -> Tensor {
    if let Some(leaf) = argument.leaves().into_iter().find(|leaf| leaf.dtype().is_complex()) {
        caller.misuse(format_args!("the argument must be real, but holds {}", leaf.ty()));
    }
    let column = |direction: &Tensor| {
        let (parts, mut dtypes) = (cut(direction, argument), argument.leaves().into_iter().map(Tensor::dtype));
        let tangent = parts.map(|part| part.cast(dtypes.next().expect("there is a part for each leaf")));
        push_forward(caller, &function, argument, &tangent).1
    };
    let elements = argument.leaves().iter().map(|leaf| leaf.numel()).sum();
    vmap(column)(&Tensor::eye(elements, DType::F32)).moveaxis(0, -1)
}

/// Cuts the last axis of `whole` into the shapes of a tree's leaves.
fn cut<T: Tree>(whole: &Tensor, like: &T) -> T {
    let (leading, mut end) = (&whole.shape()[..whole.rank() - 1], 0);
    like.map(|leaf| {
        end += leaf.numel();
        whole.narrow(-1, end - leaf.numel(), leaf.numel()).reshape([leading, leaf.shape()].concat())
    })
}
