//! The U-Net of denoising diffusion (Ho et al., 2020).

mod blocks;
mod settings;
mod supply;

use std::cell::Cell;
use std::{iter, mem};

use einloom::nn::{Activation, GroupNorm};
use einloom::prelude::*;

use self::blocks::Stage;
pub(super) use self::settings::Settings;
use self::supply::Supply;
use super::layers::{Projection, Waves, doubled};
use crate::filters::Filters;
use crate::source::{CONFIG, Config, Weights};
use crate::{Result, Source};

/// A network that tells the noise in a picture. Its leaves have the names that `diffusers` saves for a `UNet2DModel`.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "UNet2DModel", alias = "DDPM")]
pub struct UNet {
    time_embedding: Projection,
    conv_in: Conv,
    down_blocks: Vec<Stage>,
    mid_block: Option<Stage>,
    up_blocks: Vec<Stage>,
    conv_norm_out: GroupNorm,
    conv_out: Conv,
    #[tree(static)]
    waves: Waves,
    #[tree(static)]
    shape: [usize; 3],
}

impl UNet {
    /// Loads the `unet` of a pipeline, or one that was saved alone.
    pub fn load(source: &Source) -> Result<UNet> {
        let source = super::network(source, "unet")?;
        let settings = Settings::read(source.config()?)?;
        UNet::build(&Supply::Stored(Weights::open(&source)?.root()), &settings)
    }

    /// A network with random weights, for pictures whose `shape` is their channels, height and width.
    ///
    /// It has a level for each of the `widths`, each at half the resolution of the one before and with `depth` blocks on
    /// the way down, and it attends in the middle. The widths must be multiples of 8.
    pub fn new(key: &Key, shape: [usize; 3], widths: &[usize], depth: usize) -> Result<UNet> {
        let config = Config::empty(CONFIG.into())
            .with("in_channels", shape[0])
            .with("out_channels", shape[0])
            .with("sample_size", &shape[1..])
            .with("block_out_channels", widths)
            .with("down_block_types", vec!["DownBlock2D"; widths.len()])
            .with("up_block_types", vec!["UpBlock2D"; widths.len()])
            .with("layers_per_block", depth)
            .with("attention_head_dim", ())
            .with("norm_num_groups", 8);
        UNet::build(&Supply::Fresh(key, &Cell::new(0)), &Settings::read(config)?)
    }

    /// From noisy pictures of `(batch, channels, height, width)`, and times of `(batch)` or `(1)`, to what the network
    /// was trained to predict, which is usually the noise. The sides must be such that each level can halve them.
    pub fn forward(&self, pictures: &Tensor, times: &Tensor) -> Tensor {
        let time = self.time_embedding.forward(&self.waves.of(times));
        let (mut x, mut skips) = (self.conv_in.forward(pictures), Vec::new());
        for stage in &self.down_blocks {
            skips.push(x.clone());
            for block in stage.blocks(&time) {
                x = block(&x);
                skips.push(x.clone());
            }
            x = stage.down.iter().fold(x, |x, conv| conv.forward(&x));
        }
        x = self.mid_block.iter().flat_map(|stage| stage.blocks(&time)).fold(x, |x, block| block(&x));
        for stage in &self.up_blocks {
            for (block, skip) in stage.blocks(&time).zip(iter::from_fn(|| skips.pop())) {
                x = block(&Tensor::concatenate([&x, &skip], 1));
            }
            x = stage.up.iter().fold(x, |x, conv| conv.forward(&doubled(&x)));
        }
        self.conv_out.forward(&self.conv_norm_out.forward(&x).silu())
    }

    /// The channels, the height and the width of the pictures that it is meant for.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// What the sides of a picture must be multiples of.
    pub(super) fn grain(&self) -> usize {
        1 << (self.down_blocks.len() - 1)
    }

    fn build(supply: &Supply<'_>, settings: &Settings) -> Result<UNet> {
        let &Settings { shape, ref levels, depth, waves, .. } = settings;
        let (first, last) = (levels[0].width, levels.len() - 1);
        let time = |name: &str, sides| supply.at("time_embedding").linear(name, sides);
        let time_embedding = Projection::new([first, settings.time_features], Activation::Silu, time)?;
        let conv_in = supply.conv("conv_in", Filters::square([shape[0], first], 3))?;

        // The channels of the features, and of each that will skip to the way up.
        let (mut channels, mut skips) = (first, Vec::new());
        let (mut down_blocks, mut up_blocks) = (Vec::new(), Vec::new());
        for (index, level) in levels.iter().enumerate() {
            let (supply, width) = (supply.at("down_blocks").at(index), level.width);
            let incoming = channels;
            let inputs = (0..depth).map(|_| mem::replace(&mut channels, width));
            let mut stage = Stage::new(&supply, settings, inputs, width, usize::from(level.attends_down) * depth)?;
            let halving = ConvOptions::new().stride(2).padding(Padding::from((settings.margin, 1)));
            let halving = Filters::new([width; 2], &[3, 3], halving);
            stage.down = (index < last).then(|| supply.conv("downsamplers.0.conv", halving)).transpose()?;
            skips.extend(iter::once(incoming).chain(iter::repeat_n(width, depth)));
            down_blocks.push(stage);
        }
        let middle =
            |attends: bool| Stage::new(&supply.at("mid_block"), settings, [channels; 2], channels, attends.into());
        let mid_block = settings.middle.map(middle).transpose()?;
        for (index, level) in levels.iter().rev().enumerate() {
            let (supply, width) = (supply.at("up_blocks").at(index), level.width);
            let inputs =
                skips.drain(skips.len() - depth - 1..).rev().map(|skip| mem::replace(&mut channels, width) + skip);
            let mut stage = Stage::new(&supply, settings, inputs, width, usize::from(level.attends_up) * (depth + 1))?;
            let smoothing = Filters::square([width; 2], 3);
            stage.up = (index < last).then(|| supply.conv("upsamplers.0.conv", smoothing)).transpose()?;
            up_blocks.push(stage);
        }
        let conv_norm_out = blocks::norm(supply, "conv_norm_out", settings, first)?;
        let conv_out = supply.conv("conv_out", Filters::square([first, shape[0]], 3))?;
        Ok(UNet { time_embedding, conv_in, down_blocks, mid_block, up_blocks, conv_norm_out, conv_out, waves, shape })
    }
}
