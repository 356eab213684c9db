//! The distributions that weights start from.

use einloom::nn::*;
use einloom::prelude::*;

use super::fixture::assert_near;
use crate::checks::*;

/// Asserts the root mean square of at least a thousand draws, to within four standard errors, and their bound.
#[track_caller]
fn assert_spread(draws: &Tensor, deviation: f64, bound: f64) {
    let values = elements(draws);
    let found = (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt();
    assert!(values.len() >= 1000 && (found / deviation - 1.).abs() < 0.09, "{found}, not {deviation}");
    assert!(values.iter().all(|value| value.abs() as f32 <= bound as f32), "some exceed {bound}");
}

#[test]
fn layers_start_as_pytorchs_do() {
    let (key, grouped) = (Key::new(0), ConvOptions::new().groups(2));
    let uniform = |leaves: Vec<&Tensor>, fan: f64| {
        let all = Tensor::concatenate(Vec::from_iter(leaves.iter().map(|leaf| leaf.flatten(0))), 0);
        assert_spread(&all, (3. * fan).sqrt().recip(), fan.sqrt().recip());
    };
    uniform(Linear::new(&key, 64, 16).leaves(), 64.);
    uniform(Conv::new(&key, 8, 32, [4, 4], grouped.clone()).leaves(), 64.);
    uniform(ConvTranspose::new(&key, 8, 32, [4, 4], grouped).leaves(), 256.);
    uniform(Recurrent::new(&key, Cell::Gru, 4, 16, RecurrentOptions::new()).leaves(), 16.);
    assert_spread(&Embedding::new(&key, 50, 20).weight(), 1., f64::INFINITY);
}

#[test]
fn initialisers_have_their_variances() {
    let (xavier, kaiming) = ((2f64 / (32. + 128.)).sqrt(), (2f64 / 32.).sqrt());
    for (init, deviation, bound) in [
        (Init::Normal(0.5), 0.5, f64::INFINITY),
        (Init::TruncatedNormal(0.5), 0.44, 1.),
        (Init::XavierUniform, xavier, xavier * 3f64.sqrt()),
        (Init::XavierNormal, xavier, f64::INFINITY),
        (Init::KaimingUniform, kaiming, kaiming * 3f64.sqrt()),
        (Init::KaimingNormal, kaiming, f64::INFINITY),
    ] {
        assert_spread(&init.draw(&Key::new(1), [32, 8, 4]), deviation, bound);
    }
}

#[test]
fn orthogonal_weights_have_orthonormal_rows_or_columns() {
    let wide = Init::Orthogonal.draw(&Key::new(0), [3, 2, 4]).flatten(1);
    let tall = Init::Orthogonal.draw(&Key::new(0), [5, 3]);
    for product in [wide.matmul(&wide.t()), tall.t().matmul(&tall)] {
        assert_near("the products", &product, &Tensor::eye(3, DType::F32));
    }
}

#[test]
fn a_model_is_redrawn_in_its_trained_matrices_alone() {
    let layer = Linear::from_weights(counting([2, 2]), Some(counting([2])));
    let model = (layer.clone(), layer.clone(), einloom::Frozen::new(layer));
    let redrawn = Init::Normal(1.0).apply(&Key::new(0), &model);
    let kept = model.leaves().into_iter().zip(redrawn.leaves()).map(|(old, new)| elements(old) == elements(new));
    assert_eq!(Vec::from_iter(kept), [false, true, false, true, true, true]);
    assert_ne!(elements(&redrawn.0.weight()), elements(&redrawn.1.weight()));
}
