//! Training and evaluation.

use einloom::prelude::*;

use crate::checks::*;

#[test]
fn dropout_drops_its_share_and_scales_the_rest_and_their_gradient() {
    let x = Tensor::ones([4000], DType::F32);
    let dropped = |x: &Tensor| Dropout::new(0.2).forward(x, &mut Mode::train(&Key::new(0)));
    let values = elements(&dropped(&x));
    assert!(values.iter().all(|value| [0., 1.25].contains(value)));
    // Four standard deviations either way.
    assert!((700..900).contains(&values.iter().filter(|&&value| value == 0.).count()));
    assert_eq!(elements(&grad(|x: &Tensor| dropped(x).sum(..))(&x)), values);
}

#[test]
fn each_dropout_and_each_key_has_its_own_mask() {
    let masks = |key: &Key| {
        let mode = &mut Mode::train(key);
        [(); 2].map(|()| Dropout::new(0.5).forward(&Tensor::ones([64], DType::F32), mode))
    };
    let jitted = jit(masks);
    let [[a, b], [c, d]] = [1, 2].map(|seed| jitted.call(&Key::new(seed)).unwrap().each_ref().map(elements));
    assert!(a != b && a != c && b != d && c != d);
    assert_eq!(masks(&Key::new(1)).each_ref().map(elements), [a, b]);
    assert_eq!(jitted.why_recompiled(), None);
}

#[test]
fn dropout_keeps_all_or_nothing_at_the_extremes() {
    let (x, training) = (floats([1., INF]), Mode::train(&Key::new(0)));
    assert_close(&Dropout::new(1.0).forward(&x, &mut Mode::eval()), &[1., INF]);
    assert_close(&Dropout::new(0.0).forward(&x, &mut training.clone()), &[1., INF]);
    assert_close(&Dropout::new(1.0).forward(&x, &mut training.clone()), &[0, 0]);
}

#[test]
fn a_jitted_step_gathers_the_statistics_that_evaluation_uses() {
    let step = jit_mut(|norm: &mut BatchNorm, x: &Tensor| {
        value_and_grad_mut(|norm: &mut BatchNorm| norm.forward(x, &Mode::train(&Key::new(0))).sum(..))(norm).0
    });
    let mut norm = BatchNorm::new(1).momentum(0.5).epsilon(0.75);
    for batch in [[[2f32], [6.]], [[6.], [8.]]] {
        step.call(&mut norm, &Tensor::from(batch)).unwrap();
    }
    assert_close(&norm.forward(&Tensor::from([[8.5f32]]), &Mode::eval()), &[2]);
    assert_eq!(Vec::from_iter(norm.leaves().into_iter().flat_map(elements)), [1., 0., 4.5, 3.25, 2.]);
}
