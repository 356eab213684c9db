//! Gradients at the points where they are a matter of definition, or easily lost.

use std::f64::consts::LOG2_E;

use einloom::f16;
use einloom::prelude::*;

use crate::checks::*;

/// Checks the gradient of the sum of `function`, with the leaves' gradients laid end to end.
#[track_caller]
fn check_gradient<A: Tree, T: Into<f64> + Copy>(inputs: A, function: impl Fn(&A) -> Tensor, expected: &[T]) {
    let gradient = grad(|inputs| function(inputs).sum(..));
    check(inputs, |inputs| Tensor::concatenate(gradient(inputs).map(|leaf| leaf.flatten(0)).leaves(), 0), expected);
}

#[test]
fn kinks_and_poles_have_stated_gradients() {
    check_gradient((floats([0.; 3]), floats([0., 1., 2.])), |(x, y)| x.pow(y), &[0, 1, 0, 0, 0, 0]);
    check_gradient(floats([0.; 3]), |x| x.norm(..), &[0, 0, 0]);
    let kinks = |[a, b, c, d]: &[Tensor; 4]| a.abs() + b.sqrt() + c.relu() + d.maximum(0);
    check_gradient([(); 4].map(|()| floats([0.])), kinks, &[0., INF, 0., 0.5]);
    check_gradient(floats([-1., 0., 4.]), |x| x.gt(0).select(x.gt(0).select(x, 1).sqrt(), 0), &[0., 0., 0.25]);
}

#[test]
fn kinks_have_those_gradients_in_every_lane() {
    let slope = |function: fn(&Tensor) -> Tensor| grad(move |x: &Tensor| function(x).sum(..));
    let (x, y) = (floats([0.; 3]), floats([0., 1., 2.]));
    let power = grad(|(x, y): &(Tensor, Tensor)| x.pow(y).sum(..));
    check_each((x.clone(), y.clone()), |operands| power(operands).0, &[0, 1, 0]);
    check_each((x, y), |operands| power(operands).1, &[0, 0, 0]);
    check_each(floats([-1., 0., 4.]), slope(|x| x.abs() + x.relu() + x.maximum(0)), &[-1., 0.5, 3.]);
    check_each(floats([-1., 0., 4.]), slope(|x| x.gt(0).select(x.gt(0).select(x, 1).sqrt(), 0)), &[0., 0., 0.25]);
}

#[test]
fn compositions_have_gradients_where_their_parts_have_none() {
    check_gradient(
        (floats([0., 3e30, 3e-30]), floats([0., 4e30, 4e-30])),
        |(x, y)| x.hypot(y),
        &[0., 0.6, 0.6, 0., 0.8, 0.8],
    );
    check_gradient(
        (floats([-INF, 1e4, 0.]), floats([2., -1e4, 0.])),
        |(x, y)| x.logaddexp(y),
        &[0., 1., 0.5, 1., 0., 0.5],
    );
    check_gradient(floats([-INF, -INF, 0., 0.]), |x| x.cumlogsumexp(0).slice(0, 2..), &[0., 0., 1.5, 0.5]);
    check_gradient(floats([8., 1.]), Tensor::log2, &[LOG2_E / 8.0, LOG2_E]);
    check_gradient(floats([4., -4.]), |x| x.floor_mod(-2) + x.floor_div(2), &[1, 1]);
    check_gradient(floats([5., 5.]), |x| x.std(0), &[0, 0]);
    check_gradient(
        floats([7., 2., 7., 1.]),
        |x| x.segment_max(&Tensor::from([0, 0, 0, 5]).skipping(), 1),
        &[0.5, 0., 0.5, 0.],
    );
}

#[test]
fn ties_share_the_gradient_of_an_extreme() {
    check_gradient(floats([7., 2., 7.]), |x| x.max(0), &[0.5, 0., 0.5]);
    for len in LENGTHS {
        check_gradient(Tensor::ones([len], DType::F32), |x| x.min(0), &vec![1.0 / len as f64; len]);
    }
    on_each_device(|| {
        let shares = grad(|x: &Tensor| x.max(0))(&Tensor::full([1 << 17], f16::ONE));
        assert!(shares.to_vec::<f16>().unwrap().iter().all(|share| share.to_f64() == 0.5f64.powi(17)));
    });
    check_gradient(floats([-4., -4., -9.]).reshape([1, 1, 3]), |x| x.max_pool(&Window::new(3).padding(1)), &[2, 1, 0]);
}

#[test]
fn products_have_gradients_at_zeros() {
    check_gradient(floats([5., 0., 2.]), |x| x.prod(0), &[0, 10, 0]);
    check_gradient(floats([0., 0., 2.]), |x| x.prod(0), &[0, 0, 0]);
    check_gradient(floats([5., 0., 2.]), |x| x.cumprod(0), &[1, 15, 0]);
    for len in LENGTHS {
        // Row `i` has its zero in column `i`, which alone has a gradient.
        let identity = Tensor::eye(len, DType::F32);
        check_gradient(1.0 - &identity, |x| x.prod(1), &elements(&identity));
    }
}

#[test]
fn repeated_indices_add_up() {
    check_gradient(floats([4., 5., 6., 7.]), |x| x.take(&Tensor::from([1, 9, -1, -9]).clamped(), 0), &[1, 1, 0, 2]);
    let weights = floats([1., 2., 3., 4.]);
    check_gradient(counting([3]), |x| x.take(&Tensor::from([2, 0, 2, 2]), 0) * &weights, &[2, 0, 8]);
    for len in LENGTHS {
        check_gradient(counting([3]), |x| x.take(&Tensor::full([len], -1), 0), &[0., 0., len as f64]);
    }
}

#[test]
fn a_narrow_row_that_is_read_many_times_gets_every_share() {
    let row = Tensor::from([f16::ONE]);
    check_gradient(row.clone(), |x| x.take(&Tensor::zeros([3000], DType::I32), 0), &[3000]);
    check_gradient(row, |x| x.broadcast_to([3000]), &[3000]);
}

#[test]
fn a_grouped_strided_convolution_has_the_known_gradients() {
    let inputs = (counting([1, 2, 5]), floats([1., 2., 3., 4.]).reshape([2, 1, 2]));
    let conv = |(x, w): &(Tensor, Tensor)| x.conv(w, &ConvOptions::new().stride(2).groups(2));
    check(inputs.clone(), conv, &[2, 8, 39, 53]);
    check_gradient(inputs, conv, &[1, 2, 1, 2, 0, 3, 4, 3, 4, 0, 2, 4, 12, 14]);
}

#[test]
fn nested_gradients_keep_their_variables_apart() {
    // The inner derivative is `x`, so the whole is `x * x`.
    check_gradient(Tensor::scalar(3f32), |x| x * grad(|y: &Tensor| x * y)(x), &[6]);
    check_gradient(floats([3.]), |x| x * x.detach(), &[3]);
    check_gradient(floats([3., 1., 2.]), |x| x.sort(0) * counting([3]), &[2, 0, 1]);
}

#[test]
fn state_and_integers_have_gradients_of_zero() {
    #[derive(Clone, Tree)]
    struct Scaled(Tensor, #[tree(state)] Tensor, Tensor);

    let inputs = Scaled(floats([2.]), floats([3.]), Tensor::from([5]));
    check_gradient(inputs, |Scaled(x, scale, count)| x * scale * count, &[15, 0, 0]);
}
