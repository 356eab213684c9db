//! Past 1024 queries and keys, anyone's attention runs in blocks.

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;
use einloom::{jvp, scan, vmap};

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

/// As JAX writes it, with a finite filler, and with dropout.
fn with_dropout([q, k, v]: &[Tensor; 3]) -> Tensor {
    let [query, key] = [q, k].map(|x| Tensor::arange(x.size(-2), DType::I32));
    let weights = query.unsqueeze(1).ge(key).select(q.matmul(&k.t()), -0.7 * f32::MAX).softmax(-1);
    Key::new(0).bernoulli(weights.shape(), 0.9).select(&weights / 0.9, 0f32).matmul(v)
}

fn layer(x: &Tensor, [_, k, v]: &[Tensor; 3]) -> Tensor {
    plainly_causal(&[x.clone(), k * x.cos(), v * x.sin()]).tanh()
}

fn two_layers(inputs: &[Tensor; 3]) -> Tensor {
    layer(&layer(&inputs[0], inputs), inputs)
}

fn scanned_layers(inputs: &[Tensor; 3]) -> Tensor {
    scan(&inputs[0], &Tensor::arange(2, DType::I32), |x, _| (layer(x, inputs), ())).0
}

fn distances([x, y, _]: &[Tensor; 3]) -> Tensor {
    (x.narrow(-1, 0, 3).unsqueeze(-2) - y.narrow(-1, 0, 3).unsqueeze(-3)).square().sum(-1).sqrt().sum(-1)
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
fn the_forward_pass_in_blocks_equals_that_of_short_runs_of_queries() {
    let inputs = [(0, STEPS), (1, 8200), (2, 8200)].map(|(seed, steps)| normal(seed, [steps, 2]));
    let halves = jit(|[q, k, v]: &[Tensor; 3]| {
        let run = |first: usize, count: usize| {
            let options = AttentionOptions::new().causal().scale(1.0).position(&Tensor::scalar(first as i32));
            attention(&q.narrow(0, first, count), k, v, &options)
        };
        Tensor::concatenate([&run(0, 500), &run(500, STEPS - 500)], 0)
    });
    assert_near(&jit(causal).call(&inputs).unwrap(), &halves.call(&inputs).unwrap(), "8200 keys");
}

#[test]
fn layers_in_a_scan_have_the_gradients_of_layers_written_out() {
    let inputs = [0, 1, 2].map(|seed| normal(seed, [STEPS, 4]));
    let gradients = |layers: fn(&[Tensor; 3]) -> Tensor| jit(grad(|x| layers(x).sin().sum(..))).call(&inputs).unwrap();
    assert_near(&gradients(scanned_layers), &gradients(two_layers), "two layers");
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
    let arena = |function: fn(&[Tensor; 3]) -> Tensor, steps: usize| {
        let inputs = [(); 3].map(|()| Tensor::zeros([2, steps, 64], DType::F32));
        let gradient = jit(grad(|inputs| function(inputs).square().sum(..)));
        let plan = gradient.describe(&inputs, einloom::Stage::Loops).unwrap();
        let sizes = plan.split("an arena of ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<usize>());
        sizes.map(Result::unwrap).sum::<usize>()
    };
    let functions = [causal, plainly_causal, with_dropout, two_layers, scanned_layers, distances];
    for (number, (function, kibibytes)) in functions.into_iter().zip([12, 12, 24, 24, 24, 24]).enumerate() {
        let [short, long] = [8192, 32_768].map(|steps| arena(function, steps) / steps);
        // Keeping the weights alone would take 64 KiB for each step of the short one.
        assert!(short.max(long) <= kibibytes << 10, "function {number}: {short} bytes for each step, and then {long}");
    }
}
