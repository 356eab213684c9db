//! Whole training steps.

use einloom::prelude::*;
use einloom::settings::Settings;

use crate::checks::*;

#[test]
fn adam_follows_its_definition() {
    on_each_device(|| {
        let step = jit_mut(|(x, adam): &mut (Tensor, Adam), ()| {
            let gradient = x.square();
            adam.update(x, &gradient);
        });
        let mut state = (floats([2.]), Adam::new(&floats([2.]), 0.1));
        let (mut x, mut mean, mut square) = (2f64, 0., 0.);
        for count in 1..=10 {
            let rate = 0.1 / f64::from(count);
            (mean, square) = (0.9 * mean + 0.1 * x.powi(2), 0.999 * square + 0.001 * x.powi(4));
            x -= rate * mean / (1. - 0.9f64.powi(count)) / ((square / (1. - 0.999f64.powi(count))).sqrt() + 1e-8);
            state.1.set_rate(rate);
            step.call(&mut state, &()).unwrap();
            assert_close(&state.0, &[x]);
        }
        assert_close(state.1.steps(), &[10]);
    });
}

#[test]
fn adam_keeps_wide_moments_for_narrow_weights() {
    let inputs = [[1., 1.], [0., 1.]].map(|values| floats(values).cast(DType::F16));
    let updated = |[weights, gradient]: &[Tensor; 2]| {
        let mut weights = weights.clone();
        Adam::new(&weights, 0.125).update(&mut weights, gradient);
        weights
    };
    assert_eq!(updated(&inputs).dtype(), DType::F16);
    check(inputs, updated, &[1., 0.875]);
}

#[test]
fn training_gives_the_same_bits_on_any_number_of_threads() {
    let [first, second, third] = Key::new(3).split();
    let model = (Conv::new(&first, 2, 8, [3, 3], ConvOptions::new().padding(1)), Linear::new(&second, 8 * 36, 4));
    let batch = (third.normal([16, 2, 12, 12], DType::F32), Tensor::arange(16, DType::I32) % 4);
    let step = jit_mut(|(model, adam): &mut ((Conv, Linear), Adam), (x, labels): &(Tensor, Tensor)| {
        let (loss, gradients) = value_and_grad(|(conv, linear): &(Conv, Linear)| {
            cross_entropy(&linear.forward(&conv.forward(x).relu().max_pool(&Window::tiles(2)).flatten(1)), labels)
        })(model);
        adam.update(model, &gradients);
        loss
    });
    let train = || {
        let mut state = (model.clone(), Adam::new(&model, 0.002));
        let losses = [(); 3].map(|()| step.call(&mut state, &batch).unwrap().item::<f32>().unwrap());
        assert!(losses[2] < losses[0]);
        Vec::from_iter(state.leaves().into_iter().map(elements))
    };
    assert!(Settings::new().threads(1).scope(train) == Settings::new().threads(2).scope(train));
}

#[test]
fn adams_mean_never_decays_into_the_subnormals() {
    let step = jit_mut(|(x, adam): &mut (Tensor, Adam), gradient: &Tensor| adam.update(x, gradient));
    let mut state = (floats([1.]), Adam::new(&floats([1.]), 0.1).betas(0.5, 0.999));
    for count in 0..140 {
        step.call(&mut state, &floats([if count == 0 { 1. } else { 0. }])).unwrap();
    }
    let held = Vec::from_iter(state.1.leaves().into_iter().flat_map(elements));
    assert!(held.iter().all(|&value| !(value as f32).is_subnormal()), "{held:?}");
}
