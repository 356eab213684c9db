//! Past 1024 queries and keys, the backward pass runs in blocks.

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;
use einloom::{jvp, vmap};

use super::{assert_near, normal};

/// No number of equal blocks makes this.
const STEPS: usize = 1031;

fn causal([q, k, v]: &[Tensor; 3]) -> Tensor {
    attention(q, k, v, &AttentionOptions::new().causal().scale(1.0))
}

fn plainly_causal([q, k, v]: &[Tensor; 3]) -> Tensor {
    let steps = Tensor::arange(q.size(-2), DType::I32);
    steps.unsqueeze(1).ge(&steps).select(q.matmul(&k.t()), f32::NEG_INFINITY).softmax(-1).matmul(v)
}

#[test]
fn gradients_in_blocks_equal_those_of_short_runs_of_queries() {
    let shapes: [&[usize]; 5] = [&[4, STEPS, 3], &[2, STEPS + 9, 3], &[2, STEPS + 9, 2], &[STEPS, STEPS + 9], &[4]];
    let inputs = std::array::from_fn(|leaf| normal(leaf as u64, shapes[leaf]));
    let ids = Tensor::arange(STEPS + 9, DType::I32).floor_div(400);
    let loss = |[q, k, v, bias, sinks]: &[Tensor; 5], first: usize, count: usize| {
        let options = AttentionOptions::new().causal().window(300).soft_cap(2.0).sinks(sinks);
        let options = options.bias(&bias.narrow(0, first, count)).mask(&ids.ne(1));
        let options = options.segments(&ids.narrow(0, first, count), &ids).position(&Tensor::scalar(5 + first as i32));
        attention(&q.narrow(1, first, count), k, v, &options).sin().sum(..)
    };
    let whole = jit(grad(|inputs| loss(inputs, 0, STEPS))).call(&inputs).unwrap();
    let halves = jit(grad(|inputs| loss(inputs, 0, 500) + loss(inputs, 500, STEPS - 500))).call(&inputs).unwrap();
    assert_near(&whole, &halves, "every option");
}

#[test]
fn other_transforms_see_the_same_function() {
    let inputs = [0, 1, 2].map(|seed| normal(seed, &[2, STEPS, 2]));
    let transformed = |attend: fn(&[Tensor; 3]) -> Tensor| {
        let transforms = jit(|inputs: &[Tensor; 3]| {
            let gradient = |inputs: &[Tensor; 3]| grad(|inputs| attend(inputs).sin().sum(..))(inputs);
            let second = grad(|inputs: &[Tensor; 3]| gradient(inputs)[0].square().sum(..))(inputs);
            (jvp(attend, inputs, inputs).1, vmap(gradient)(inputs), second)
        });
        transforms.call(&inputs).unwrap()
    };
    assert_near(&transformed(causal), &transformed(plainly_causal), "jvp, vmap and second derivatives");
}
