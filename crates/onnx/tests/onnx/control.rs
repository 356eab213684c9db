use einloom::prelude::*;
use einloom_onnx::{Model, Session};

use crate::building::{floats, graph, node};

/// The outputs' elements, which must be the same eagerly, in a session and under `jit`.
fn everywhere(model: &Model, inputs: &[Tensor]) -> Vec<Vec<f32>> {
    let elements = |outputs: Vec<Tensor>| Vec::from_iter(outputs.iter().map(floats));
    let eager = elements(model.forward(inputs));
    assert_eq!(elements(Session::new(model).run(inputs).unwrap()), eager);
    assert_eq!(elements(jit(|inputs: &Vec<Tensor>| model.forward(inputs)).call(&inputs.to_vec()).unwrap()), eager);
    eager
}

#[test]
fn a_branch_follows_a_computed_condition() {
    let [on_true, on_false] = ["t = Mul x w", "t = Neg x"].map(|line| graph("", [node(line)], "t"));
    let choice = node("y = If above").with_graph("then_branch", on_true).with_graph("else_branch", on_false);
    let model = graph("x", [node("above = Greater x w"), choice], "y").with_tensor("w", [2_f32]).model();
    assert_eq!(everywhere(&model, &[[3_f32].into()]), [[6.]]);
    assert_eq!(everywhere(&model, &[[1_f32].into()]), [[-1.]]);
    let gradient = jit(|x: &Tensor| grad(|model: &Model| model.forward(std::slice::from_ref(x))[0].sum(..))(&model));
    assert_eq!(floats(&gradient.call(&Tensor::from([3_f32])).unwrap().weights()["w"]), [3.]);
}

#[test]
fn a_counted_loop_is_traced_once_and_differentiated() {
    let body = graph("turn on carry", [node("next = Mul carry x")], "on next carry");
    let repeated = node("y, rows = Loop turns _ x").with_graph("body", body);
    let model =
        |turns: i64| graph("x", [repeated.clone()], "y rows").with_tensor("turns", Tensor::scalar(turns)).model();
    let x = Tensor::from([2_f32]);
    assert_eq!(everywhere(&model(3), std::slice::from_ref(&x)), [vec![16.], vec![2., 4., 8.]]);
    assert_eq!(everywhere(&model(0), std::slice::from_ref(&x)), [vec![2.], vec![]]);
    assert_eq!(floats(&grad(|x: &Tensor| model(3).forward(std::slice::from_ref(x))[0].sum(..))(&x)), [32.]);
    let text = Session::new(&model(100_000)).to_stablehlo(&[x]).unwrap();
    assert!(text.lines().count() < 100, "{text}");
}

#[test]
fn a_loop_stops_when_its_body_says_so() {
    let nodes = ["next = Add carry carry", "below = Less next limit"].map(node);
    let model = |outputs: &str, line: &str, kept: &str| {
        let repeated = node(line).with_graph("body", graph("turn on carry", nodes.clone(), outputs));
        graph("x", [repeated], kept)
            .with_tensor("limit", Tensor::scalar(20_f32))
            .with_tensor("yes", Tensor::scalar(true))
    };
    let x = [Tensor::scalar(3_f32)];
    assert_eq!(everywhere(&model("below next", "y = Loop _ yes x", "y").model(), &x), [[24.]]);
    let stacking = model("below next next", "y, rows = Loop _ yes x", "rows").model();
    assert_eq!(floats(&Session::new(&stacking).run(&x).unwrap()[0]), [6., 12., 24.]);
}

#[test]
fn a_carry_may_grow() {
    let body = graph("turn on carry", [node("next = Concat carry x").with_integer("axis", 0)], "on next");
    let nodes = [node("y = Loop turns _ x").with_graph("body", body)];
    let model = graph("x", nodes, "y").with_tensor("turns", Tensor::scalar(2_i64)).model();
    assert_eq!(everywhere(&model, &[[1_f32, 2.].into()]), [[1., 2., 1., 2., 1., 2.]]);
}

#[test]
fn a_loop_fills_a_sequence_from_slices_at_its_turn() {
    let lines = ["part = SequenceAt parts turn", "square = Mul part part", "longer = SequenceInsert list square"];
    let nodes = [
        node("parts = SplitToSequence x"),
        node("count = SequenceLength parts"),
        node("empty = SequenceEmpty"),
        node("squares = Loop count _ empty").with_graph("body", graph("turn on list", lines.map(node), "on longer")),
        node("y = ConcatFromSequence squares").with_integer("axis", 0),
    ];
    assert_eq!(everywhere(&graph("x", nodes, "y").model(), &[[1_f32, 2., 3.].into()]), [[1., 4., 9.]]);
}
