//! Functions that say how they are to be differentiated.

use std::cell::Cell;

use einloom_graph::{Derivative, Op, Region};

use super::traced::{Caller, Traced, regions};
use crate::Tree;
use crate::tree::refill;

/// The same function, of which reverse mode keeps only the argument, and computes the rest again when it needs it.
///
/// This trades time for memory. Wrap each block of a deep network in it, or the step of a long [`scan`](crate::scan).
///
/// ```
/// # use einloom::prelude::*;
/// let block = checkpoint(|x: &Tensor| x.sin().sin());
/// assert_eq!(grad(|x| block(&block(x)))(&Tensor::scalar(0.0f32)).item::<f32>()?, 1.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "remat")]
#[track_caller]
pub fn checkpoint<A: Tree, R: Tree>(function: impl Fn(&A) -> R) -> impl Fn(&A) -> R {
    let caller = Caller::of("checkpoint");
    move |argument| {
        let (body, result) = Traced::at(argument, &function);
        call(caller, &[body], argument, &result, |_, _| Derivative::Checkpoint)
    }
}

/// The same function, with `rule(argument, result, tangent of the argument)` as the tangent of its result.
///
/// The rule must be linear in the tangent: reverse mode transposes it. Tensors that `function` captures are
/// differentiated through its body, as if there were no rule.
///
/// # Panics
/// The returned function panics if the rule's result differs from the function's in structure or types.
///
/// ```
/// # use einloom::prelude::*;
/// // The plain derivative of this is `inf / inf` for a large `x`.
/// let softplus = custom_jvp(|x: &Tensor| (x.exp() + 1).log(), |x, _, dx| dx / ((-x).exp() + 1));
/// assert_eq!(grad(softplus)(&Tensor::scalar(100.0f32)).item::<f32>()?, 1.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<A: Tree, R: Tree>(function: impl Fn(&A) -> R, rule: impl Fn(&A, &R, &A) -> R) -> impl Fn(&A) -> R {
    let caller = Caller::of("custom_jvp");
    move |argument| {
        let (body, result) = Traced::at(argument, &function);
        let Some(_nesting) = Nesting::enter() else { return call(caller, &[body], argument, &result, too_deep) };
        let inputs = (argument.clone(), result.clone(), argument.clone());
        let (rule, tangent) = Traced::partly_at(argument, &inputs, |(x, y, dx)| rule(x, y, dx));
        caller.require_alike(("the rule's result", &tangent), ("the function's", &result));
        call(caller, &[body, rule], argument, &result, |captured, rules| Derivative::Forward {
            captured,
            rule: rules[0].clone(),
        })
    }
}

/// The same function, with `rule(argument, result, cotangent of the result)` as the cotangent of its argument.
///
/// Only what the rule reads is kept for it; to keep more, return it as part of the result. Forward mode works if the
/// rule is linear in the cotangent. Tensors that `function` captures are differentiated through its body, as if there
/// were no rule.
///
/// # Panics
/// The returned function panics if the rule's result differs from the argument in structure or types.
///
/// ```
/// # use einloom::prelude::*;
/// let clip_gradient = custom_vjp(Tensor::clone, |_, _, dy| dy.clamp(-1, 1));
/// assert_eq!(grad(|x| clip_gradient(x) * 5)(&Tensor::scalar(2.0f32)).item::<f32>()?, 1.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn custom_vjp<A: Tree, R: Tree>(function: impl Fn(&A) -> R, rule: impl Fn(&A, &R, &R) -> A) -> impl Fn(&A) -> R {
    let caller = Caller::of("custom_vjp");
    move |argument| {
        let (body, result) = Traced::at(argument, &function);
        let Some(_nesting) = Nesting::enter() else { return call(caller, &[body], argument, &result, too_deep) };
        let inputs = (argument.clone(), result.clone(), result.clone());
        let (rule, cotangent) = Traced::partly_at(argument, &inputs, |(x, y, dy)| rule(x, y, dy));
        caller.require_alike(("the rule's result", &cotangent), ("the argument", argument));
        call(caller, &[body, rule], argument, &result, |captured, rules| Derivative::Backward {
            captured,
            rule: rules[0].clone(),
        })
    }
}

/// Calls the first of `closures`. Its `derivative` is made from the number of captured tensors, and the others.
fn call<R: Tree>(
    caller: Caller,
    closures: &[Traced],
    argument: &impl Tree,
    like: &R,
    derivative: fn(usize, &[Region]) -> Derivative,
) -> R {
    let (regions, captured) = regions(closures);
    let op = Op::Call { body: regions[0].clone(), derivative: derivative(captured.len(), &regions[1..]) };
    refill(like, &mut caller.apply(op, &captured, argument))
}

fn too_deep(_: usize, _: &[Region]) -> Derivative {
    Derivative::TooDeep
}

/// The span in which a rule is traced. A rule may call its own function, whose rule is then traced too, so this must
/// stop somewhere; each level serves one more order of derivative.
struct Nesting;

const MAX_NESTING: usize = 4;

thread_local! {
    static NESTING: Cell<usize> = const { Cell::new(0) };
}

impl Nesting {
    fn enter() -> Option<Nesting> {
        (NESTING.get() < MAX_NESTING).then(|| {
            NESTING.set(NESTING.get() + 1);
            Nesting
        })
    }
}

impl Drop for Nesting {
    fn drop(&mut self) {
        NESTING.set(NESTING.get() - 1);
    }
}
