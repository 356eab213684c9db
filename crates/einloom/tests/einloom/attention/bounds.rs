//! Masks with run-time bounds, in plain ops, give the same compiled as interpreted.

use einloom::Stage;
use einloom::prelude::*;
use einloom_testing::{Dice, seeds};

use super::{assert_near, normal};
use crate::checks::on_reference;

/// Queries, keys, values, and the integers that the mask is shifted by.
type Inputs = (Tensor, Tensor, Tensor, Tensor);

/// Which keys the queries see, in one of the ways that people write it.
fn mask(form: usize, width: i32, (q, k, _, shift): &Inputs) -> Tensor {
    let [query, key] = [q, k].map(|x| Tensor::arange(x.size(-2), shift.dtype()));
    let query = query.unsqueeze(1);
    match form {
        0 => key.le(shift + query),
        1 => key.lt(shift),
        2 => (shift + &query).ge(&key) & (shift + query - key).lt(width),
        3 => (key - shift).gt(query - width),
        4 => key.ge(shift) & key.lt(shift + width),
        _ => (key + query).lt(shift) & shift.ne(3),
    }
}

fn consume(form: usize, visible: &Tensor, (q, k, v, _): &Inputs) -> Vec<Tensor> {
    let masked = |[q, k]: [&Tensor; 2], filler: f32| visible.select(q.matmul(&k.t()), filler);
    let attend = |[q, k, v]: &[Tensor; 3]| {
        let weights = (masked([q, k], f32::NEG_INFINITY) - q.norm(keep(-1))).exp();
        weights.matmul(v) / (weights.sum(keep(-1)) + 1)
    };
    let inputs = [q, k, v].map(Tensor::clone);
    match form {
        0 => vec![attend(&inputs)],
        1 => grad(|inputs| attend(inputs).sin().sum(..))(&inputs).into(),
        2 => vec![masked([q, k], 0.0).sum(-1), masked([q, k], 0.0).t().matmul(q), masked([q, k], 0.0).matmul(v)],
        3 => vec![masked([q, k], f32::NEG_INFINITY).max(-2), masked([q, k], f32::INFINITY).min(-1)],
        _ => vec![masked([q, k], 0.0) * 2, masked([q, k], 0.0).cumsum(-1)],
    }
}

#[test]
fn random_masks_agree_with_the_interpreter() {
    let (mut bounded, mut count) = (0, 0);
    for seed in seeds(24) {
        let mut dice = Dice(seed);
        let (queries, keys) = dice.pick(&[(1, 131), (3, 64), (7, 97), (13, 70), (26, 67), (66, 9)]);
        let (batch, features, outputs) = (dice.pick(&[1, 2]), dice.pick(&[2, 5]), dice.pick(&[3, 9, 17]));
        let (masking, width, consuming) =
            (dice.pick(&[0, 0, 1, 2, 2, 3, 4, 5]), dice.pick(&[1, 9, 40]), seed as usize % 5);
        let shape = dice.pick(&[[1, 1, 1], [1, 1, 1], [batch, 1, 1], [batch, queries, 1]]);
        let dtype = dice.pick(&[DType::I32, DType::I32, DType::I32, DType::I64]);
        let function = |inputs: &Inputs| consume(consuming, &mask(masking, width, inputs), inputs);
        let compiled = jit(function);
        let [q, k, v] = [[queries, features], [keys, features], [keys, outputs]]
            .map(|[rows, columns]| normal(seed + rows as u64, [batch, rows, columns]));
        // Each call finds in its memory what the one before left there.
        for shifts in [&[60, 64, 96, 130][..], &[0, 1, 7, 8, 23, 33], &[-70, -3, -1, 1000, i32::MAX, i32::MIN + 2]] {
            let shift = Vec::from_iter((0..shape.iter().product()).map(|_| dice.pick(shifts)));
            let inputs = (q.clone(), k.clone(), v.clone(), Tensor::from_slice(shape, &shift).cast(dtype));
            let expected = on_reference(|| jit(function).call(&inputs).unwrap());
            assert_near(&compiled.call(&inputs).unwrap(), &expected, &format!("seed {seed}, shifted by {shift:?}"));
            bounded += usize::from(compiled.describe(&inputs, Stage::Assignments).unwrap().contains("only if"));
            count += 1;
        }
    }
    assert!(2 * bounded > count, "only {bounded} of {count} were bounded");
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn plain_softmax_scores_no_key_past_its_position() {
    for (queries, capacity) in [(1, 512), (20, 512), (2, 20_000)] {
        let function = |inputs: &Inputs| {
            let (q, k, v, _) = inputs;
            mask(0, 0, inputs).select(q.matmul(&k.t()), f32::NEG_INFINITY).softmax(-1).matmul(v)
        };
        let [q, k, v] =
            [(0, queries), (1, 50 + queries), (2, 50 + queries)].map(|(seed, rows)| normal(seed, [rows, 16]));
        let expected =
            on_reference(|| jit(function).call(&(q.clone(), k.clone(), v.clone(), Tensor::scalar(50))).unwrap());
        let unwritten = |filler: f32| Tensor::full([capacity - 50 - queries, 16], filler);
        let [k, v] = [(k, f32::NAN), (v, 1e30)].map(|(x, filler)| Tensor::concatenate([&x, &unwritten(filler)], 0));
        let (inputs, compiled) = ((q, k, v, Tensor::scalar(50)), jit(function));
        assert_near(&compiled.call(&inputs).unwrap(), &expected, &format!("{queries} queries"));
        let assignments = compiled.describe(&inputs, Stage::Assignments).unwrap();
        let nests = assignments.lines().filter(|line| line.contains(&format!("< {capacity}")));
        // One searches the values for what would make a NaN of a zero weight.
        assert_eq!(nests.filter(|nest| !nest.contains("only if")).count(), 1, "{assignments}");
    }
}

#[test]
fn scores_that_come_before_their_mask_are_bounded_too() {
    let text = "
        func.func @main(%q: tensor<8xf32>, %k: tensor<512x8xf32>, %position: tensor<i32>) -> tensor<f32> {
          %scores = stablehlo.dot %k, %q : (tensor<512x8xf32>, tensor<8xf32>) -> tensor<512xf32>
          %width = stablehlo.constant dense<512> : tensor<i32>
          %first = stablehlo.remainder %position, %width : tensor<i32>
          %firsts = stablehlo.broadcast_in_dim %first, dims = [] : (tensor<i32>) -> tensor<512xi32>
          %key = stablehlo.iota dim = 0 : tensor<512xi32>
          %seen = stablehlo.compare GT, %key, %firsts : (tensor<512xi32>, tensor<512xi32>) -> tensor<512xi1>
          %zeros = stablehlo.constant dense<0.0> : tensor<512xf32>
          %kept = stablehlo.select %seen, %scores, %zeros : tensor<512xi1>, tensor<512xf32>
          %zero = stablehlo.constant dense<0.0> : tensor<f32>
          %sum = stablehlo.reduce(%kept init: %zero) applies stablehlo.add across dimensions = [0]
            : (tensor<512xf32>, tensor<f32>) -> tensor<f32>
          return %sum : tensor<f32>
        }";
    let function = einloom::stablehlo::Function::parse(text).unwrap();
    let inputs = [normal(0, [8]), normal(1, [512, 8]), Tensor::scalar(812)];
    assert_near(&function.call(&inputs).unwrap(), &on_reference(|| function.call(&inputs).unwrap()), "the sum");
    let assignments = function.describe(Stage::Assignments).unwrap();
    assert!(assignments.lines().any(|nest| nest.contains("< 8 reduced") && nest.contains("only if")), "{assignments}");
}

/// How many of the products in a function on these inputs skip some of their work, and how many there are.
fn skipping_products<X: Tree, Y: Tree>(function: impl Fn(&X) -> Y, inputs: &X) -> [usize; 2] {
    let assignments = jit(function).describe(inputs, Stage::Assignments).unwrap();
    let products = assignments.lines().filter(|nest| nest.contains("for (") && nest.matches('<').count() == 3);
    [products.clone().filter(|nest| nest.contains("only if")).count(), products.count()]
}

#[test]
fn finite_fillers_and_masks_of_bools_skip_work_and_keep_their_meaning() {
    const STEPS: usize = 259;
    let [query, key] = [[STEPS, 1], [1, STEPS]].map(|shape| Tensor::arange(STEPS, DType::I32).reshape(shape));
    let attend = |[q, k, v]: &[Tensor; 3], seen: &Tensor| seen.select(q.matmul(&k.t()), -1e9f32).softmax(-1).matmul(v);
    let given = |(inputs, seen): &([Tensor; 3], Tensor)| attend(inputs, seen);
    let pulled = |(inputs, seen): &([Tensor; 3], Tensor)| grad(|inputs| attend(inputs, seen).sin().sum(..))(inputs);
    let operands = [0, 1, 2].map(|seed| normal(seed, [STEPS, 5]));

    let causal = |inputs: &[Tensor; 3]| {
        let steps = Tensor::arange(STEPS, DType::I32);
        attend(inputs, &steps.le(steps.unsqueeze(1)))
    };
    assert_eq!(skipping_products(causal, &operands), [2, 2]);
    // The first rows of the band see no key, so they take the mean of all values.
    for seen in [key.lt(&query - 3) & key.gt(&query - 70), key.lt(100) & key.gt(20), key.lt(0)] {
        let inputs = (operands.clone(), seen);
        assert_eq!(skipping_products(given, &inputs), [2, 2]);
        let both = |inputs: &([Tensor; 3], Tensor)| (given(inputs), pulled(inputs));
        let expected = on_reference(|| jit(both).call(&inputs).unwrap());
        assert_near(&jit(given).call(&inputs).unwrap(), &expected.0, "the means");
        assert_near(&jit(pulled).call(&inputs).unwrap(), &expected.1, "the gradients");
    }
}
