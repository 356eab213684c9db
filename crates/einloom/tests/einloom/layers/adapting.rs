//! Training part of a model: frozen leaves, and low-rank adapters.

use einloom::nn::*;
use einloom::prelude::*;
use einloom::{Frozen, Stage};

use crate::checks::*;

type Pair = (Linear, Linear);

fn pair() -> Pair {
    let layer = |outputs: usize| Linear::from_weights(counting([outputs, 2]), Some(counting([outputs])));
    (layer(2), layer(1))
}

fn loss((first, second): &Pair) -> Tensor {
    second.forward(&first.forward(&floats([1., 2.])).log()).sum(..)
}

#[test]
fn an_optimiser_leaves_frozen_leaves_alone_until_they_are_spared() {
    let changed = |model: Frozen<Pair>| {
        let mut state = (model.clone(), Adam::new(&model, 0.1));
        let step = jit_mut(|(model, adam): &mut (Frozen<Pair>, Adam), ()| {
            let gradients = grad(|model: &Frozen<Pair>| loss(model))(model);
            adam.update(model, &gradients);
        });
        step.call(&mut state, &()).unwrap();
        Vec::from_iter(model.leaves().into_iter().zip(state.0.leaves()).map(|(a, b)| elements(a) != elements(b)))
    };
    assert_eq!(changed(Frozen::new(pair()).except("1")), [false, false, true, true]);
    assert_eq!(changed(Frozen::new(pair()).except("bias").except("0.weight")), [true, true, false, true]);
}

#[test]
fn no_gradient_is_computed_for_a_frozen_leaf() {
    let gradient = jit(grad(|model: &Frozen<Pair>| loss(model)));
    let products = |spared| {
        let program = gradient.describe(&Frozen::new(pair()).except(spared), Stage::Graph).unwrap();
        program.matches("dot").count()
    };
    assert!(products("1") < products("weight"));
    assert_eq!(
        gradient.why_recompiled().unwrap(),
        r#"the static `arguments.exceptions` changed from ["1"] to ["weight"]"#
    );
}

#[test]
fn a_summary_tells_trained_frozen_and_state_apart() {
    let model = (Embedding::new(&Key::new(0), 1000, 1002), Frozen::new((BatchNorm::new(2),)).except("0.bias"));
    let table = "\
Path                     Type              Elements  Role
0.weight                 f32(1000, 1002)  1,002,000  trained
1.0.weight               f32(2)                   2  frozen
1.0.bias                 f32(2)                   2  trained
1.0.running_mean         f32(2)                   2  state
1.0.running_var          f32(2)                   2  state
1.0.num_batches_tracked  i64()                    1  state
1,002,009 elements in 4,008,040 bytes, 1,002,002 trained";
    assert_eq!(summary(&model).to_string(), table);
}

#[test]
fn an_exception_is_a_path_within_what_is_frozen() {
    // The outer `1` must not spare everything.
    assert_eq!(summary(&((), Frozen::new(pair()).except("1"))).trained(), 3);
}

#[test]
fn adapters_change_nothing_at_first_and_then_only_their_targets() {
    let (model, values) = (pair(), |model: &Pair| Vec::from_iter(model.leaves().into_iter().flat_map(elements)));
    let lora = Lora::new(&Key::new(0), &model, &["1"], 4, 2.0);
    assert_eq!(values(&lora.merged(&model)), values(&model));
    assert_eq!(values(&lora.map(Tensor::ones_like).merged(&model)), [0., 1., 2., 3., 0., 1., 2., 3., 0.]);
}

#[test]
fn a_small_update_survives_merging_into_narrow_weights() {
    let model = Linear::from_weights(Tensor::ones([1, 1], DType::BF16), None);
    let lora = Lora::new(&Key::new(0), &model, &["weight"], 1, 1e-4).map(Tensor::ones_like);
    assert_close(&lora.merged(&model).weight(), &[1.0001]);
}
