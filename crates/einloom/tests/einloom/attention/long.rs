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
    let [query, key] = [q, k].map(|x| Tensor::arange(x.size(-2), DType::I32));
    query.unsqueeze(1).ge(key).select(q.matmul(&k.t()), f32::NEG_INFINITY).softmax(-1).matmul(v)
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
fn the_forward_pass_in_blocks_equals_a_plain_one() {
    let inputs = [(0, STEPS), (1, 8200), (2, 8200)].map(|(seed, steps)| normal(seed, [steps, 2]));
    let [blocks, plain] = [causal, plainly_causal].map(|attend| jit(attend).call(&inputs).unwrap());
    assert_near(&blocks, &plain, "8200 keys");
}

#[test]
fn other_transforms_see_the_same_function() {
    let inputs = [0, 1, 2].map(|seed| normal(seed, [2, STEPS, 2]));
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

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn the_backward_pass_takes_memory_linear_in_the_length() {
    let arenas = |steps: usize| {
        let inputs = [(); 3].map(|()| Tensor::zeros([2, steps, 64], DType::F32));
        let plan =
            jit(grad(|inputs| causal(inputs).square().sum(..))).describe(&inputs, einloom::Stage::Loops).unwrap();
        let sizes = plan.split("an arena of ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<usize>());
        sizes.map(Result::unwrap).sum::<usize>()
    };
    let (short, long) = (arenas(8192), arenas(32_768));
    // Keeping the weights alone would take 64 KiB for each step of the short one.
    assert!(short <= 8192 * (12 << 10) && long <= 32_768 * (12 << 10), "{short} bytes, and then {long}");
}
