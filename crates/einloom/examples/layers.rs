//! Times a training step of an LSTM or a ResNet: the forward pass, the backward pass and Adam's update.
//!
//! `cargo run --release -p einloom --example layers -- lstm|resnet [FOLDER]`
//!
//! It prints the times and the first loss as JSON, and each kernel's time on standard error. The weights and the batch
//! are random, or those that `benchmarks/layers.py` saves in a folder to compare with PyTorch and JAX.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use einloom::nn::{Cell, Recurrent, RecurrentOptions};
use einloom::prelude::*;
use einloom::{Result, io};

const DURATION: Duration = Duration::from_secs(2);
const CLASSES: usize = 10;

/// An LSTM of 256 features, which classifies every step.
#[derive(Clone, Tree)]
struct Tagger {
    lstm: Recurrent,
    fc: Linear,
}

impl Tagger {
    fn new(key: &Key) -> Tagger {
        let [lstm, fc] = key.split();
        let lstm = Recurrent::new(&lstm, Cell::Lstm, 128, 256, RecurrentOptions::new());
        Tagger { lstm, fc: Linear::new(&fc, 256, CLASSES) }
    }

    fn forward(&mut self, x: &Tensor, _: &Mode) -> Tensor {
        self.fc.forward(&self.lstm.forward(x).0)
    }
}

/// A convolution, and then batch norm.
#[derive(Clone, Tree)]
struct Unit(Conv, BatchNorm);

impl Unit {
    fn new(key: &Key, inputs: usize, outputs: usize, size: usize, stride: usize) -> Unit {
        let options = ConvOptions::new().stride(stride).padding(size / 2);
        Unit(Conv::new(key, inputs, outputs, [size, size], options).without_bias(), BatchNorm::new(outputs))
    }

    fn forward(&mut self, x: &Tensor, mode: &Mode) -> Tensor {
        self.1.forward(&self.0.forward(x), mode)
    }
}

/// A residual block. One that adds channels halves the image.
#[derive(Clone, Tree)]
struct Block {
    first: Unit,
    second: Unit,
    shortcut: Option<Unit>,
}

impl Block {
    fn new(key: &Key, inputs: usize, outputs: usize) -> Block {
        let ([first, second, shortcut], stride) = (key.split(), outputs / inputs);
        Block {
            first: Unit::new(&first, inputs, outputs, 3, stride),
            second: Unit::new(&second, outputs, outputs, 3, 1),
            shortcut: (stride > 1).then(|| Unit::new(&shortcut, inputs, outputs, 1, stride)),
        }
    }

    fn forward(&mut self, x: &Tensor, mode: &Mode) -> Tensor {
        let residual = self.second.forward(&self.first.forward(x, mode).relu(), mode);
        (residual + self.shortcut.as_mut().map_or_else(|| x.clone(), |unit| unit.forward(x, mode))).relu()
    }
}

/// A ResNet-14 for small images: two blocks each of 16, 32 and 64 channels.
#[derive(Clone, Tree)]
struct ResNet {
    stem: Unit,
    blocks: Vec<Block>,
    fc: Linear,
}

impl ResNet {
    fn new(key: &Key) -> ResNet {
        let ([stem, blocks, fc], channels) = (key.split(), [16, 16, 16, 32, 32, 64, 64]);
        let blocks =
            channels.windows(2).zip(0_u32..).map(|(pair, at)| Block::new(&blocks.fold_in(at), pair[0], pair[1]));
        ResNet { stem: Unit::new(&stem, 3, 16, 3, 1), blocks: blocks.collect(), fc: Linear::new(&fc, 64, CLASSES) }
    }

    fn forward(&mut self, x: &Tensor, mode: &Mode) -> Tensor {
        let x = self.stem.forward(x, mode).relu();
        let x = self.blocks.iter_mut().fold(x, |x, block| block.forward(&x, mode));
        self.fc.forward(&x.mean([2, 3]))
    }
}

fn time<M: Tree>(
    mut model: M,
    forward: fn(&mut M, &Tensor, &Mode) -> Tensor,
    [inputs, labels]: [&[usize]; 2],
    folder: Option<&Path>,
) -> Result<()> {
    let key = Key::new(1);
    let mut batch = (key.normal(inputs, DType::F32), key.integers(labels, 0..CLASSES));
    if let Some(folder) = folder {
        io::load(folder.join("model.safetensors"), &mut model)?;
        io::load(folder.join("batch.safetensors"), &mut batch)?;
    }
    let adam = Adam::new(&model, 1e-3);
    let mut state = (model, adam);
    state.evaluate_all().and_then(|()| batch.evaluate_all())?;

    let step = jit_mut(|(model, adam): &mut (M, Adam), (x, labels): &(Tensor, Tensor)| {
        let loss = |model: &mut M| cross_entropy(&forward(model, x, &Mode::train(&key)), labels);
        let (loss, gradients) = value_and_grad_mut(loss)(model);
        adam.update(model, &gradients);
        loss
    });
    let mut once = || -> Result<(f64, f32)> {
        let start = Instant::now();
        let loss = step.call(&mut state, &batch)?.item()?;
        Ok((start.elapsed().as_secs_f64() * 1e3, loss))
    };
    let ((first, loss), start, mut times) = (once()?, Instant::now(), Vec::new());
    while times.len() < 10 || start.elapsed() < DURATION {
        times.push(once()?.0);
    }
    times.sort_by(f64::total_cmp);
    let median = times[times.len() / 2];
    println!(r#"{{"compile_ms": {}, "median_ms": {median}, "loss": {loss}}}"#, first - median);
    eprintln!("{}", step.profile(&state, &batch, DURATION)?);
    Ok(())
}

fn main() -> Result<ExitCode> {
    let (arguments, key) = (Vec::from_iter(std::env::args()), Key::new(0));
    let folder = arguments.get(2).map(Path::new);
    match arguments.get(1).map(String::as_str) {
        Some("lstm") => time(Tagger::new(&key), Tagger::forward, [&[32, 64, 128], &[32, 64]], folder)?,
        Some("resnet") => time(ResNet::new(&key), ResNet::forward, [&[64, 3, 32, 32], &[64]], folder)?,
        _ => {
            eprintln!("usage: layers lstm|resnet [FOLDER]");
            return Ok(ExitCode::from(2));
        }
    }
    Ok(ExitCode::SUCCESS)
}
