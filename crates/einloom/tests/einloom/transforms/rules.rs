//! Custom derivative rules.

use einloom::prelude::*;

use super::scalar;
use crate::checks::*;
use crate::misuse::panics;

#[test]
fn a_rule_holds_in_both_modes_and_at_second_order() {
    // A false rule, so that it shows: the function is the identity, but claims to be its own derivative.
    let forward = custom_jvp(Tensor::clone, |_, y, dx| y * dx);
    let backward = custom_vjp(Tensor::clone, |_, y, dy| y * dy);
    for f in [&forward as &dyn Fn(&Tensor) -> Tensor, &backward] {
        let all =
            |x: &Tensor| Tensor::stack(&[f(x), jacobian_forward(f)(x), grad(f)(x), grad(grad(f))(x), hessian(f)(x)], 0);
        check(scalar(3.0), all, &[3; 5]);
    }
}

#[test]
fn a_rule_survives_mapping_and_shared_arguments_get_the_sum() {
    let f = custom_vjp(|(w, x): &(Tensor, Tensor)| w * x, |(w, x), _, dy| (10 * x * dy, 100 * w * dy));
    let gradients = grad(|inputs| vmap_along(&f, (None, 0), 0)(inputs).sum(..));
    let inputs = (scalar(2.0), Tensor::from([3.0, 4.0]));
    check(inputs.clone(), |inputs| gradients(inputs).0, &[70]);
    check(inputs, |inputs| gradients(inputs).1, &[200, 200]);
}

#[test]
fn what_a_function_captures_is_differentiated_through_its_body() {
    // The argument gives `10 * x` by the rule, and the captured factor gives `x`.
    check(scalar(2.0), grad(|x: &Tensor| custom_jvp(|y: &Tensor| y * x, |_, _, dy| 10 * x * dy)(x)), &[22]);
    check(scalar(2.0), grad(|x: &Tensor| custom_vjp(|y: &Tensor| y * x, |_, _, dz| 10 * x * dz)(x)), &[22]);
    let limits = Tensor::from([1.0, 9.0]);
    let clipped = |limit: &Tensor, x: &Tensor| 5 * custom_vjp(Tensor::clone, |_, _, dy| dy.minimum(limit))(x);
    check(scalar(2.0), grad(|x| vmap(|limit| clipped(limit, x))(&limits).sum(..)), &[6]);
}

#[test]
fn a_rule_may_call_its_own_function_four_deep() {
    fn wave(x: &Tensor) -> Tensor {
        custom_jvp(Tensor::sin, |x, _, dx| wave(&(x + std::f64::consts::FRAC_PI_2)) * dx)(x)
    }
    let fourth = grad(grad(grad(grad(wave))));
    assert_close(&fourth(&scalar(1.0)), &[1f64.sin()]);
    panics("grad: cannot differentiate custom_rule: it lies within too many", || grad(&fourth)(&scalar(1.0)));
}

#[test]
fn a_rule_that_is_not_linear_works_only_in_its_own_mode() {
    let (clipped, x) = (custom_vjp(Tensor::clone, |_, _, dy| dy.clamp(-1, 1)), scalar(2.0));
    check(x.clone(), grad(|x| for_loop(0..3, x, |_, x| clipped(x) * 5)), &[1]);
    check(x.clone(), grad(|w| for_loop(0..3, &scalar(0.0), |_, sum| sum + clipped(w) * 5)), &[3]);
    panics("jvp: cannot differentiate custom_vjp: forward mode needs", || jvp(&clipped, &x, &x));
    let squared = custom_jvp(Tensor::clone, |_, _, dx| dx * dx);
    assert_close(&jvp(&squared, &x, &x).1, &[4]);
    panics("grad: cannot differentiate mul: it is not linear", || grad(&squared)(&x));
    panics("custom_vjp: the rule's result is f32(3)", || custom_vjp(Tensor::sin, |_, _, _| counting([3]))(&x));
}
