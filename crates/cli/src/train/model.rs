//! The networks: convolutions with pooling, if any, and then fully connected layers.

use anyhow::{Result, ensure};
use einloom::prelude::*;

use super::dataset::Dataset;

/// Which network to train.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Architecture {
    /// 3x3 convolutions to 32 and 64 channels, each with 2x2 max pooling, then a hidden layer of 128
    Cnn,
    /// Hidden layers of 512 and 256
    Mlp,
}

impl Architecture {
    pub fn name(self) -> &'static str {
        match self {
            Architecture::Cnn => "CNN",
            Architecture::Mlp => "MLP",
        }
    }

    pub fn batch_size(self) -> usize {
        match self {
            Architecture::Cnn => 64,
            Architecture::Mlp => 128,
        }
    }

    /// The channels after each convolution, and the width of each hidden layer.
    fn layers(self) -> (&'static [usize], &'static [usize]) {
        match self {
            Architecture::Cnn => (&[32, 64], &[128]),
            Architecture::Mlp => (&[], &[512, 256]),
        }
    }
}

/// A classifier of grey images.
#[derive(Clone, Tree)]
pub struct Model {
    convolutions: Vec<Conv>,
    hidden: Vec<Linear>,
    output: Linear,
    #[tree(static)]
    full_scale: u8,
}

impl Model {
    /// A network with random weights, for the images and the classes of `data`.
    pub fn new(architecture: Architecture, key: &Key, data: &Dataset) -> Result<Model> {
        let ((channels, widths), [height, width]) = (architecture.layers(), data.train.size());
        let shrinkage = 1 << channels.len();
        ensure!(
            height.min(width) >= shrinkage,
            "the {} needs images of at least {shrinkage}x{shrinkage}, not {height}x{width}: try --model mlp",
            architecture.name(),
        );
        let channels = [&[1], channels].concat();
        let features = channels[channels.len() - 1] * (height / shrinkage) * (width / shrinkage);
        let widths = [&[features], widths].concat();

        let [for_convolutions, for_hidden, for_output] = key.split();
        let convolution = |(pair, layer): (&[usize], u32)| {
            Conv::new(&for_convolutions.fold_in(layer), pair[0], pair[1], [3, 3], ConvOptions::new().padding(1))
        };
        let linear = |(pair, layer): (&[usize], u32)| Linear::new(&for_hidden.fold_in(layer), pair[0], pair[1]);
        Ok(Model {
            convolutions: channels.windows(2).zip(0..).map(convolution).collect(),
            hidden: widths.windows(2).zip(0..).map(linear).collect(),
            output: Linear::new(&for_output, widths[widths.len() - 1], data.classes),
            full_scale: data.full_scale,
        })
    }

    /// From `u8` images of `(count, height, width)` to logits of `(count, classes)`.
    pub fn forward(&self, images: &Tensor) -> Tensor {
        let x = images.cast(DType::F32).unsqueeze(1) * f64::from(self.full_scale).recip();
        let x = self.convolutions.iter().fold(x, |x, layer| layer.forward(&x).relu().max_pool(&Window::tiles(2)));
        let x = self.hidden.iter().fold(x.flatten(1), |x, layer| layer.forward(&x).relu());
        self.output.forward(&x)
    }
}
