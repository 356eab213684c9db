//! Loops and branches.

use einloom::prelude::*;

use super::scalar;
use crate::checks::*;
use crate::misuse::panics;

#[test]
fn a_recurrent_network_has_the_derivatives_that_jax_gives() {
    let w = Tensor::from([0.5, -0.3, 0.2, 0.8]).reshape([2, 2]);
    let (start, xs) = (Tensor::from([1.0, 1.0]), Tensor::from([1.0, 2.0, -1.0, 0.5, 0.3, 0.1]).reshape([3, 2]));
    let loss = |w: &Tensor, reverse: bool| {
        let step = |h: &Tensor, x: &Tensor| ((w.matmul(h) + x).tanh(), h * x);
        let (h, ys) = if reverse { scan_reverse(&start, &xs, step) } else { scan(&start, &xs, step) };
        h.sum(..) + (&ys * &ys).sum(..)
    };
    let forward = [0.09740391535139709, 1.5829322466778977, -0.4133745650471877, 0.6423147053939605];
    let backward = [-0.03491519860834802, 1.2256459559632842, 1.5799999417964807, 2.2563448758647886];
    let curvature = [-0.032877769247360966, 0.5531810796592863, 0.5551648633556026, 0.03817078112182262];
    check(w.clone(), grad(|w| loss(w, false)), &forward);
    check(w.clone(), grad(|w| loss(w, true)), &backward);
    check(w, |w| hessian(|w| loss(w, false))(w).flatten(0).slice(0, 4..8), &curvature);
}

#[test]
fn a_scan_of_no_steps_passes_its_carry_on() {
    let last = |x: &Tensor| scan(x, &Tensor::zeros([0], DType::F64), |carry, step| (carry * step, carry.clone()));
    assert!(last(&scalar(3.0)).1.has_shape([0]));
    check(scalar(3.0), grad(|x| last(x).0), &[1]);
    check(scalar(3.0), |x| for_loop(5..5, x, |_, x| x * 2), &[3]);
}

#[test]
fn a_tangent_reaches_carries_that_start_without_one() {
    let shifted = |x: &Tensor| {
        let start = [x.clone(), scalar(0.0), scalar(0.0)];
        let [_, _, last] = for_loop(0..2, &start, |_, [a, b, _]| [scalar(1.0), a * 2, b * 3]);
        last
    };
    check(scalar(1.0), grad(shifted), &[6]);
    check(Tensor::from([1.0, 2.0]), vmap(shifted), &[6, 12]);
}

#[test]
fn each_example_leaves_a_loop_in_its_own_time() {
    let rate = scalar(2.0);
    let grown = |x: &Tensor| while_loop(x, |x| x.lt(10), |x| x * &rate);
    let starts = Tensor::from([1.0, 6.0, 50.0]);
    check(starts.clone(), vmap(grown), &[16, 12, 50]);
    check(starts.clone(), vmap(|x| jvp(grown, x, &scalar(1.0)).1), &[16, 2, 1]);
    check(starts, |x| jvp(vmap(grown), x, &Tensor::from([1.0; 3])).1, &[16, 2, 1]);
}

#[test]
fn reversing_a_while_loop_is_an_error_only_if_the_gradient_must_pass_it() {
    let grown = |x: &Tensor| while_loop(x, |x| x.lt(10), |x| x * 2);
    panics("grad: cannot differentiate while: reverse mode must know the number", || grad(grown)(&scalar(3.0)));
    check(scalar(3.0), grad(|x| x * stop_gradient(&grown(x))), &[12]);
    check(scalar(3.0), grad(custom_vjp(grown, |x, y, dy| y / x * dy)), &[4]);
}

#[test]
fn a_branch_that_is_not_taken_spoils_no_gradient() {
    let root = |w: &Tensor, x: &Tensor| cond(&x.gt(0), || (w * x).sqrt(), || w * x);
    let inputs = (scalar(1.0), Tensor::from([4.0, -3.0]));
    let both = grad(|(w, xs): &(Tensor, Tensor)| vmap(|x| root(w, x))(xs).sum(..));
    check(inputs.clone(), |inputs| both(inputs).0, &[-2]);
    check(inputs, |inputs| both(inputs).1, &[0.25, 1.0]);
}

#[test]
fn a_switch_clamps_its_index_if_asked() {
    let pick = |index: &Tensor| switch(&index.clamped(), &[&|| scalar(10.0), &|| scalar(11.0), &|| scalar(12.0)]);
    let indices = [i64::MIN, -1, 0, 1, 2, 3, 1 << 32];
    let expected = [10, 10, 10, 11, 12, 12, 12];
    check(Tensor::from(indices), vmap(pick), &expected);
    check(Tensor::from(indices), |indices| scan(&(), indices, |(), index| ((), pick(index))).1, &expected);
}

#[test]
fn an_associative_scan_keeps_the_order_of_its_elements() {
    for length in 0..=9 {
        let digits =
            (Tensor::full([2, length], 10.0), Tensor::arange(length, DType::F64).broadcast_to([2, length]) + 1);
        let numbers = |digits: &(Tensor, Tensor)| associative_scan(digits, -1, |(a, b), (c, d)| (a * c, b * c + d)).1;
        let expected =
            Vec::from_iter((1..=length).map(|last| (1..=last).fold(0.0, |n, digit| 10.0 * n + digit as f64)));
        assert_eq!(elements(&numbers(&digits)), expected.repeat(2));
    }
    check(floats([5., 0., 2.]), grad(|x: &Tensor| associative_scan(x, 0, |a, b| a * b).sum(..)), &[1, 15, 0]);
}

#[test]
fn a_long_sum_over_steps_does_not_drift_in_sixteen_bits() {
    let total = |w: &Tensor| unfold(3000, &(), |()| ((), w.clone())).1.sum(..);
    check(scalar(1.0).cast(DType::F16), grad(total), &[3000]);
}

#[test]
fn misuse_names_the_leaf() {
    let (x, xs, yes) = (scalar(1.0), counting([3]), Tensor::scalar(true));
    let (pair, uneven) = ((x.clone(), x.clone()), (xs.clone(), counting([4])));
    let changed = "for_loop: the next carry is f32(3) at `1`, but the initial one is f64()";
    panics(changed, || for_loop(0..2, &pair, |_, (a, _)| (a.clone(), xs.clone())));
    panics("scan: the extents 3 at `0` and 4 at `1` differ", || scan(&(), &uneven, |(), _| ((), ())));
    panics("scan: the sequence holds no tensor", || scan(&x, &(), |x, ()| (x.clone(), ())));
    panics("while_loop: the condition must be a bool scalar", || while_loop(&xs, |x| x.gt(0), Tensor::clone));
    panics("cond: the result if false and the result if true differ", || cond(&yes, || Some(x.clone()), || None));
    panics("switch: the index must be an integer scalar", || switch(&x, &[&|| ()]));
}
