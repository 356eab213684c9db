//! Residual networks (He et al., 2015), with the groups of ResNeXt (Xie et al., 2016) and the stem and the shortcuts of
//! ResNet-D (He et al., 2018).

mod settings;

use einloom::nn::Activation;
use einloom::prelude::*;

pub use self::settings::Settings;
use super::conv_norm::ConvNorm;
use super::unnumbered::Unnumbered;
use crate::Result;
use crate::filters::Filters;
use crate::named::Named;
use crate::source::Scope;

#[derive(Clone, Debug, Tree)]
pub struct ResNet {
    #[tree(flatten)]
    stem: Unnumbered<ConvNorm>,
    #[tree(flatten)]
    blocks: Unnumbered<Named<Block>>,
    #[tree(static)]
    activation: Activation,
}

#[derive(Clone, Debug, Tree)]
struct Block {
    #[tree(flatten)]
    shortcut: Option<ConvNorm>,
    #[tree(flatten)]
    branch: Unnumbered<ConvNorm>,
    /// Whether the shortcut halves the image by averaging, rather than by a stride.
    #[tree(static)]
    averages: bool,
}

impl ResNet {
    /// From images to `(batch, features, height, width)`.
    pub fn forward(&self, images: &Tensor) -> Tensor {
        let x = self.activation.forward(&ConvNorm::chain(&self.stem, images, Tensor::relu));
        let x = x.max_pool(&Window::new(3).stride(2).padding(1));
        self.blocks.iter().fold(x, |x, block| self.activation.forward(&block.forward(&x)))
    }

    pub fn load(weights: &Scope<'_>, settings: &Settings) -> Result<ResNet> {
        let stem = settings.stem().map(|(names, filters)| ConvNorm::load(weights, names, filters));
        let (stem, mut blocks, mut inputs) = (stem.collect::<Result<_>>()?, Vec::new(), settings.stem_width());
        for (index, stage) in settings.stages.iter().enumerate() {
            for block in 0..stage.depth {
                let stride = if block == 0 { stage.stride } else { 1 };
                let load =
                    |name: &str| Block::load(&weights.at(name), settings, [inputs, stage.inner, stage.width], stride);
                blocks.push(Named::load(&settings.naming.block(index, block), load)?);
                inputs = stage.width;
            }
        }
        Ok(ResNet { stem, blocks: Unnumbered(blocks), activation: settings.activation })
    }
}

impl Block {
    fn forward(&self, x: &Tensor) -> Tensor {
        let kept = if self.averages { x.avg_pool(&Window::tiles(2).padding(Padding::Same)) } else { x.clone() };
        // The model's own activation comes only after the sum.
        ConvNorm::chain(&self.branch, x, Tensor::relu) + self.shortcut.iter().fold(kept, |x, layer| layer.forward(&x))
    }

    fn load(weights: &Scope<'_>, settings: &Settings, widths: [usize; 3], stride: usize) -> Result<Block> {
        let ([inputs, inner, outputs], &Settings { form, groups, naming, averages, .. }) = (widths, settings);
        let bottleneck = |first, second| {
            let middle = Filters::square([inner, inner], 3).stride(second).groups(groups);
            vec![Filters::square([inputs, inner], 1).stride(first), middle, Filters::square([inner, outputs], 1)]
        };
        let branch = match form {
            Form::Basic => {
                vec![Filters::square([inputs, outputs], 3).stride(stride), Filters::square([outputs, outputs], 3)]
            }
            Form::Bottleneck => bottleneck(1, stride),
            Form::EarlyBottleneck => bottleneck(stride, 1),
        };
        let layer = |(layer, filters)| ConvNorm::load(weights, naming.layer(layer), filters);
        let shortcut = Filters::square([inputs, outputs], 1).stride(if averages { 1 } else { stride });
        let reshapes = inputs != outputs || stride != 1;
        Ok(Block {
            shortcut: reshapes.then(|| ConvNorm::load(weights, naming.shortcut(averages), shortcut)).transpose()?,
            branch: branch.into_iter().enumerate().map(layer).collect::<Result<_>>()?,
            averages: averages && stride != 1,
        })
    }
}

/// The layers in a block.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Basic,
    /// The stride is in the middle layer, as in "version 1.5".
    Bottleneck,
    /// The stride is in the first layer, as in the paper.
    EarlyBottleneck,
}

/// The library whose names the weights have. A layer has two: its convolution's and its norm's.
#[derive(Clone, Copy)]
enum Naming {
    Transformers,
    Timm,
}

impl Naming {
    fn stem(self, layers: usize) -> &'static [[&'static str; 2]] {
        match (self, layers) {
            (Naming::Transformers, _) => &[["embedder.embedder.convolution", "embedder.embedder.normalization"]],
            (Naming::Timm, 1) => &[["conv1", "bn1"]],
            (Naming::Timm, _) => &[["conv1.0", "conv1.1"], ["conv1.3", "conv1.4"], ["conv1.6", "bn1"]],
        }
    }

    fn block(self, stage: usize, block: usize) -> String {
        match self {
            Naming::Transformers => format!("encoder.stages.{stage}.layers.{block}"),
            Naming::Timm => format!("layer{}.{block}", stage + 1),
        }
    }

    fn layer(self, layer: usize) -> [String; 2] {
        match self {
            Naming::Transformers => ["convolution", "normalization"].map(|part| format!("layer.{layer}.{part}")),
            Naming::Timm => ["conv", "bn"].map(|part| format!("{part}{}", layer + 1)),
        }
    }

    fn shortcut(self, averages: bool) -> [&'static str; 2] {
        match self {
            Naming::Transformers => ["shortcut.convolution", "shortcut.normalization"],
            Naming::Timm if averages => ["downsample.1", "downsample.2"],
            Naming::Timm => ["downsample.0", "downsample.1"],
        }
    }
}
