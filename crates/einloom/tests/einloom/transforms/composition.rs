//! Every transform within every other.

use std::rc::Rc;

use einloom::prelude::*;
use einloom::stablehlo::Function;

use super::scalar;
use crate::checks::*;

/// A function of a scalar. Each wrapper below gives the same function again, by way of one transform.
type Curve = Rc<dyn Fn(&Tensor) -> Tensor>;
type Wrapper = (&'static str, fn(Curve) -> Curve);

fn slope(f: &Curve, x: &Tensor) -> Tensor {
    jvp(&**f, x, &scalar(1.0)).1
}

const WRAPPERS: [Wrapper; 11] = [
    ("jit", |f| Rc::new(move |x| jit(&*f).call(x).unwrap())),
    ("vmap", |f| Rc::new(move |x| vmap(&*f)(&Tensor::stack([&-x, x], 0)).slice(0, 1..).sum(..))),
    ("grad", |f| Rc::new(move |x| grad(|scale: &Tensor| f(&(x + scale)) * scale)(&scalar(0.0)))),
    ("jvp", |f| Rc::new(move |x| jvp(|scale| f(&(x + scale)) * scale, &scalar(0.0), &scalar(1.0)).1)),
    ("checkpoint", |f| Rc::new(move |x| checkpoint(&*f)(x))),
    ("custom_jvp", |f| Rc::new(move |x| custom_jvp(&*f, |x, _, dx| slope(&f, x) * dx)(x))),
    ("custom_vjp", |f| Rc::new(move |x| custom_vjp(&*f, |x, _, dy| slope(&f, x) * dy)(x))),
    ("a rule that captures", |f| {
        Rc::new(move |x| custom_vjp(|one: &Tensor| one * f(x), |_, y, dy| y * dy)(&scalar(1.0)))
    }),
    ("cond", |f| Rc::new(move |x| cond(&x.gt(0), || f(x), || (-x).sqrt()))),
    ("scan", |f| Rc::new(move |x| scan(x, &Tensor::from([0.0, 1.0]), |sum, share| (sum + (f(sum) - x) * share, ())).0)),
    ("for_loop", |f| Rc::new(move |x| for_loop(0..2, &scalar(0.0), |_, sum| sum + f(x) / 2))),
];

#[test]
fn any_two_transforms_nest_under_any_derivative() {
    let x = 0.7f64;
    let (first, second) = (x.sin() + x * x.cos(), 2.0 * x.cos() - x * x.sin());
    for ((outer, around), (inner, within)) in WRAPPERS.iter().flat_map(|outer| WRAPPERS.map(|inner| (outer, inner))) {
        println!("{outer} of {inner}");
        let f = around(within(Rc::new(|x| x * x.sin())));
        let all = |x: &Tensor| {
            let mapped = vmap(grad(&*f))(&x.unsqueeze(0)).sum(..);
            Tensor::stack(&[f(x), slope(&f, x), mapped, grad(grad(&*f))(x), hessian(&*f)(x)], 0)
        };
        on_each_device(|| {
            assert_close(&jit(all).call(&scalar(x)).unwrap(), &[x * x.sin(), first, first, second, second])
        });
    }
}

#[test]
fn an_imported_loop_has_the_derivatives_that_jax_gives() {
    let imported = Function::parse(include_str!("../fixtures/scan.mlir")).unwrap();
    let f = |w: &Tensor, xs: &Tensor| imported.call(&[w.clone(), xs.clone()]).unwrap().remove(0);
    let xs = Tensor::from([1.0, 2.0, 3.0]);
    let by_weight = vmap(grad(|w: &Tensor| f(w, &xs)));
    check(Tensor::from([0.5, -2.0]), by_weight, &[-0.9397638605706162, 4.5884526350600785]);
    let by_input = [0.05640617357538977, -0.4051906989375969, -0.9875211353000708];
    check(xs.clone(), jacobian_forward(|xs: &Tensor| f(&scalar(0.5), xs)), &by_input);
    assert_close(&imported.gradient().unwrap().call(&[scalar(0.5), xs.clone()]).unwrap()[1], &by_input);
}

#[test]
fn an_export_keeps_values_and_an_exported_gradient_keeps_rules() {
    let doubled = custom_vjp(Tensor::sin, |_, _, dy| dy * 2);
    let f = checkpoint(|x: &Tensor| for_loop(0..3, x, |_, x| doubled(x)));
    let round_trip = |text: String| Function::parse(&text).unwrap().call(&[scalar(1.0)]).unwrap().remove(0);
    assert_close(&round_trip(jit(&f).to_stablehlo(&scalar(1.0)).unwrap()), &[1f64.sin().sin().sin()]);
    assert_close(&round_trip(jit(grad(&f)).to_stablehlo(&scalar(1.0)).unwrap()), &[8]);
}

#[test]
fn shapes_may_depend_on_the_point_that_a_derivative_is_taken_at() {
    let cubes = |x: &Tensor| x.index(x.gt(0)).pow(3).sum(..);
    let x = Tensor::from([1f32, -2., 3.]);
    assert_close(&grad(cubes)(&x), &[3, 0, 27]);
    assert_close(&grad(cubes)(&-&x), &[0, 12, 0]);
    assert_close(&hessian(cubes)(&x).diagonal(0), &[6, 0, 18]);
    assert_close(&jacobian(|x: &Tensor| x.abs().unique().unwrap().values())(&x), &[1, 0, 0, 0, -1, 0, 0, 0, 1]);
    let repeated = |(x, counts): &(Tensor, Tensor)| x.repeat_each(counts, 0).unwrap().sum(..);
    assert_close(&grad(repeated)(&(x.clone(), Tensor::from([2, 0, 5]))).0, &[2, 0, 5]);

    // Under `jit` there is no one point.
    let refused = |x: &Tensor| Tensor::scalar(f32::from(u8::from(x.nonzero().is_err()))) * x.sum(..);
    assert_close(&jit(grad(refused)).call(&x).unwrap(), &[1, 1, 1]);
}
