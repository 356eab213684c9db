//! The `dense`, `fused` and `train` programs of `benchmarks/workloads.py`, so that this one binary can time a GPU.

use std::time::{Duration, Instant};

use einloom::nn::{Activation, AttentionOptions, FeedForward, Heads, MultiHeadAttention, TransformerBlock, attention};
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{Result, devices};

const DURATION: Duration = Duration::from_secs(1);
const MIN_RUNS: usize = 3;

/// Does one run on the device of the settings.
type Run = Box<dyn FnMut() -> Result<Tensor>>;
type Workload = fn() -> Run;

const WORKLOADS: [(&str, Workload); 15] = [
    ("matmul_1024", || function([&[1024, 1024], &[1024, 1024]], |[a, b]| a.matmul(b))),
    ("matmul_skinny", || function([&[16, 768], &[768, 3072]], |[a, b]| a.matmul(b))),
    ("conv3x3", || {
        let layer = convolution(64, 64);
        function([&[8, 64, 56, 56]], move |[x]| layer.forward(x).relu())
    }),
    ("attention", || function([&[1, 12, 1024, 64]; 3], |[q, k, v]| attention(q, k, v, &causal()))),
    ("softmax", || function([&[2048, 1024]], |[x]| x.softmax(-1))),
    ("layer_norm", || {
        let layer = LayerNorm::new(768);
        function([&[2048, 768]; 2], move |[x, residual]| layer.forward(&(x + residual)))
    }),
    ("bias_gelu", || function([&[512, 3072], &[3072]], |[x, bias]| (x + bias).gelu_tanh())),
    ("transpose_add", || function([&[1536, 1536]; 2], |[a, b]| a.t() + b)),
    ("column_variance", || function([&[4096, 512]], |[x]| x.variance(0))),
    ("n_body", || function([&[2048, 3], &[2048]], |[position, mass]| n_body(position, &mass.abs()))),
    ("heat_stencil", || function([&[1024, 1024]], |[u]| (0..8).fold(u.clone(), |u, _| diffused(&u)))),
    ("train_tiny_mlp", || classifier(&[32, 2], &[], &[2, 16, 16, 2])),
    ("train_mlp", || classifier(&[128, 784], &[], &[784, 512, 256, 10])),
    ("train_cnn", || classifier(&[64, 1, 28, 28], &[1, 32, 64], &[64 * 7 * 7, 128, 10])),
    ("train_gpt", gpt),
];

fn key(position: usize) -> Key {
    Key::new(0).fold_in(position as u32)
}

fn causal() -> AttentionOptions {
    AttentionOptions::new().causal()
}

fn convolution(inputs: usize, outputs: usize) -> Conv {
    Conv::new(&key(inputs), inputs, outputs, [3, 3], ConvOptions::new().padding(1))
}

/// A function of normal arguments of these shapes.
fn function<const N: usize>(shapes: [&[usize]; N], body: impl Fn(&[Tensor; N]) -> Tensor + 'static) -> Run {
    let arguments = std::array::from_fn(|position| key(position).normal(shapes[position], DType::F32));
    let compiled = jit(body);
    Box::new(move || compiled.call(&arguments))
}

fn n_body(position: &Tensor, mass: &Tensor) -> Tensor {
    let offset = position.unsqueeze(0) - position.unsqueeze(1);
    let inverse = (offset.square().sum(-1) + 0.01).rsqrt();
    (offset * (mass * inverse.pow(3)).unsqueeze(-1)).sum(1)
}

fn diffused(u: &Tensor) -> Tensor {
    let side = u.size(0) - 2;
    let shifted = |row, column| u.narrow(0, row, side).narrow(1, column, side);
    (shifted(1, 1) + shifted(0, 1) + shifted(2, 1) + shifted(1, 0) + shifted(1, 2)) * 0.2
}

/// A step of Adam on the cross-entropy of `forward`, which gives the loss.
fn training<M: Tree + 'static>(model: M, batch: (Tensor, Tensor), forward: fn(&M, &Tensor) -> Tensor) -> Run {
    let mut state = (Adam::new(&model, 1e-3), model);
    let step = jit_mut(move |(adam, model): &mut (Adam, M), (x, labels): &(Tensor, Tensor)| {
        let (loss, gradients) = value_and_grad(|model: &M| cross_entropy(&forward(model, x), labels))(model);
        adam.update(model, &gradients);
        loss
    });
    Box::new(move || step.call(&mut state, &batch))
}

/// A convolution joins each two neighbours in `channels`, and a linear layer each two in `widths`.
fn classifier(batch: &[usize], channels: &[usize], widths: &[usize]) -> Run {
    let convolutions = Vec::from_iter(channels.windows(2).map(|pair| convolution(pair[0], pair[1])));
    let mut hidden = Vec::from_iter(widths.windows(2).map(|pair| Linear::new(&key(pair[0]), pair[0], pair[1])));
    let (output, classes) = (hidden.pop().unwrap(), widths[widths.len() - 1] as i32);
    let batch = (key(0).normal(batch, DType::F32), key(1).integers([batch[0]], 0..classes));
    training((convolutions, hidden, output), batch, |(convolutions, hidden, output), x| {
        let x = convolutions.iter().fold(x.clone(), |x, layer| layer.forward(&x).relu().max_pool(&Window::tiles(2)));
        output.forward(&hidden.iter().fold(x.flatten(1), |x, layer| layer.forward(&x).relu()))
    })
}

fn gpt() -> Run {
    let (length, width, vocabulary) = (128, 128, 256);
    let blocks = Vec::from_iter((0..4).map(|layer| {
        let attention = MultiHeadAttention::new(&key(layer), width, Heads::new(4)).without_bias();
        let feed_forward = FeedForward::new(&key(layer), width, 4 * width, Activation::GeluTanh).without_bias();
        TransformerBlock::new(attention, feed_forward, LayerNorm::new(width))
    }));
    let (embedding, head) = (Embedding::new(&key(4), vocabulary, width), Linear::new(&key(5), width, vocabulary));
    let model = (embedding, key(6).normal([length, width], DType::F32), blocks, head.without_bias());
    let tokens = |position| key(position).integers([8, length], 0..vocabulary as i32);
    training(model, (tokens(7), tokens(8)), |(embedding, positions, blocks, head), tokens| {
        let x = embedding.forward(tokens) + positions;
        head.forward(&blocks.iter().fold(x, |x, block| block.forward(&x, &causal(), &mut Mode::eval())))
    })
}

/// The result of the second run, which for training shows the first one's update, and the median time of later ones.
fn measure(workload: Workload, device: Device) -> Result<(Vec<f32>, Duration)> {
    Settings::new().device(device).scope(|| {
        let mut run = workload();
        let result = run().and_then(|_| run())?.to_f32_vec()?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < MIN_RUNS || start.elapsed() < DURATION {
            let start = Instant::now();
            run().and_then(|_| devices::finish(device))?;
            times.push(start.elapsed());
        }
        times.sort_unstable();
        Ok((result, times[times.len() / 2]))
    })
}

fn norm(values: impl Iterator<Item = f32>) -> f64 {
    values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt()
}

#[test]
#[ignore = "a benchmark: run it alone, with --nocapture"]
fn beside_the_processor() -> Result<()> {
    let device = crate::driver().description().device;
    println!("\n| Workload | cpu (ms) | {} (ms) |\n|---|--:|--:|", crate::driver().description().name);
    for (name, workload) in WORKLOADS {
        let ((expected, on_cpu), (found, on_gpu)) = (measure(workload, Device::Cpu)?, measure(workload, device)?);
        let error = norm(found.iter().zip(&expected).map(|(x, y)| x - y)) / norm(expected.iter().copied());
        // In training, rounding can flip a ReLU or a pooling tie.
        assert!(error <= if name.starts_with("train") { 1e-3 } else { 2e-5 }, "{name} is off by {error} of its norm");
        println!("| `{name}` | {:.3} | {:.3} |", 1e3 * on_cpu.as_secs_f64(), 1e3 * on_gpu.as_secs_f64());
    }
    Ok(())
}
