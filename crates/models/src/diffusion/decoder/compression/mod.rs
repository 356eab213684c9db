//! The decoder of the deep compression autoencoder, DC-AE (Chen et al., 2024).

mod settings;

use einloom::nn::{Activation, RmsNorm};
use einloom::prelude::*;

pub use self::settings::Settings;
use self::settings::{Form, Level};
use crate::diffusion::layers::{by_pixel, doubled};
use crate::diffusion::sana::mixing::{MixFeedForward, linear_attention};
use crate::filters::Filters;
use crate::source::Scope;
use crate::{Result, heads};

#[derive(Clone, Debug, Tree)]
pub struct Compression {
    conv_in: Conv,
    /// From the finest level, which runs last.
    up_blocks: Vec<Vec<Block>>,
    norm_out: Norm,
    conv_out: Conv,
    #[tree(static)]
    has_shortcut: bool,
    #[tree(static)]
    activation: Activation,
    #[tree(static)]
    scale: f64,
}

#[derive(Clone, Debug, Tree)]
enum Block {
    Doubling {
        conv: Box<Conv>,
        #[tree(static)]
        interpolates: bool,
    },
    Convolutions {
        conv1: Box<Conv>,
        conv2: Box<Conv>,
        norm: Norm,
        #[tree(static)]
        activation: Activation,
    },
    Attention {
        attn: Box<Attention>,
        conv_out: Box<MixFeedForward>,
        #[tree(rename = "conv_out.norm")]
        norm: Norm,
    },
}

/// Linear attention among pixels, with more heads for what filters gather from around each.
#[derive(Clone, Debug, Tree)]
struct Attention {
    to_q: Linear,
    to_k: Linear,
    to_v: Linear,
    to_qkv_multiscale: Vec<Scale>,
    to_out: Linear,
    norm_out: Norm,
    #[tree(static)]
    head_features: usize,
}

#[derive(Clone, Debug, Tree)]
struct Scale {
    proj_in: Conv,
    proj_out: Conv,
}

/// Normalises each pixel's channels.
#[derive(Clone, Debug, Tree)]
struct Norm {
    #[tree(flatten)]
    norm: RmsNorm,
    bias: Tensor,
}

impl Compression {
    pub fn forward(&self, latents: &Tensor) -> Tensor {
        let latents = latents / self.scale;
        let x = self.conv_in.forward(&latents);
        let x = if self.has_shortcut { latents.repeat(x.size(1) / latents.size(1), 1) + x } else { x };
        let x = self.up_blocks.iter().rev().flatten().fold(x, |x, block| block.forward(&x));
        self.conv_out.forward(&self.activation.forward(&self.norm_out.forward(&x)))
    }

    pub fn load(
        weights: &Scope<'_>,
        settings @ Settings { levels, interpolates, .. }: &Settings,
    ) -> Result<Compression> {
        let (finest, coarsest) = (levels[0].width, levels[levels.len() - 1].width);
        let up_blocks = weights.each("up_blocks", levels.len(), |index, weights| {
            let (level, mut blocks) = (&levels[index], Vec::new());
            if let Some(coarser) = levels.get(index + 1) {
                let outputs = if *interpolates { level.width } else { 4 * level.width };
                let conv = Filters::square([coarser.width, outputs], 3).load(&weights, "0.conv")?;
                blocks.push(Block::Doubling { conv: conv.into(), interpolates: *interpolates });
            }
            for _ in 0..level.depth {
                blocks.push(Block::load(&weights.at(blocks.len()), level, settings.head_features)?);
            }
            Ok(blocks)
        })?;
        Ok(Compression {
            conv_in: Filters::square([settings.latents, coarsest], 3).load(weights, "conv_in")?,
            up_blocks,
            norm_out: Norm::load(weights, "norm_out", finest)?,
            conv_out: Filters::square([finest, settings.channels], 3).load(weights, "conv_out")?,
            has_shortcut: settings.has_shortcut,
            activation: settings.last_activation,
            scale: settings.scale,
        })
    }
}

impl Block {
    fn forward(&self, x: &Tensor) -> Tensor {
        match self {
            Block::Doubling { conv, interpolates } => {
                let spread = |x: Tensor| x.rearrange("b (c p q) h w -> b c (h p) (w q)", &[("p", 2), ("q", 2)]);
                let y = if *interpolates { conv.forward(&doubled(x)) } else { spread(conv.forward(x)) };
                spread(x.repeat(4 * y.size(1) / x.size(1), 1)) + y
            }
            Block::Convolutions { conv1, conv2, norm, activation } => {
                x + norm.forward(&conv2.forward(&activation.forward(&conv1.forward(x))))
            }
            Block::Attention { attn, conv_out, norm } => {
                let x = x + attn.forward(x);
                norm.forward(&conv_out.forward(&x)) + x
            }
        }
    }

    fn load(weights: &Scope<'_>, &Level { width, ref form, .. }: &Level, head_features: usize) -> Result<Block> {
        Ok(match form {
            &Form::Convolutions(activation) => Block::Convolutions {
                conv1: Filters::square([width; 2], 3).load(weights, "conv1")?.into(),
                conv2: Filters::square([width; 2], 3).without_bias().load(weights, "conv2")?.into(),
                norm: Norm::load(weights, "norm", width)?,
                activation,
            },
            Form::Attention(scales) => Block::Attention {
                attn: Attention::load(&weights.at("attn"), width, head_features, scales)?.into(),
                conv_out: MixFeedForward::load(&weights.at("conv_out"), width, 4 * width)?.into(),
                norm: Norm::load(weights, "conv_out.norm", width)?,
            },
        })
    }
}

impl Attention {
    fn forward(&self, x: &Tensor) -> Tensor {
        let own =
            by_pixel(x, |x| Tensor::concatenate([&self.to_q, &self.to_k, &self.to_v].map(|it| it.forward(x)), -1));
        let around =
            Vec::from_iter(self.to_qkv_multiscale.iter().map(|it| it.proj_out.forward(&it.proj_in.forward(&own))));
        self.norm_out.forward(&by_pixel(&Tensor::concatenate([&own].into_iter().chain(&around), 1), |all| {
            // Whatever the layers are called, each head's query, key and value lie side by side.
            let heads = linear_attention(heads::split(all, 3 * self.head_features).chunk(-1), Tensor::clone);
            self.to_out.forward(&heads::join(&heads))
        }))
    }

    fn load(weights: &Scope<'_>, width: usize, head_features: usize, scales: &[usize]) -> Result<Attention> {
        let heads = width / head_features;
        let inner = heads * head_features;
        let linear = |name| weights.linear(name, [width, inner], false);
        let filters = |side, groups| Filters::square([3 * inner; 2], side).groups(groups).without_bias();
        Ok(Attention {
            to_q: linear("to_q")?,
            to_k: linear("to_k")?,
            to_v: linear("to_v")?,
            to_qkv_multiscale: weights.each("to_qkv_multiscale", scales.len(), |index, weights| {
                let proj_in = filters(scales[index], 3 * inner).load(&weights, "proj_in")?;
                Ok(Scale { proj_in, proj_out: filters(1, 3 * heads).load(&weights, "proj_out")? })
            })?,
            to_out: weights.linear("to_out", [inner * (1 + scales.len()), width], false)?,
            norm_out: Norm::load(weights, "norm_out", width)?,
            head_features,
        })
    }
}

impl Norm {
    fn forward(&self, x: &Tensor) -> Tensor {
        by_pixel(x, |x| self.norm.forward(x) + &self.bias)
    }

    fn load(weights: &Scope<'_>, name: &str, width: usize) -> Result<Norm> {
        Ok(Norm { norm: weights.rms_norm(name, width, 1e-5)?, bias: weights.at(name).tensor("bias", [width])? })
    }
}
