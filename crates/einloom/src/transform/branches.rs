//! Branches that a tensor chooses between.

use einloom_core::DType;
use einloom_graph::Op;

use super::traced::{Caller, Traced, regions};
use crate::tree::refill;
use crate::{AsIndices, Tensor, Tree};

/// The result of `on_true` if the scalar `condition` holds, and else of `on_false`.
///
/// Both closures are traced, but only one branch runs, unless [`vmap`](crate::vmap) maps the condition.
///
/// # Panics
/// If the condition is not a bool scalar, or the results differ in structure or types.
///
/// ```
/// # use einloom::prelude::*;
/// let huber = |x: &Tensor| cond(&x.abs().lt(1), || 0.5 * x * x, || x.abs() - 0.5);
/// assert_eq!(grad(huber)(&Tensor::scalar(-3.0f32)).item::<f32>()?, -1.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn cond<R: Tree>(condition: &Tensor, on_true: impl FnOnce() -> R, on_false: impl FnOnce() -> R) -> R {
    let caller = Caller::of("cond");
    require_condition(caller, condition);
    let [(on_true, result), (on_false, other)] = [Traced::new(&(), |()| on_true()), Traced::new(&(), |()| on_false())];
    caller.require_alike(("the result if false", &other), ("the result if true", &result));
    choose(caller, condition, &[on_false, on_true], &result)
}

/// The result of the branch at the scalar `index`. If there is none, that is an error, unless the index is
/// [clamped](Tensor::clamped).
///
/// # Panics
/// If the index is not an integer scalar, there is no branch, or the results differ in structure or types.
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::scalar(5);
/// assert_eq!(switch(&Tensor::scalar(1), &[&|| &x + 1, &|| &x * 2, &|| -&x]).item::<i32>()?, 10);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn switch<R: Tree>(index: &impl AsIndices, branches: &[&dyn Fn() -> R]) -> R {
    let (caller, given) = (Caller::of("switch"), index.to_indices());
    given.require_readable("switch");
    let index = &given.tensor;
    if index.rank() != 0 || !index.dtype().is_integer() {
        caller.misuse(format_args!("the index must be an integer scalar, not {}", index.ty()));
    }
    let (branches, results): (Vec<_>, Vec<_>) = branches.iter().map(|branch| Traced::new(&(), |()| branch())).unzip();
    let first = results.first().unwrap_or_else(|| caller.misuse("there is no branch"));
    for (position, result) in results.iter().enumerate().skip(1) {
        caller.require_alike((&format!("the result of branch {position}"), result), ("that of branch 0", first));
    }
    choose(caller, &given.among("switch", branches.len()), &branches, first)
}

fn choose<R: Tree>(caller: Caller, index: &Tensor, branches: &[Traced], like: &R) -> R {
    let (branches, captured) = regions(branches);
    refill(like, &mut caller.apply(Op::Case(branches), &[index.cast(DType::I32)], &captured))
}

pub(super) fn require_condition(caller: Caller, condition: &Tensor) {
    if condition.rank() != 0 || condition.dtype() != DType::Bool {
        caller.misuse(format_args!("the condition must be a bool scalar, not {}", condition.ty()));
    }
}
