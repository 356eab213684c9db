//! Gradients with more results, products with vectors, and whole Jacobians.

use einloom::Complex64;
use einloom::prelude::*;

use super::scalar;
use crate::checks::*;
use crate::misuse::panics;

#[derive(Clone, Tree)]
struct Centred {
    scale: Tensor,
    #[tree(state)]
    mean: Tensor,
}

#[test]
fn state_is_written_back_also_under_jit() {
    let step = jit_mut(|model: &mut Centred, x: &Tensor| {
        value_and_grad_mut(|model: &mut Centred| {
            model.mean = (&model.mean + x * &model.scale) / 2;
            &model.scale * &model.scale * x
        })(model)
    });
    let mut model = Centred { scale: scalar(2.0), mean: scalar(0.0) };
    for mean in [4, 6] {
        let (loss, gradients) = step.call(&mut model, &scalar(4.0)).unwrap();
        let all = Tensor::stack([&loss, &gradients.scale, &gradients.mean, &model.scale, &model.mean], 0);
        assert_close(&all, &[16, 16, 0, 2, mean]);
    }
}

#[test]
fn auxiliary_results_need_no_derivative_rule() {
    let with_count = |x: &Tensor| (x * x, while_loop(x, |x| x.lt(10), |x| x * 2));
    let ((loss, grown), gradient) = value_and_grad(with_count)(&scalar(3.0));
    assert_close(&Tensor::stack([&loss, &grown, &gradient], 0), &[9, 12, 6]);
}

#[test]
fn products_work_over_trees_with_discrete_leaves() {
    let f = |(x, n): &(Tensor, Tensor)| (x * n, n + 1, x.clone());
    let at = (scalar(2.0), Tensor::scalar(5));
    let (_, tangent) = jvp(f, &at, &(scalar(3.0), Tensor::scalar(7)));
    assert_eq!(Vec::from_iter(tangent.leaves().into_iter().flat_map(elements)), [15.0, 0.0, 3.0]);
    let (_, pull_back) = vjp(f, &at);
    for scale in [1.0, 2.0] {
        let (dx, dn) = pull_back(&(scalar(scale), Tensor::scalar(9), scalar(10.0)));
        assert_eq!([elements(&dx), elements(&dn)], [[5.0 * scale + 10.0], [0.0]]);
    }
}

#[test]
fn complex_values_have_derivatives_through_loops() {
    let (z, one) = (Tensor::scalar(Complex64::new(1.0, 2.0)), Tensor::scalar(Complex64::new(1.0, 0.0)));
    let cube = |z: &Tensor| for_loop(0..2, z, |_, power| power * z);
    on_each_device(|| {
        for slope in [jvp(cube, &z, &one).1, vjp(cube, &z).1(&one)] {
            assert_eq!(slope.item::<Complex64>().unwrap(), Complex64::new(-9.0, 12.0));
        }
    });
}

#[test]
fn both_modes_give_one_jacobian() {
    let f = |(matrix, scale): &(Tensor, Tensor)| matrix.sum(0) * scale;
    let at = (counting([2, 2]), Tensor::scalar(3f32));
    for (by_matrix, by_scale) in [jacobian(f)(&at), jacobian_forward(f)(&at)] {
        assert!(by_matrix.has_shape([2, 2, 2]) && by_scale.has_shape([2]));
        assert_close(&by_matrix, &[3, 0, 3, 0, 0, 3, 0, 3]);
        assert_close(&by_scale, &[2, 4]);
    }
    assert!(jacobian(Tensor::sin)(&counting([0])).has_shape([0, 0]));
    assert!(hessian(|x: &Tensor| x.sin().sum(..))(&counting([2, 3])).has_shape([2, 3, 2, 3]));
}

#[test]
fn misuse_is_explained() {
    let (x, xs) = (scalar(1.0), counting([3]));
    panics("jvp: the tangent is f32(3), but the argument is f64()", || jvp(Tensor::sin, &x, &xs));
    panics("vjp: the cotangent is f32(3), but the result is f64()", || vjp(Tensor::sin, &x).1(&xs));
    panics("grad: the function must return a float scalar, but returns no", || value_and_grad(|_: &Tensor| ())(&x));
    panics("jacobian: the function must return real floats", || jacobian(|x: &Tensor| x.gt(0))(&x));
}
