use einloom::ErrorKind;
use einloom::prelude::*;
use einloom_onnx::{Model, Session};

use crate::building::{compilations_of, floats, graph, node};

#[test]
fn arithmetic_on_shapes_compiles_nothing_and_each_shape_compiles_once() {
    let nodes = [
        node("extents = Shape x"),
        node("rows = Gather extents first"),
        node("half = Div rows two"),
        node("shape = Concat half rest").with_integer("axis", 0),
        node("folded = Reshape x shape"),
        node("y = Exp folded"),
    ];
    let constants = [("first", 0_i64), ("two", 2), ("rest", -1)];
    let model = constants.iter().fold(graph("x", nodes, "y"), |graph, &(name, it)| graph.with_tensor(name, [it]));
    let session = Session::new(&model.model());
    for (rows, expected) in [(4, 1), (6, 1), (4, 0)] {
        let x = [Tensor::zeros([rows, 3], DType::F32)];
        assert_eq!(compilations_of(|| assert!(session.run(&x).unwrap()[0].has_shape([rows / 2, 6]))), expected);
        assert_eq!(session.kernel_counts(&x).unwrap(), [1]);
    }
}

/// The first so many of `0, 2, 4, …`, where the count is the sum of the input.
fn counting() -> Model {
    let nodes = [
        node("total = ReduceSum x").with_integer("keepdims", 0),
        node("steps = Range zero total one"),
        node("y = Add steps steps"),
    ];
    graph("x", nodes, "y").with_tensor("zero", Tensor::scalar(0_f32)).with_tensor("one", Tensor::scalar(1_f32)).model()
}

#[test]
fn a_graph_is_cut_where_a_shape_depends_on_values() {
    let session = Session::new(&counting());
    let run = |x: [f32; 2]| floats(&session.run(&[x.into()]).unwrap()[0]);
    assert_eq!(compilations_of(|| assert_eq!(run([1., 2.]), [0., 2., 4.])), 2);
    assert_eq!(compilations_of(|| assert_eq!(run([1., 1.]), [0., 2.])), 1);
    assert_eq!(compilations_of(|| assert_eq!(run([3., 0.]), [0., 2., 4.])), 0);
}

#[test]
fn such_a_shape_is_known_to_grad_but_not_to_jit() {
    let model = graph("x", ["at = NonZero x", "picked = Gather x at", "y = Mul picked picked"].map(node), "y").model();
    let x = Tensor::from([3_f32, 0., -1.]);
    assert_eq!(floats(&grad(|x: &Tensor| model.forward(std::slice::from_ref(x))[0].sum(..))(&x)), [6., 0., -2.]);
    assert_eq!(floats(&Session::new(&model).run(std::slice::from_ref(&x)).unwrap()[0]), [9., 1.]);

    let error = Session::new(&counting()).to_stablehlo(&[x]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Trace);
    assert!(error.to_string().starts_with("node `steps` (Range): input 1: its values decide a shape"), "{error}");
}

#[test]
fn an_input_that_decides_a_shape_is_compiled_for_by_its_value() {
    let session = Session::new(&graph("x shape", [node("y = Reshape x shape")], "y").model());
    for shape in [[2, 3], [3, 2], [2, 3]] {
        let inputs = [Tensor::zeros([6], DType::F32), shape.map(|extent| extent as i64).into()];
        assert!(session.run(&inputs).unwrap()[0].has_shape(shape));
    }
}

#[test]
fn inputs_and_initialisers_may_be_outputs_and_nodes_come_in_any_order() {
    let nodes = ["y = Neg z", "z = Add x w", "same = Identity x"].map(node);
    let session = Session::new(&graph("x", nodes, "y w same y").with_tensor("w", [2_f32]).model());
    let outputs = session.run(&[[1_f32].into()]).unwrap();
    assert_eq!(Vec::from_iter(outputs.iter().flat_map(floats)), [-3., 2., 1., -3.]);
}

#[test]
fn each_node_and_each_run_draws_its_own_numbers() {
    let model = graph("x", ["a = RandomNormalLike x", "b = RandomNormalLike x"].map(node), "a b").model();
    let (session, x) = (Session::new(&model), [Tensor::zeros([4], DType::F32)]);
    let [first, second] = [(); 2].map(|()| session.run(&x).unwrap());
    assert_ne!(floats(&first[0]), floats(&first[1]));
    assert_ne!(floats(&first[0]), floats(&second[0]));
    let keyed = |seed| floats(&model.call(&x, &Key::new(seed)).unwrap()[0]);
    assert_eq!(keyed(7), keyed(7));
    assert_ne!(keyed(7), keyed(8));
}

#[test]
fn threads_share_a_session() {
    let session = Session::new(&counting());
    std::thread::scope(|scope| {
        for count in 1..4_u8 {
            let session = &session;
            scope.spawn(move || {
                assert!(session.run(&[[f32::from(count)].into()]).unwrap()[0].has_shape([count.into()]))
            });
        }
    });
}
