//! Products with a matrix that each row chooses, against those that copy it out first.

use einloom::nn::*;
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{Precision, Stage, io};

use crate::checks::*;
use crate::finite_differences::{Dice, Draw, check_derivatives};
use crate::misuse::panics;

const FORMATS: [WeightFormat; 5] =
    [WeightFormat::F32, WeightFormat::Bf16, WeightFormat::Int8, WeightFormat::Int4, WeightFormat::Nf4];

/// A plain layer, and then one in each format.
fn layers(weight: &Tensor) -> Vec<GroupedLinear> {
    let plain = GroupedLinear::from_weights(weight.clone());
    [plain.clone()].into_iter().chain(FORMATS.map(|format| plain.packed(format).unwrap())).collect()
}

fn drawn(rows: usize, count: usize) -> Tensor {
    (normal(3, [rows]).abs() * 1e3).cast(DType::I32) % count as i32
}

fn copied_out(weight: &Tensor, x: &Tensor, groups: &Tensor) -> Tensor {
    (weight.take(groups, 0) * x.unsqueeze(-2)).sum(-1)
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, share: f64) {
    let [error, size] = [&(found - expected), expected].map(|it| elements(&it.abs().max(..))[0]);
    assert!(found.has_same_shape(expected) && error <= share * size, "{error} of {size} in {}", found.shape());
}

#[test]
fn each_row_meets_its_own_matrix_however_the_rows_are_shared_out() {
    for (number, layer) in layers(&normal(0, [5, 37, 45])).iter().enumerate() {
        // Layers of integers round their inputs.
        let (weight, share) = (layer.weight().contiguous().unwrap(), if number < 3 { 1e-5 } else { 1e-2 });
        let product = jit(|(x, groups): &(Tensor, Tensor)| layer.forward(x, groups));
        for rows in [1, 2, 9, 43, 331] {
            let (x, count) = (normal(1, [rows, 45]), Tensor::arange(rows, DType::I32));
            // The last leaves one row in each group but the first, which needs the most tiles.
            for groups in [drawn(rows, 5), count.zeros_like() - 1, count.lt(5).select(&count, 0)] {
                assert_near(
                    &product.call(&(x.clone(), groups.clone())).unwrap(),
                    &copied_out(&weight, &x, &groups),
                    share,
                );
            }
        }
    }
}

#[test]
fn the_interpreter_gives_the_widened_weights_products() {
    let (x, groups) = (normal(1, [2, 11, 40]), drawn(22, 3).reshape([2, 11]));
    for layer in layers(&normal(0, [3, 5, 40])) {
        on_reference(|| assert_near(&layer.forward(&x, &groups), &copied_out(&layer.weight(), &x, &groups), 1e-5));
        assert!(layer.forward(&normal(1, [0, 40]), &drawn(0, 3)).has_shape([0, 5]));
    }
}

#[test]
fn experts_add_up_the_weighted_outputs_of_those_that_are_chosen() {
    let (first, second) = (normal(0, [6, 14, 10]), normal(1, [6, 10, 7]));
    let [gate_up, down] = [&first, &second].map(|weight| GroupedLinear::from_weights(weight.clone()));
    let experts = Experts::from_layers(gate_up, down, Activation::Silu);
    for tokens in [1, 23] {
        let (x, (weights, choices)) = (normal(2, [tokens, 10]), normal(3, [tokens, 6]).top_k(3, -1));
        let [gate, up] = copied_out(&first, &x.unsqueeze(1), &choices).chunk(-1);
        let each = copied_out(&second, &(Activation::Silu.forward(&gate) * up), &choices);
        assert_near(&experts.forward(&x, &choices, &weights), &(each * weights.unsqueeze(-1)).sum(1), 1e-5);
    }
}

#[test]
fn experts_have_derivatives_in_their_weights_their_inputs_and_the_routers_scores() {
    let (mut dice, choices) = (Dice(0), drawn(14, 3).reshape([7, 2]));
    let inputs = [&[3, 4, 3][..], &[3, 3, 2], &[7, 3], &[7, 2]].map(|shape| dice.tensor(shape));
    check_derivatives("Experts", &mut dice, inputs.into(), |inputs| {
        let [gate_up, down] = [0, 1].map(|at| GroupedLinear::from_weights(inputs[at].clone()));
        Experts::from_layers(gate_up, down, Activation::Silu).forward(&inputs[2], &choices, &inputs[3])
    });
}

#[test]
fn a_packed_layer_is_differentiated_mapped_exported_and_saved() {
    let layer = GroupedLinear::from_weights(normal(0, [3, 20, 40])).packed(WeightFormat::Int8).unwrap();
    let (x, groups, weight) = (normal(1, [2, 19, 40]), drawn(19, 3), layer.weight());
    let gradient = grad(|x: &Tensor| layer.forward(x, &groups).sum(..))(&x.index(0));
    assert_near(&gradient, &weight.sum(1).take(&groups, 0), 1e-5);

    let expected = copied_out(&weight, &x, &groups);
    let mapped = jit(|x: &Tensor| vmap(|x: &Tensor| layer.forward(x, &groups.abs()))(x));
    assert_near(&mapped.call(&x).unwrap(), &expected, 1e-2);
    let exported = einloom::stablehlo::Function::parse(&mapped.to_stablehlo(&x).unwrap()).unwrap();
    assert_near(&exported.call(&[x]).unwrap()[0], &expected, 1e-5);

    // The interpreter's panels have another width.
    let folder = tempfile::tempdir().unwrap();
    let mut loaded = on_reference(|| pack(&GroupedLinear::new(&Key::new(0), 3, 40, 20), WeightFormat::Int8)).unwrap();
    io::save(folder.path().join("layer.safetensors"), &layer).unwrap();
    io::load(folder.path().join("layer.safetensors"), &mut loaded).unwrap();
    assert_eq!(elements(&loaded.weight()), elements(&weight));
}

#[test]
fn a_nan_reaches_only_its_own_row_and_its_own_matrix() {
    let (rows, all) = (Tensor::arange(41, DType::I32), Tensor::arange(4, DType::I32));
    let (weight, x) = (all.eq(3).reshape([4, 1, 1]).select(NAN, normal(0, [4, 5, 6])), normal(1, [41, 6]));
    let inputs = (weight, rows.eq(0).unsqueeze(1).select(NAN, x));
    let product = |(weight, x): &(Tensor, Tensor)| GroupedLinear::from_weights(weight.clone()).forward(x, &(&rows % 3));
    let (by_weight, by_x) = grad(|inputs: &(Tensor, Tensor)| product(inputs).square().sum(..))(&inputs);
    let spoiled = |x: &Tensor| elements(&x.flatten(1).is_nan().any(1));
    assert_eq!([spoiled(&product(&inputs)), spoiled(&by_x)], [elements(&rows.eq(0)), elements(&rows.eq(0))]);
    assert_eq!(spoiled(&by_weight), elements(&all.eq(0)));
}

#[test]
fn an_ordered_row_has_the_same_bits_in_a_tile_of_any_height() {
    let (x, groups) = (normal(1, [200, 1100]), drawn(200, 4));
    for layer in layers(&normal(0, [4, 40, 1100])) {
        let first = |rows| {
            let product = jit(|(x, groups): &(Tensor, Tensor)| layer.forward(x, groups));
            let inputs = (x.narrow(0, 0, rows), groups.narrow(0, 0, rows));
            elements(
                &Settings::new().precision(Precision::Ordered).scope(|| product.call(&inputs)).unwrap().narrow(0, 0, 2),
            )
        };
        assert_eq!([first(2), first(30)], [first(200), first(200)]);
    }
}

#[test]
fn the_chosen_matrices_are_read_where_they_lie() {
    for (number, layer) in layers(&normal(0, [16, 256, 512])).iter().enumerate() {
        for rows in [8, 32, 256] {
            let product = jit(|(layer, x, groups): &(GroupedLinear, Tensor, Tensor)| layer.forward(x, groups));
            let inputs = (layer.clone(), normal(1, [rows, 512]), drawn(rows, 16));
            let plan = Settings::new().threads(2).scope(|| product.describe(&inputs, Stage::Loops)).unwrap();
            let words = Vec::from_iter(plan.split(' '));
            let sizes = words.windows(2).filter(|pair| pair[1].starts_with("bytes"));
            let bytes: usize = sizes.map(|pair| pair[0].parse::<usize>().unwrap()).sum();
            // The rows in their tiles and, where a plain matrix is turned for the registers, room for that one.
            assert!(
                bytes <= 2 * 4 * rows * (256 + 512) + if number == 0 { 1 << 19 } else { 1 << 16 },
                "{number} on {rows}: {plan}"
            );
        }
    }
}

#[test]
fn misuse_is_named() {
    let (key, x) = (Key::new(0), counting([2, 3]));
    let (layer, experts) = (GroupedLinear::new(&key, 4, 3, 5), Experts::new(&key, 4, 3, 5, Activation::Relu));
    panics("GroupedLinear: the weight must be (groups, outputs, inputs)", || GroupedLinear::from_weights(x.clone()));
    panics("GroupedLinear: an input of (2, 3) takes an integer for each row", || layer.forward(&x, &drawn(3, 4)));
    let mismatched = "Experts: a second weight of [4, 5, 3] needs a first of [4, 6, 5]";
    panics(mismatched, || Experts::from_layers(layer.clone(), layer.clone(), Activation::Relu));
    panics("Experts: choices of (2, 1) do not match", || experts.forward(&x, &drawn(2, 4).unsqueeze(1), &x));
    assert!(layer.forward(&x, &Tensor::from([0, 4])).evaluate().is_err());
}
