//! Times a training step of an LSTM or a ResNet: the forward pass, the backward pass and Adam's update.
//!
//! `cargo bench -p einloom --bench timings -- layers lstm|resnet [FOLDER]`
//!
//! It prints the times and the first loss as JSON, and each kernel's time on standard error. The weights and the batch
//! are random, or those that `benchmarks/layers.py` saves in a folder to compare with PyTorch and JAX.

use std::path::Path;
use std::time::{Duration, Instant};

use einloom::nn::{Cell, Recurrent, RecurrentOptions};
use einloom::prelude::*;
use einloom::{Result, io};

use crate::measure::median_seconds;
use crate::{Outcome, argument};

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
    let mut once = || step.call(&mut state, &batch)?.item::<f32>();
    let start = Instant::now();
    let (loss, first) = (once()?, start.elapsed().as_secs_f64() * 1e3);
    let median = median_seconds(10, DURATION, || once().map(drop))? * 1e3;
    println!(r#"{{"compile_ms": {}, "median_ms": {median}, "loss": {loss}}}"#, first - median);
    eprintln!("{}", step.profile(&state, &batch, DURATION)?);
    Ok(())
}

pub fn run() -> Outcome {
    let (folder, key) = (argument(2), Key::new(0));
    let folder = folder.as_deref().map(Path::new);
    match argument(1).as_deref() {
        Some("lstm") => Ok(time(Tagger::new(&key), Tagger::forward, [&[32, 64, 128], &[32, 64]], folder)?),
        Some("resnet") => Ok(time(ResNet::new(&key), ResNet::forward, [&[64, 3, 32, 32], &[64]], folder)?),
        _ => Err("usage: layers lstm|resnet [FOLDER]".into()),
    }
}
