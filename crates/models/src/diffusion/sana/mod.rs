//! SANA (Xie et al., 2024): a transformer with linear attention that draws from a text, and its variant for videos.

mod block;
pub(super) mod mixing;
mod settings;
mod text;

use einloom::nn::{Activation, AttentionOptions, RmsNorm};
use einloom::prelude::*;

use self::block::{Block, Context, modulated};
pub(super) use self::settings::Settings;
pub(super) use self::text::TextEncoder;
use super::layers::{Projection, Waves};
use crate::filters::Filters;
use crate::source::{Scope, Weights};
use crate::{Result, Source};

const TIME: Waves = Waves { count: 128, shift: 0, cosines_first: true };

/// The network of SANA, SANA-Sprint or SANA-Video. Its leaves have the names that `diffusers` saves.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "SanaTransformer2DModel", alias = "SanaVideoTransformer3DModel")]
pub struct SanaTransformer {
    #[tree(flatten)]
    patches: Patches,
    #[tree(rename = "time_embed")]
    clock: Clock,
    #[tree(rename = "time_embed.linear")]
    modulation: Linear,
    caption_projection: Projection,
    caption_norm: RmsNorm,
    transformer_blocks: Vec<Block>,
    scale_shift_table: Tensor,
    proj_out: Linear,
}

#[derive(Clone, Debug, Tree)]
enum Patches {
    Picture {
        #[tree(rename = "patch_embed.proj")]
        conv: Conv,
        /// The positions that a side spans, whatever its length, if they are added.
        #[tree(static)]
        span: Option<f64>,
    },
    Video {
        #[tree(rename = "patch_embedding")]
        conv: Conv,
    },
}

/// Embeds the time, and in a distilled network the guidance too. Each is multiplied by its `scale` first.
#[derive(Clone, Debug, Tree)]
enum Clock {
    Plain {
        #[tree(rename = "emb.timestep_embedder")]
        time: Projection,
        #[tree(static)]
        scale: f64,
    },
    Guided {
        timestep_embedder: Projection,
        guidance_embedder: Box<Projection>,
        #[tree(static)]
        scale: f64,
    },
}

impl SanaTransformer {
    /// Loads the `transformer` of a pipeline, or one that was saved alone.
    pub fn load(source: &Source) -> Result<SanaTransformer> {
        let source = super::network(source, "transformer")?;
        let settings @ Settings { width, .. } = &Settings::read(&source.config()?)?;
        let weights = Weights::open(&source)?;
        let (weights, width) = (weights.root(), *width);
        let patches = Patches::load(&weights, settings)?;
        let caption = [settings.caption_features, width];
        Ok(SanaTransformer {
            patches,
            clock: Clock::load(&weights.at("time_embed"), settings)?,
            modulation: weights.linear("time_embed.linear", [width, 6 * width], true)?,
            caption_projection: projection(&weights.at("caption_projection"), caption, Activation::GeluTanh)?,
            caption_norm: weights.rms_norm("caption_norm", width, 1e-5)?,
            transformer_blocks: weights
                .each("transformer_blocks", settings.layers, |_, it| Block::load(&it, settings))?,
            scale_shift_table: weights.tensor("scale_shift_table", [2, width])?,
            proj_out: weights.linear(
                "proj_out",
                [width, settings.patch.iter().product::<usize>() * settings.outputs],
                true,
            )?,
        })
    }

    /// The flow from a picture towards noise, at `latents` of `(batch, channels, height, width)`. Those of videos have
    /// frames before the height.
    ///
    /// The `times` are `(batch)` or `(1)`, as the pipeline's scheduler counts them. The `caption` is
    /// `(batch, words, features)`, of which only the words in the `mask` are read. Only SANA-Sprint heeds the `guidance`.
    pub fn forward(&self, latents: &Tensor, times: &Tensor, caption: &Tensor, mask: &Tensor, guidance: f64) -> Tensor {
        let (x, time) = (self.patches.forward(latents), self.clock.forward(times, guidance));
        let context = Context {
            modulation: self.modulation.forward(&time.silu()).reshape([time.size(0), 6, time.size(1)]),
            caption: self.caption_norm.forward(&self.caption_projection.forward(caption)),
            caption_mask: AttentionOptions::new().mask(&mask.unsqueeze([1, 2])),
            grid: x.shape()[2..].to_vec(),
        };
        let y = self.transformer_blocks.iter().fold(x.flatten(2).t(), |x, block| block.forward(&x, &context));
        let [shift, scale] = (time.unsqueeze(1) + &self.scale_shift_table).chunk(1);
        let patches = self.proj_out.forward(&modulated(&y, &shift, &scale, 1e-6));

        let (h, w) = (x.size(-2), x.size(-1));
        let extents = [("h", h), ("w", w), ("p", latents.size(-2) / h), ("q", latents.size(-1) / w)];
        let frames = patches.rearrange("b (t h w) (p q c) -> b c t (h p) (w q)", &extents);
        // Any further channels are variances, which no flow needs.
        frames.narrow(1, 0, latents.size(1)).reshape(latents.shape())
    }
}

impl Patches {
    /// From latents to `(batch, features, grid...)`.
    fn forward(&self, latents: &Tensor) -> Tensor {
        let (Patches::Picture { conv, .. } | Patches::Video { conv }) = self;
        let x = conv.forward(latents);
        let &Patches::Picture { span: Some(span), .. } = self else { return x };
        let waves = Waves { count: x.size(1) / 4, shift: 0, cosines_first: false };
        let along = |count: usize| waves.of(&(Tensor::arange(count, DType::F32) * (span / count as f64))).t();
        let (columns, rows) = (along(x.size(3)).unsqueeze(1), along(x.size(2)).unsqueeze(2));
        x + Tensor::concatenate(Tensor::broadcast_all([&columns, &rows]), 0)
    }

    fn load(weights: &Scope<'_>, settings @ Settings { patch, .. }: &Settings) -> Result<Patches> {
        let filters = Filters::new([settings.channels, settings.width], patch, ConvOptions::new().stride(&patch[..]));
        if settings.is_video() {
            return Ok(Patches::Video { conv: filters.load(weights, "patch_embedding")? });
        }
        let span = settings.position_scale.map(|scale| (settings.side / patch[0]) as f64 / scale);
        Ok(Patches::Picture { conv: filters.load(weights, "patch_embed.proj")?, span })
    }
}

impl Clock {
    fn forward(&self, times: &Tensor, guidance: f64) -> Tensor {
        match self {
            Clock::Plain { time, scale } => time.forward(&TIME.of(&(times * *scale))),
            Clock::Guided { timestep_embedder, guidance_embedder, scale } => {
                let guidance = Tensor::from([(guidance * scale) as f32]);
                timestep_embedder.forward(&TIME.of(times)) + guidance_embedder.forward(&TIME.of(&guidance))
            }
        }
    }

    fn load(weights: &Scope<'_>, settings: &Settings) -> Result<Clock> {
        let embedder = |name| projection(&weights.at(name), [2 * TIME.count, settings.width], Activation::Silu);
        Ok(match settings.guidance_scale {
            None => Clock::Plain { time: embedder("emb.timestep_embedder")?, scale: settings.time_scale },
            Some(scale) => Clock::Guided {
                timestep_embedder: embedder("timestep_embedder")?,
                guidance_embedder: embedder("guidance_embedder")?.into(),
                scale,
            },
        })
    }
}

fn projection(weights: &Scope<'_>, sides: [usize; 2], activation: Activation) -> Result<Projection> {
    Projection::new(sides, activation, |name, sides| weights.linear(name, sides, true))
}
