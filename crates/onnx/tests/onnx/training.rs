use einloom::Frozen;
use einloom::nn::Lora;
use einloom::prelude::*;
use einloom_onnx::{Model, Session};

use crate::building::{Message, floats, graph, node};

const MATRIX: &str = "head.query.weight";

/// `relu(x W + b)`, flattened and doubled, as PyTorch would export it.
fn layer() -> Message {
    let product = node("p = MatMul x onnx::MatMul_7").named("/head/query/MatMul");
    let rest = ["s = Add p bias", "r = Relu s", "d = Mul r two", "y = Reshape d shape"].map(node);
    graph("x", [product].into_iter().chain(rest), "y")
        .with_tensor("onnx::MatMul_7", [[1_f32, -1.], [2., 0.5]])
        .with_tensor("bias", [0_f32, 1.])
        .with_tensor("two", Tensor::scalar(2_f32))
        .with_tensor("shape", [-1_i64])
}

fn input() -> Tensor {
    Tensor::from([[1_f32, 2.], [3., -2.]])
}

fn total(model: &Model) -> Tensor {
    model.forward(&[input()])[0].sum(..)
}

#[test]
fn weights_are_the_floats_with_axes_and_get_their_layers_names() {
    assert_eq!(Vec::from_iter(layer().model().weights().keys()), ["bias", MATRIX]);
}

#[test]
fn floats_that_decide_a_shape_or_are_statistics_are_no_weights() {
    let nodes = [
        node("n = BatchNormalization x gain bias mean variance"),
        node("product = Mul rows factor"),
        node("shape = Cast product").with_integer("to", 7),
        node("y = Reshape n shape"),
    ];
    let names = ["gain", "bias", "mean", "variance", "rows", "factor"];
    let model = names.iter().fold(graph("x", nodes, "y"), |graph, name| graph.with_tensor(name, [1_f32])).model();
    assert_eq!(Vec::from_iter(model.weights().keys()), ["bias", "gain"]);
    let traced = jit(|(model, x): &(Model, Tensor)| model.forward(std::slice::from_ref(x)));
    assert!(traced.call(&(model, Tensor::from([[5_f32]]))).unwrap()[0].has_shape([1]));
}

#[test]
fn gradients_reach_weights_and_inputs() {
    let model = layer().model();
    let gradients = grad(total)(&model);
    assert_eq!(floats(&gradients.weights()[MATRIX]), [2., 2., 4., 4.]);
    assert_eq!(floats(&gradients.weights()["bias"]), [2., 2.]);
    let by_input = grad(|x: &Tensor| model.forward(std::slice::from_ref(x))[0].sum(..))(&input());
    assert_eq!(floats(&by_input), [0., 5., 0., 0.]);
}

#[test]
fn a_model_is_mapped_over_examples() {
    let model = layer().model();
    let each = vmap(|x: &Tensor| model.forward(&[x.unsqueeze(0)]).remove(0))(&input());
    assert!(each.has_shape([2, 2]));
    assert_eq!(floats(&each), [10., 2., 0., 0.]);
}

#[test]
fn frozen_weights_stay_and_the_saved_file_has_the_trained_ones() {
    let step = jit_mut(|(model, adam): &mut (Frozen<Model>, Adam), (): &()| {
        let gradients = grad(|model: &Frozen<Model>| total(model))(model);
        adam.update(model, &gradients);
    });
    let model = Frozen::new(layer().model()).except("bias");
    let mut state = (model.clone(), Adam::new(&model, 0.25));
    step.call(&mut state, &()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    state.0.save(folder.path().join("tuned.onnx")).unwrap();
    let again = Model::load(folder.path().join("tuned.onnx")).unwrap();
    assert_eq!(floats(&again.weights()[MATRIX]), [1., -1., 2., 0.5]);
    assert_eq!(floats(&(&again.weights()["bias"] * 100).round()), [-25., 75.]);
    assert_eq!(floats(&Session::new(&again).run(&[input()]).unwrap()[0]), floats(&state.0.forward(&[input()])[0]));
}

#[test]
fn lora_adapts_a_matrix_by_its_layer() {
    let model = layer().model();
    let mut lora = Lora::new(&Key::new(0), &model, &["query"], 1, 1.0);
    let (loss, mut adam) = (|lora: &Lora| total(&lora.merged(&model)), Adam::new(&lora, 0.1));
    let (before, gradients) = value_and_grad(loss)(&lora);
    adam.update(&mut lora, &gradients);
    assert_eq!(floats(&before), [12.]);
    assert!(floats(&loss(&lora))[0] < 12.);
}

#[test]
fn a_weight_of_another_shape_is_refused() {
    let mut model = layer().model();
    *model.weight_mut("bias").unwrap() = Tensor::from([1_f32]);
    let error = model.call(&[input()], &Key::new(0)).unwrap_err();
    assert_eq!(error.to_string(), "the weight `bias` must be (2), not (1)");
}
