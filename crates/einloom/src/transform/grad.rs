//! Gradients of closures over trees.

use einloom_graph::autodiff;

use super::traced::{Caller, Traced, refill_marked};
use crate::tree::{refill, trained};
use crate::{Tensor, Tree};

/// The function that gives the gradient of `function`, which must return a real float scalar.
///
/// The gradient has the argument's type, with zeros for state and for leaves that are not floats. It is lazy, and can
/// be differentiated again.
///
/// # Panics
/// The returned function panics if the result is not a float scalar, or depends on an op without a derivative rule.
///
/// ```
/// # use einloom::prelude::*;
/// let cube = |x: &Tensor| x * x * x;
/// assert_eq!(grad(grad(cube))(&Tensor::scalar(2.0f32)).item::<f32>()?, 12.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn grad<T: Tree>(function: impl Fn(&T) -> Tensor) -> impl Fn(&T) -> T {
    let caller = Caller::of("grad");
    move |argument| differentiate(caller, argument, &function).1
}

/// As [`grad`], but the returned function gives the result too.
///
/// The result may be any tree, such as `(loss, predictions)`. Its first leaf is differentiated.
///
/// ```
/// # use einloom::prelude::*;
/// let loss_and_peak = |x: &Tensor| ((x * x).sum(..), x.argmax(0));
/// let ((loss, peak), gradient) = value_and_grad(loss_and_peak)(&Tensor::from([1.0f32, 3.0]));
/// assert_eq!((loss.item::<f32>()?, peak.item::<i32>()?), (10.0, 1));
/// assert_eq!(gradient.to_vec::<f32>()?, [2.0, 6.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad<T: Tree, R: Tree>(function: impl Fn(&T) -> R) -> impl Fn(&T) -> (R, T) {
    let caller = Caller::of("grad");
    move |argument| differentiate(caller, argument, &function)
}

/// As [`value_and_grad`], for a function that also updates its argument, as a layer does its running statistics.
///
/// What it writes is written back. The gradient is taken at the values from before.
///
/// ```
/// # use einloom::prelude::*;
/// #[derive(Clone, Tree)]
/// struct Counting { weight: Tensor, #[tree(state)] calls: Tensor }
///
/// let mut model = Counting { weight: Tensor::scalar(3.0f32), calls: Tensor::scalar(0) };
/// let (_, gradients) = value_and_grad_mut(|model: &mut Counting| {
///     model.calls += 1;
///     &model.weight * &model.weight
/// })(&mut model);
/// assert_eq!((gradients.weight.item::<f32>()?, model.calls.item::<i32>()?), (6.0, 1));
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad_mut<T: Tree, R: Tree>(function: impl Fn(&mut T) -> R) -> impl Fn(&mut T) -> (R, T) {
    let caller = Caller::of("grad");
    move |argument| {
        let ((result, updated), gradient) = differentiate(caller, argument, |before| {
            let mut after = before.clone();
            let result = function(&mut after);
            if result.leaves().is_empty() {
                caller.misuse(NO_RESULT);
            }
            (result, after)
        });
        *argument = updated;
        (result, gradient)
    }
}

const NO_RESULT: &str = "the function must return a float scalar, but returns no tensor";

pub(super) fn differentiate<T: Tree, R: Tree>(caller: Caller, argument: &T, function: impl FnOnce(&T) -> R) -> (R, T) {
    let (traced, result) = Traced::at(argument, function);
    let (leaves, trained) = (result.leaves(), trained(argument));
    let value = leaves.first().unwrap_or_else(|| caller.misuse(NO_RESULT));
    if value.rank() != 0 || !value.dtype().is_float() {
        caller.misuse(format_args!("the function must return a float scalar, not {}", value.ty()));
    }
    let wanted = Vec::from_iter((0..leaves.len()).map(|leaf| leaf == 0));
    let reverse = autodiff::vjp(&traced.program, &traced.marks(trained.clone()), &wanted);
    let mut outputs =
        traced.run(&reverse.unwrap_or_else(|error| caller.misuse(error)), argument, vec![value.literal(1.0)]);
    (refill(&result, &mut outputs), refill_marked(argument, &trained, &mut outputs))
}

/// The same values, through which no gradient flows: [`detach`](Tensor::detach) of each leaf.
pub fn stop_gradient<T: Tree>(tree: &T) -> T {
    tree.map(Tensor::detach)
}
