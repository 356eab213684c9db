//! A block of SANA's transformer: linear attention among patches, attention to the caption, and a feed-forward layer.

use einloom::nn::{AttentionOptions, RmsNorm, Rotary, attention};
use einloom::prelude::*;

use super::Settings;
use super::mixing::{MixFeedForward, linear_attention};
use crate::diffusion::layers::by_frame;
use crate::filters::Filters;
use crate::source::Scope;
use crate::{Result, heads};

#[derive(Clone, Debug, Tree)]
pub struct Block {
    scale_shift_table: Tensor,
    attn1: Attention,
    attn2: Attention,
    ff: MixFeedForward,
    /// In a video, it lets each frame see those beside it.
    #[tree(rename = "ff.conv_temp")]
    across_frames: Option<Conv>,
    #[tree(static)]
    epsilon: f64,
}

#[derive(Clone, Debug, Tree)]
struct Attention {
    to_q: Linear,
    to_k: Linear,
    to_v: Linear,
    norm_q: Option<RmsNorm>,
    norm_k: Option<RmsNorm>,
    #[tree(rename = "to_out.0")]
    to_out: Linear,
    #[tree(static)]
    head_features: usize,
}

/// What every block is told.
pub struct Context {
    /// Of `(batch, 6, features)`: a shift, a scale and a gate for the first layer, and for the last.
    pub modulation: Tensor,
    pub caption: Tensor,
    pub caption_mask: AttentionOptions,
    /// How many patches there are along each axis.
    pub grid: Vec<usize>,
}

impl Block {
    /// From `(batch, patches, features)` to the same.
    pub fn forward(&self, x: &Tensor, Context { modulation, caption, caption_mask, grid }: &Context) -> Tensor {
        let [shift, scale, gate, last_shift, last_scale, last_gate] = (modulation + &self.scale_shift_table).chunk(1);
        let y = modulated(x, &shift, &scale, self.epsilon);
        let x = x + gate * self.attn1.forward(&y, &y, |heads| linear_attention(heads, |x| turned(x, grid)));
        let x = &x + self.attn2.forward(&x, caption, |[q, k, v]| attention(&q, &k, &v, caption_mask));
        let y = modulated(&x, &last_shift, &last_scale, self.epsilon).t();
        &x + last_gate * self.feed_forward(&y.reshape([&y.shape()[..2], grid].concat())).flatten(2).t()
    }

    fn feed_forward(&self, x: &Tensor) -> Tensor {
        let Some(across_frames) = &self.across_frames else { return self.ff.forward(x) };
        let y = by_frame(x, |frames| self.ff.forward(frames)).flatten(3);
        across_frames.forward(&y) + y
    }

    pub fn load(weights: &Scope<'_>, settings: &Settings) -> Result<Block> {
        let &Settings { width, head_features, cross_width, cross_head_features, .. } = settings;
        let across_frames = Filters::new([width; 2], &[3, 1], ConvOptions::new().padding([1, 0])).without_bias();
        Ok(Block {
            scale_shift_table: weights.tensor("scale_shift_table", [6, width])?,
            attn1: Attention::load(&weights.at("attn1"), settings, [width, head_features], settings.bias)?,
            attn2: Attention::load(&weights.at("attn2"), settings, [cross_width, cross_head_features], true)?,
            ff: MixFeedForward::load(&weights.at("ff"), width, settings.hidden)?,
            across_frames: settings.is_video().then(|| across_frames.load(weights, "ff.conv_temp")).transpose()?,
            epsilon: settings.epsilon,
        })
    }
}

impl Attention {
    fn forward(&self, x: &Tensor, seen: &Tensor, attend: impl Fn([Tensor; 3]) -> Tensor) -> Tensor {
        let q = self.norm_q.iter().fold(self.to_q.forward(x), |q, norm| norm.forward(&q));
        let k = self.norm_k.iter().fold(self.to_k.forward(seen), |k, norm| norm.forward(&k));
        let heads = [q, k, self.to_v.forward(seen)].map(|it| heads::split(&it, self.head_features));
        self.to_out.forward(&heads::join(&attend(heads)))
    }

    fn load(
        weights: &Scope<'_>,
        settings: &Settings,
        [inner, head_features]: [usize; 2],
        bias: bool,
    ) -> Result<Attention> {
        let linear = |name| weights.linear(name, [settings.width, inner], bias);
        let norm = |name| settings.normalizes_queries.then(|| weights.rms_norm(name, inner, 1e-5)).transpose();
        Ok(Attention {
            to_q: linear("to_q")?,
            to_k: linear("to_k")?,
            to_v: linear("to_v")?,
            norm_q: norm("norm_q")?,
            norm_k: norm("norm_k")?,
            to_out: weights.linear("to_out.0", [inner, settings.width], true)?,
            head_features,
        })
    }
}

/// A layer norm whose shift and scale depend on the time.
pub fn modulated(x: &Tensor, shift: &Tensor, scale: &Tensor, epsilon: f64) -> Tensor {
    (x - x.mean(keep(-1))) * (x.variance(keep(-1)) + epsilon).rsqrt() * (scale + 1.0) + shift
}

/// In a video, a third or so of each head turns with the frame, another with the row, and the last with the column.
fn turned(x: &Tensor, grid: &[usize]) -> Tensor {
    let &[frames, rows, columns] = grid else { return x.clone() };
    let (third, rotary) = (x.size(-1) / 6 * 2, Rotary::new(10_000.0).interleaved());
    let along =
        |extent, shape: [usize; 3]| Tensor::arange(extent, DType::I32).reshape(shape).broadcast_to(grid).flatten(0);
    let positions = [along(frames, [frames, 1, 1]), along(rows, [1, rows, 1]), along(columns, [1, 1, columns])];
    let parts = x.split(&[x.size(-1) - 2 * third, third, third], -1);
    Tensor::concatenate(Vec::from_iter(parts.iter().zip(&positions).map(|(x, at)| rotary.forward(x, at))), -1)
}
