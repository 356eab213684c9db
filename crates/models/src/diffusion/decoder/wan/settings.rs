//! What an `AutoencoderKLWan`'s configuration says of its decoder.

use crate::Result;
use crate::diffusion::level_sizes;
use crate::source::{Config, MAX_SIZE};

/// Dropout matters in training alone, and the others in the encoder, which is not run.
const HARMLESS: &[&str] = &["dropout attn_scales in_channels"];

pub struct Settings {
    pub latents: usize,
    pub channels: usize,
    /// From the coarsest level.
    pub widths: Vec<usize>,
    /// Whether the frames double after each level but the last.
    pub doubles_frames: Vec<bool>,
    pub depth: usize,
    pub means: Vec<f32>,
    pub deviations: Vec<f32>,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        config.require("is_residual", false)?;
        let (latents, base) = (config.size("z_dim")?, config.size("base_dim")?);
        let base = config.optional_size("decoder_base_dim")?.unwrap_or(base);
        let widths = Vec::from_iter(level_sizes(config, "dim_mult")?.iter().rev().map(|times| base * times));
        if widths.iter().any(|width| !(2..=MAX_SIZE).contains(width)) {
            return Err(config.invalid("dim_mult", format_args!("must give widths from 2 to {MAX_SIZE}")));
        }
        let halves_frames: Vec<bool> = config.get("temperal_downsample")?;
        if halves_frames.len() + 1 != widths.len() {
            return Err(config.invalid("temperal_downsample", "must be one fewer than the `dim_mult`"));
        }
        let for_each_channel = |key| {
            let numbers = Some(config.get::<Vec<f32>>(key)?).filter(|numbers| numbers.len() == latents);
            numbers.ok_or_else(|| config.invalid(key, "must be as many as the `z_dim`"))
        };
        let settings = Settings {
            latents,
            channels: config.optional_size("out_channels")?.unwrap_or(3),
            widths,
            doubles_frames: halves_frames.into_iter().rev().collect(),
            depth: config.size("num_res_blocks")? + 1,
            means: for_each_channel("latents_mean")?,
            deviations: for_each_channel("latents_std")?,
        };
        config.require("scale_factor_temporal", settings.zoom()[0])?;
        config.require("scale_factor_spatial", settings.zoom()[1])?;
        config.refuse_unread(HARMLESS)?;
        Ok(settings)
    }

    pub fn zoom(&self) -> [usize; 2] {
        [1 << self.doubles_frames.iter().filter(|&&doubles| doubles).count(), 1 << self.doubles_frames.len()]
    }
}
