//! Gradients of closures over trees.

use std::panic::Location;

use einloom_graph::autodiff;

use crate::error::misuse_at;
use crate::tensor::graph::{Scalars, replay};
use crate::tensor::tracing::Trace;
use crate::tree::{refill, trained};
use crate::{Tensor, Tree};

/// The function that gives the gradient of `function`, which must return a float scalar.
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
    let both = value_and_grad(function);
    move |argument| both(argument).1
}

/// As [`grad`], but the returned function gives the value too.
#[track_caller]
pub fn value_and_grad<T: Tree>(function: impl Fn(&T) -> Tensor) -> impl Fn(&T) -> (Tensor, T) {
    let caller = Location::caller();
    move |argument| {
        let (leaves, trained) = (argument.leaves(), trained(argument));
        let traced = |stand_ins: Vec<Tensor>| function(&refill(argument, &mut stand_ins.into_iter()));
        let (value, gradients) = differentiate(caller, &leaves, &trained, &traced);
        (value, refill(argument, &mut gradients.into_iter()))
    }
}

fn differentiate(
    caller: &Location<'_>,
    leaves: &[&Tensor],
    trained: &[bool],
    function: &dyn Fn(Vec<Tensor>) -> Tensor,
) -> (Tensor, Vec<Tensor>) {
    let mut trace = Trace::start();
    let value = function(leaves.iter().map(|leaf| trace.placeholder(leaf)).collect());
    if value.rank() != 0 || !value.dtype().is_float() {
        misuse_at(caller, "grad", format_args!("the function must return a float scalar, not {}", value.ty()));
    }
    let (program, captured) = trace.finish(&[&value], Scalars::Arguments);
    let active = [trained, &vec![false; captured.len()]].concat();
    let reverse = autodiff::vjp(&program, &active, &[true]).unwrap_or_else(|error| misuse_at(caller, "grad", error));

    let arguments = leaves.iter().copied().cloned().chain(captured).chain([value.literal(1.0)]).collect();
    let mut results = replay(&reverse, arguments).into_iter();
    let mut next = || results.next().expect("there is the value, and a gradient for each trained leaf");
    let value = next();
    (
        value,
        leaves.iter().zip(trained).map(|(leaf, &trained)| if trained { next() } else { leaf.zeros_like() }).collect(),
    )
}
