//! Products of a Jacobian with a vector, on either side.

use einloom_graph::autodiff::{self, Passes};

use super::traced::{Caller, Traced, continuous, marked, refill_marked};
use crate::tensor::graph::replay;
use crate::tree::{refill, trained};
use crate::{Tensor, Tree};

/// Forward mode: the result of `function` at `argument`, and how fast it changes as that moves along `tangent`.
///
/// State and leaves that are not floats do not move. Results that are not floats have tangents of zero.
///
/// # Panics
/// If `tangent` differs from `argument` in structure or types, or an op has no derivative rule.
///
/// ```
/// # use einloom::prelude::*;
/// let (y, slope) = jvp(|x| x * x, &Tensor::scalar(3.0f32), &Tensor::scalar(1.0f32));
/// assert_eq!((y.item::<f32>()?, slope.item::<f32>()?), (9.0, 6.0));
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn jvp<T: Tree, R: Tree>(function: impl FnOnce(&T) -> R, argument: &T, tangent: &T) -> (R, R) {
    push_forward(Caller::of("jvp"), function, argument, tangent)
}

/// Reverse mode: the result of `function` at `argument`, and the function from a cotangent of that result to the
/// cotangent of the argument. That one may be called any number of times.
///
/// State and leaves that are not floats have cotangents of zero.
///
/// # Panics
/// If an op has no derivative rule. The returned function panics if a cotangent differs from the result in structure
/// or types.
///
/// ```
/// # use einloom::prelude::*;
/// let (_, pull_back) = vjp(|x| x * x, &Tensor::from([1.0f32, 2.0]));
/// assert_eq!(pull_back(&Tensor::from([10.0f32, 1.0])).to_vec::<f32>()?, [20.0, 4.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn vjp<T: Tree, R: Tree, F: FnOnce(&T) -> R>(function: F, argument: &T) -> (R, impl Fn(&R) -> T + use<T, R, F>) {
    pull_back(Caller::of("vjp"), function, argument)
}

pub(super) fn push_forward<T: Tree, R: Tree>(
    caller: Caller,
    function: impl FnOnce(&T) -> R,
    argument: &T,
    tangent: &T,
) -> (R, R) {
    caller.require_alike(("the tangent", tangent), ("the argument", argument));
    let (traced, result) = Traced::at(argument, function);
    let (active, wanted) = (trained(argument), continuous(&result));
    let forward = autodiff::jvp(&traced.program, &traced.marks(active.clone()), &wanted);
    let mut outputs =
        traced.run(&forward.unwrap_or_else(|error| caller.misuse(error)), argument, marked(tangent, &active));
    (refill(&result, &mut outputs), refill_marked(&result, &wanted, &mut outputs))
}

pub(super) fn pull_back<T: Tree, R: Tree, F: FnOnce(&T) -> R>(
    caller: Caller,
    function: F,
    argument: &T,
) -> (R, impl Fn(&R) -> T + use<T, R, F>) {
    let (traced, result) = Traced::at(argument, function);
    let (active, wanted) = (trained(argument), continuous(&result));
    let passes = autodiff::passes(&traced.program, &traced.marks(active.clone()), &wanted);
    let Passes { forward, backward } = passes.unwrap_or_else(|error| caller.misuse(error));
    let mut outputs = traced.run(&forward, argument, Vec::new());
    let (result, residuals) = (refill(&result, &mut outputs), Vec::from_iter(outputs));

    // These are kept only for their structure, so they need not keep any values alive.
    let (argument, expected) = (argument.map(Tensor::zeros_like), result.map(Tensor::zeros_like));
    (result, move |cotangent: &R| {
        caller.require_alike(("the cotangent", cotangent), ("the result", &expected));
        let cotangents = replay(&backward, [residuals.clone(), marked(cotangent, &wanted)].concat());
        refill_marked(&argument, &active, &mut cotangents.into_iter())
    })
}
