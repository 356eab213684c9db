//! The networks that `train` fits, and what it takes to build one again from a checkpoint.

mod gpt;
mod plain;
mod resnet;
pub mod sampling;
mod trained;

use std::fmt;

use anyhow::{Result, bail, ensure};
use einloom::data::{Form, Preparation};
use einloom::prelude::*;
use serde::{Deserialize, Serialize};

use self::gpt::Gpt;
use self::plain::Plain;
use self::resnet::ResNet;
pub use self::trained::{BEST, MODEL_FILE, Trained, is_checkpoint, preparation_in, stored};

/// Which network to train.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// 3x3 convolutions to 32 and 64 channels, each with 2x2 max pooling, then a hidden layer of 128
    Cnn,
    /// Hidden layers of 512 and 256
    Mlp,
    /// ResNet-20: nine residual blocks of 16 to 64 channels, with batch norm
    Resnet,
    /// Four transformer blocks of 128 features, which predict each token of a text
    Gpt,
}

impl Architecture {
    /// The usual network for a form of data.
    pub fn suiting(form: Form) -> Architecture {
        match form {
            Form::Images => Architecture::Cnn,
            Form::Text => Architecture::Gpt,
            _ => Architecture::Mlp,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Architecture::Cnn => "CNN",
            Architecture::Mlp => "MLP",
            Architecture::Resnet => "ResNet",
            Architecture::Gpt => "GPT",
        })
    }
}

/// All of a model but its weights.
#[derive(Serialize, Deserialize)]
pub struct Blueprint {
    pub architecture: Architecture,
}

impl Blueprint {
    /// A network with random weights, for data that is prepared in this way.
    pub fn build(&self, key: &Key, preparation: &Preparation) -> Result<Model> {
        let (architecture, shape, outputs) = (self.architecture, preparation.input_type().shape, preparation.outputs());
        let image = |least: usize| {
            let [channels, height, width] = shape.extents().try_into()?;
            let needs = format!("the {architecture} needs images of at least {least}x{least}");
            ensure!(height.min(width) >= least, "{needs}, not {height}x{width}: try --model mlp");
            Ok([channels, height, width])
        };
        Ok(match (architecture, preparation.form()) {
            (Architecture::Cnn, Form::Images) => Model::Plain(Plain::cnn(key, image(Plain::MIN_SIDE)?, outputs)),
            (Architecture::Mlp, Form::Images | Form::Features) => {
                Model::Plain(Plain::mlp(key, shape.iter().product(), outputs))
            }
            (Architecture::Resnet, Form::Images) => {
                Model::ResNet(Box::new(ResNet::new(key, image(ResNet::MIN_SIDE)?[0], outputs)))
            }
            (Architecture::Gpt, Form::Text) => Model::Gpt(Gpt::new(key, outputs)),
            (_, Form::Images) => bail!("the {architecture} cannot learn from images: try --model cnn"),
            (_, Form::Text) => {
                bail!("the {architecture} cannot learn from text: try --model gpt, or --label for a table")
            }
            _ => bail!("the {architecture} cannot learn from rows of features: try --model mlp"),
        })
    }
}

/// One of the networks, with its weights.
#[derive(Clone, Tree)]
pub enum Model {
    Plain(Plain),
    ResNet(Box<ResNet>),
    Gpt(Gpt),
}

impl Model {
    /// From a batch of prepared inputs to logits, or to standardised numbers.
    pub fn forward(&mut self, inputs: &Tensor, mode: &mut Mode) -> Tensor {
        let x = match inputs.dtype() {
            DType::U8 => inputs.cast(DType::F32) * f64::from(u8::MAX).recip(),
            _ => inputs.clone(),
        };
        match self {
            Model::Plain(plain) => plain.forward(x),
            Model::ResNet(resnet) => resnet.forward(&x, mode),
            Model::Gpt(gpt) => gpt.forward(&x, mode),
        }
    }

    /// The forward pass in evaluation mode.
    pub fn infer(&self, inputs: &Tensor) -> Tensor {
        self.clone().forward(inputs, &mut Mode::eval())
    }
}
