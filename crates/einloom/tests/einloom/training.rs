//! Whole training steps.

use einloom::prelude::*;
use einloom::settings::Settings;

use crate::checks::elements;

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
