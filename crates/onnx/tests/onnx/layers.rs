use einloom::prelude::*;
use einloom_onnx::Session;

use crate::building::{Message, compilations_of, floats, graph, node};

const WIDTH: usize = 4;
const BEFORE: [&str; 3] = ["a# = MatMul x# up#", "b# = Add a# bias#", "c# = Tanh b#"];
const AFTER: [&str; 3] = ["e# = MatMul d# down#", "f# = Mul e# gain#", "x@ = Add x# f#"];

/// Residual layers from `x0` on, each with the nodes from `c#` to `d#` that `middle` gives. A `#` is a layer's number.
fn stack(layers: usize, inputs: &str, outputs: &str, middle: impl Fn(usize) -> Vec<&'static str>) -> Message {
    let numbered =
        |text: &str, layer: usize| text.replace('#', &layer.to_string()).replace('@', &(layer + 1).to_string());
    let ports = |names: &str| String::from_iter((0..layers).map(|layer| numbered(names, layer) + " "));
    let lines = |layer| [&BEFORE[..], &middle(layer), &AFTER].concat().into_iter().map(move |it| numbered(it, layer));
    let nodes = (0..layers).flat_map(lines).map(|line| match line.rsplit_once(" axis=") {
        Some((line, axis)) => node(line).with_integer("axis", axis.parse().unwrap()),
        None => node(&line),
    });
    let mut graph = graph(&format!("x0 {}", ports(inputs)), nodes, &format!("x{layers} {}", ports(outputs)));
    let weights = [("up#", &[WIDTH, WIDTH][..]), ("bias#", &[WIDTH]), ("down#", &[WIDTH, WIDTH]), ("gain#", &[WIDTH])];
    for (seed, (layer, (name, shape))) in (0..layers).flat_map(|layer| weights.map(|it| (layer, it))).enumerate() {
        graph = graph.with_tensor(&numbered(name, layer), Key::new(seed as u64).normal(shape, DType::F32));
    }
    graph
}

fn rows(count: usize, seed: usize) -> Tensor {
    Tensor::from_vec([count, WIDTH], (0..count * WIDTH).map(|cell| ((cell + 7 * seed) as f32).sin()).collect())
}

/// How many programs a run compiles. It must give what the whole graph does.
fn checked_run(session: &Session, inputs: &[Tensor]) -> u64 {
    let mut outputs = Vec::new();
    let compiled = compilations_of(|| outputs = session.run(inputs).unwrap());
    for (output, expected) in outputs.iter().zip(session.model().forward(inputs)) {
        assert_eq!(output.shape(), expected.shape());
        assert!(floats(output).iter().zip(floats(&expected)).all(|(a, b)| (a - b).abs() < 1e-4), "{output} {expected}");
    }
    compiled
}

#[test]
fn layers_that_differ_only_in_weights_are_compiled_once_for_each_shape() {
    let session = Session::new(&stack(6, "", "", |_| vec!["d# = Softmax c#"]).model());
    for (count, expected) in [(3, 1), (9, 1), (3, 0)] {
        assert_eq!(checked_run(&session, &[rows(count, 0)]), expected);
    }
}

#[test]
fn a_layer_with_another_op_setting_or_wiring_has_its_own_program() {
    for odd in ["d# = LogSoftmax c# axis=1", "d# = Softmax c# axis=0", "d# = Softmax b# axis=1"] {
        let middle = |layer| vec![if layer == 2 { odd } else { "d# = Softmax c# axis=1" }];
        assert_eq!(checked_run(&Session::new(&stack(6, "", "", middle).model()), &[rows(3, 0)]), 2, "{odd}");
    }
}

#[test]
fn scalars_may_differ_between_layers_unless_they_are_read_on_the_host() {
    let with = |line, value: &dyn Fn(i64) -> Tensor| {
        let graph = (0..6)
            .fold(stack(6, "", "", |_| vec![line]), |it, layer| it.with_tensor(&format!("k{layer}"), value(layer)));
        checked_run(&Session::new(&graph.model()), &[rows(3, 0)])
    };
    assert_eq!(with("d# = Mul c# k#", &|layer| Tensor::scalar(layer as f32)), 1);
    assert_eq!(with("d# = CumSum c# k#", &|layer| Tensor::scalar(layer % 2)), 2);
}

#[test]
fn each_layer_draws_its_own_numbers() {
    let session = Session::new(&stack(4, "", "d#", |_| vec!["d# = RandomNormalLike c#"]).model());
    let outputs = session.run(&[rows(2, 0)]).unwrap();
    assert!(outputs[1..].windows(2).all(|pair| floats(&pair[0]) != floats(&pair[1])));
}

#[test]
fn a_growing_cache_compiles_only_the_part_of_a_layer_that_reads_it() {
    let attention = [
        "now# = Concat past# c# axis=0",
        "keys# = Transpose now#",
        "scores# = MatMul c# keys#",
        "d# = MatMul scores# now#",
    ];
    let session = Session::new(&stack(5, "past#", "now#", |_| attention.to_vec()).model());
    for (length, expected) in [(2, 3), (3, 1), (4, 1)] {
        let inputs = Vec::from_iter([rows(1, 0)].into_iter().chain((0..5).map(|layer| rows(length, layer))));
        assert_eq!(checked_run(&session, &inputs), expected);
    }
}

#[test]
fn a_shape_may_depend_on_values_within_each_layer() {
    let middle = |_| vec!["at# = NonZero c#", "count# = Size at#", "scale# = CastLike count# c#", "d# = Div c# scale#"];
    let session = Session::new(&stack(4, "", "", middle).model());
    assert!(checked_run(&session, &[rows(3, 0)]) > 0);
    assert_eq!(checked_run(&session, &[rows(3, 1)]), 0);
}
