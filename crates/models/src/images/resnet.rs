//! Residual networks (He et al., 2015).

use einloom::nn::Activation;
use einloom::prelude::*;

use super::CHANNELS;
use crate::Result;
use crate::source::{Config, Scope};

#[derive(Clone, Debug, Tree)]
pub struct ResNet {
    #[tree(rename = "embedder.embedder")]
    stem: ConvNorm,
    #[tree(rename = "encoder.stages")]
    stages: Vec<Stage>,
    #[tree(static)]
    activation: Activation,
}

#[derive(Clone, Debug, Tree)]
struct Stage {
    #[tree(rename = "layers")]
    blocks: Vec<Block>,
}

#[derive(Clone, Debug, Tree)]
struct Block {
    shortcut: Option<ConvNorm>,
    #[tree(rename = "layer")]
    branch: Vec<ConvNorm>,
}

#[derive(Clone, Debug, Tree)]
struct ConvNorm {
    convolution: Conv,
    normalization: BatchNorm,
}

impl ResNet {
    /// From images to `(batch, features)`.
    pub fn forward(&self, images: &Tensor) -> Tensor {
        let x = self.activation.forward(&self.stem.forward(images)).max_pool(&Window::new(3).stride(2).padding(1));
        let blocks = self.stages.iter().flat_map(|stage| &stage.blocks);
        blocks.fold(x, |x, block| block.forward(&x, self.activation)).mean([2, 3])
    }

    pub fn load(weights: &Scope<'_>, settings: &Settings) -> Result<ResNet> {
        let mut inputs = settings.stem;
        let stem = ConvNorm::load(&weights.at("embedder.embedder"), [CHANNELS, inputs], 7, 2)?;
        let stages = weights.each("encoder.stages", settings.depths.len(), |stage, weights| {
            let blocks = weights.each("layers", settings.depths[stage], |block, weights| {
                let halves = block == 0 && (stage > 0 || settings.first_stage_halves);
                let channels = [inputs, settings.widths[stage]];
                inputs = settings.widths[stage];
                Block::load(&weights, settings.form, channels, if halves { 2 } else { 1 })
            });
            Ok(Stage { blocks: blocks? })
        })?;
        Ok(ResNet { stem, stages, activation: settings.activation })
    }
}

impl Block {
    fn forward(&self, x: &Tensor, activation: Activation) -> Tensor {
        let first = self.branch[0].forward(x);
        // The model's own activation comes only after the sum.
        let residual = self.branch[1..].iter().fold(first, |y, layer| layer.forward(&Activation::Relu.forward(&y)));
        activation.forward(&(residual + self.shortcut.as_ref().map_or_else(|| x.clone(), |layer| layer.forward(x))))
    }

    fn load(weights: &Scope<'_>, form: Form, [inputs, outputs]: [usize; 2], stride: usize) -> Result<Block> {
        let narrow = outputs / 4;
        let bottleneck = |first, second| {
            vec![([inputs, narrow], 1, first), ([narrow, narrow], 3, second), ([narrow, outputs], 1, 1)]
        };
        let layers = match form {
            Form::Basic => vec![([inputs, outputs], 3, stride), ([outputs, outputs], 3, 1)],
            Form::Bottleneck => bottleneck(1, stride),
            Form::EarlyBottleneck => bottleneck(stride, 1),
        };
        let reshapes = inputs != outputs || stride != 1;
        Ok(Block {
            shortcut: reshapes
                .then(|| ConvNorm::load(&weights.at("shortcut"), [inputs, outputs], 1, stride))
                .transpose()?,
            branch: weights.each("layer", layers.len(), |layer, weights| {
                let (channels, size, stride) = layers[layer];
                ConvNorm::load(&weights, channels, size, stride)
            })?,
        })
    }
}

impl ConvNorm {
    fn forward(&self, x: &Tensor) -> Tensor {
        self.normalization.clone().forward(&self.convolution.forward(x), &Mode::eval())
    }

    fn load(weights: &Scope<'_>, [inputs, outputs]: [usize; 2], size: usize, stride: usize) -> Result<ConvNorm> {
        let filters = weights.tensor("convolution.weight", [outputs, inputs, size, size])?;
        Ok(ConvNorm {
            convolution: Conv::from_weights(filters, None, ConvOptions::new().stride(stride).padding(size / 2)),
            normalization: weights.filled("normalization", BatchNorm::new(outputs))?,
        })
    }
}

/// The layers in a block.
#[derive(Clone, Copy)]
enum Form {
    Basic,
    /// The stride is in the middle layer, as in "version 1.5".
    Bottleneck,
    /// The stride is in the first layer, as in the paper.
    EarlyBottleneck,
}

pub struct Settings {
    stem: usize,
    depths: Vec<usize>,
    widths: Vec<usize>,
    form: Form,
    first_stage_halves: bool,
    activation: Activation,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let (depths, widths) = (config.sizes("depths")?, config.sizes("hidden_sizes")?);
        if depths.len() != widths.len() {
            return Err(config.invalid("depths", "must be as many as the `hidden_sizes`"));
        }
        let early = config.or("downsample_in_bottleneck", false)?;
        let form = match config.or("layer_type", "bottleneck".to_owned())?.as_str() {
            "basic" => Form::Basic,
            "bottleneck" if early => Form::EarlyBottleneck,
            "bottleneck" => Form::Bottleneck,
            _ => return Err(config.unsupported("layer_type", "basic or bottleneck")),
        };
        Ok(Settings {
            stem: config.size("embedding_size")?,
            depths,
            widths,
            form,
            first_stage_halves: config.or("downsample_in_first_stage", false)?,
            activation: config.activation("hidden_act", Activation::Relu)?,
        })
    }

    /// How many features the network gives.
    pub fn features(&self) -> usize {
        *self.widths.last().unwrap_or(&self.stem)
    }
}
