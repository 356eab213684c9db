//! The decoder of Wan's autoencoder (Wan Team, 2025). A frame depends only on those before it, so they go one by one.

mod settings;

use std::{mem, vec};

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;

pub use self::settings::Settings;
use crate::Result;
use crate::diffusion::layers::{by_frame, by_pixel, doubled};
use crate::filters::Filters;
use crate::source::Scope;

/// How many earlier frames a convolution sees.
const REACH: usize = 2;

#[derive(Clone, Debug, Tree)]
pub struct Wan {
    post_quant_conv: Conv,
    #[tree(rename = "decoder.conv_in")]
    conv_in: Conv,
    #[tree(rename = "decoder.mid_block.resnets")]
    middle: Vec<Residual>,
    #[tree(rename = "decoder.mid_block.attentions.0")]
    attention: Attention,
    #[tree(rename = "decoder.up_blocks")]
    stages: Vec<Stage>,
    #[tree(rename = "decoder.norm_out.gamma")]
    norm_out: Tensor,
    #[tree(rename = "decoder.conv_out")]
    conv_out: Conv,
    /// The mean and the deviation of each channel of the latents.
    #[tree(static)]
    moments: [Vec<f32>; 2],
}

#[derive(Clone, Debug, Tree)]
struct Stage {
    resnets: Vec<Residual>,
    #[tree(rename = "upsamplers.0.time_conv")]
    more_frames: Option<Conv>,
    #[tree(rename = "upsamplers.0.resample.1")]
    more_pixels: Option<Conv>,
}

#[derive(Clone, Debug, Tree)]
struct Residual {
    #[tree(rename = "norm1.gamma")]
    norm1: Tensor,
    conv1: Conv,
    #[tree(rename = "norm2.gamma")]
    norm2: Tensor,
    conv2: Conv,
    conv_shortcut: Option<Conv>,
}

#[derive(Clone, Debug, Tree)]
struct Attention {
    #[tree(rename = "norm.gamma")]
    norm: Tensor,
    to_qkv: Conv,
    proj: Conv,
}

/// The last frames that each convolution has been given, in the order in which they run.
struct Past<'a> {
    is_start: bool,
    earlier: vec::IntoIter<Tensor>,
    later: &'a mut Vec<Tensor>,
}

impl Wan {
    /// The frames of one latent, of `(batch, channels, 1, height, width)`. The `past` is empty at a video's start.
    pub fn forward(&self, latent: &Tensor, past: &mut Vec<Tensor>) -> Tensor {
        let past = &mut Past { is_start: past.is_empty(), earlier: mem::take(past).into_iter(), later: past };
        let [means, deviations] = self.moments.each_ref().map(|it| Tensor::from(&it[..]).unsqueeze([1, 2, 3]));
        let x = past.convolve(&self.conv_in, &self.post_quant_conv.forward(&(latent * deviations + means)));
        let x = by_frame(&self.middle[0].forward(&x, past), |frames| self.attention.forward(frames));
        let x = self.middle[1].forward(&x, past);
        let x = self.stages.iter().fold(x, |x, stage| stage.forward(x, past));
        past.convolve(&self.conv_out, &normalized(&x, &self.norm_out).silu()).clamp(-1.0, 1.0)
    }

    pub fn load(root: &Scope<'_>, settings @ Settings { latents, widths, .. }: &Settings) -> Result<Wan> {
        let (weights, first, last) = (root.at("decoder"), widths[0], widths[widths.len() - 1]);
        let (attention, mut inputs) = (weights.at("mid_block.attentions.0"), first);
        let stages = weights.each("up_blocks", widths.len(), |index, weights| {
            let (width, doubles_frames) = (widths[index], settings.doubles_frames.get(index));
            let resnets = weights.each("resnets", settings.depth, |_, it| {
                Residual::load(&it, [mem::replace(&mut inputs, width), width])
            })?;
            inputs = width / 2;
            let more_frames = || causal([width, 2 * width], [3, 1]).load(&weights, "upsamplers.0.time_conv");
            let more_pixels = || Filters::square([width, width / 2], 3).load(&weights, "upsamplers.0.resample.1");
            Ok(Stage {
                resnets,
                more_frames: (doubles_frames == Some(&true)).then(more_frames).transpose()?,
                more_pixels: doubles_frames.is_some().then(more_pixels).transpose()?,
            })
        })?;
        Ok(Wan {
            post_quant_conv: causal([*latents; 2], [1, 1]).load(root, "post_quant_conv")?,
            conv_in: causal([*latents, first], [3, 3]).load(&weights, "conv_in")?,
            middle: weights.each("mid_block.resnets", 2, |_, weights| Residual::load(&weights, [first; 2]))?,
            attention: Attention {
                norm: attention.tensor("norm.gamma", [first, 1, 1])?,
                to_qkv: Filters::square([first, 3 * first], 1).load(&attention, "to_qkv")?,
                proj: Filters::square([first; 2], 1).load(&attention, "proj")?,
            },
            stages,
            norm_out: weights.tensor("norm_out.gamma", [last, 1, 1, 1])?,
            conv_out: causal([last, settings.channels], [3, 3]).load(&weights, "conv_out")?,
            moments: [settings.means.clone(), settings.deviations.clone()],
        })
    }
}

impl Stage {
    fn forward(&self, x: Tensor, past: &mut Past<'_>) -> Tensor {
        let mut x = self.resnets.iter().fold(x, |x, block| block.forward(&x, past));
        match &self.more_frames {
            // The first frame stands alone, as a picture would, and the second does not see it here.
            Some(_) if past.is_start => past.later.push(silence(&x)),
            Some(conv) => x = past.convolve(conv, &x).rearrange("b (pair c) t h w -> b c (t pair) h w", &[("pair", 2)]),
            None => {}
        }
        self.more_pixels.iter().fold(x, |x, conv| by_frame(&x, |frames| conv.forward(&doubled(frames))))
    }
}

impl Residual {
    fn forward(&self, x: &Tensor, past: &mut Past<'_>) -> Tensor {
        let y = past.convolve(&self.conv1, &normalized(x, &self.norm1).silu());
        let y = past.convolve(&self.conv2, &normalized(&y, &self.norm2).silu());
        y + self.conv_shortcut.as_ref().map_or_else(|| x.clone(), |shortcut| shortcut.forward(x))
    }

    fn load(weights: &Scope<'_>, channels @ [inputs, outputs]: [usize; 2]) -> Result<Residual> {
        Ok(Residual {
            norm1: weights.tensor("norm1.gamma", [inputs, 1, 1, 1])?,
            conv1: causal(channels, [3, 3]).load(weights, "conv1")?,
            norm2: weights.tensor("norm2.gamma", [outputs, 1, 1, 1])?,
            conv2: causal([outputs; 2], [3, 3]).load(weights, "conv2")?,
            conv_shortcut: (inputs != outputs)
                .then(|| causal(channels, [1, 1]).load(weights, "conv_shortcut"))
                .transpose()?,
        })
    }
}

impl Attention {
    fn forward(&self, x: &Tensor) -> Tensor {
        x + self.proj.forward(&by_pixel(&self.to_qkv.forward(&normalized(x, &self.norm)), |all| {
            let [q, k, v] = all.chunk(-1);
            attention(&q, &k, &v, &AttentionOptions::new())
        }))
    }
}

impl Past<'_> {
    fn convolve(&mut self, conv: &Conv, x: &Tensor) -> Tensor {
        let frames = Tensor::concatenate([&self.earlier.next().unwrap_or_else(|| silence(x)), x], 2);
        self.later.push(frames.narrow(2, x.size(2), REACH));
        conv.forward(&frames)
    }
}

/// What comes before the first frame.
fn silence(x: &Tensor) -> Tensor {
    Tensor::zeros([x.size(0), x.size(1), REACH, x.size(3), x.size(4)], x.dtype())
}

/// Filters over some frames and a square, which keep the size of a picture.
fn causal(channels: [usize; 2], [frames, side]: [usize; 2]) -> Filters {
    Filters::new(channels, &[frames, side, side], ConvOptions::new().padding([0, side / 2, side / 2]))
}

/// Gives each pixel's channels a mean square of one, and then a scale.
fn normalized(x: &Tensor, scale: &Tensor) -> Tensor {
    x / x.norm(keep(1)).maximum(1e-12) * (scale * (x.size(1) as f64).sqrt())
}
