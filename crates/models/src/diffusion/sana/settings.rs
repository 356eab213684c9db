//! What the configuration of SANA's transformer says, for pictures or for videos.

use crate::Result;
use crate::source::{Config, MAX_SIZE};

/// It matters in training alone.
const PICTURES: &[&str] = &["dropout"];
/// Rotary positions need no scale, and no table.
const VIDEOS: &[&str] = &["dropout interpolation_scale rope_max_seq_len"];
const QK_NORM: &str = "rms_norm_across_heads";

pub struct Settings {
    pub channels: usize,
    /// As many, or twice that with variances.
    pub outputs: usize,
    /// The height and the width of a patch, after its frames if it has any.
    pub patch: Vec<usize>,
    /// The usual side of a sample.
    pub side: usize,
    pub layers: usize,
    pub width: usize,
    pub hidden: usize,
    pub head_features: usize,
    pub cross_width: usize,
    pub cross_head_features: usize,
    pub caption_features: usize,
    pub bias: bool,
    pub normalizes_queries: bool,
    pub epsilon: f64,
    /// What positions are divided by, if they are added to the patches.
    pub position_scale: Option<f64>,
    pub time_scale: f64,
    /// What the guidance is multiplied by, if the network is told it.
    pub guidance_scale: Option<f64>,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let is_video = match config.get::<String>("_class_name")?.as_str() {
            "SanaTransformer2DModel" => false,
            "SanaVideoTransformer3DModel" => true,
            _ => return Err(config.unsupported("_class_name", "SanaTransformer2DModel or SanaVideoTransformer3DModel")),
        };
        let config = &config.clone().with_default("qk_norm", is_video.then_some(QK_NORM));
        config.require("qk_norm", QK_NORM)?;
        config.require("norm_elementwise_affine", false)?;
        let (channels, head_features) = (config.size("in_channels")?, config.size("attention_head_dim")?);
        let (width, cross_head_features) =
            (config.size("num_attention_heads")? * head_features, config.size("cross_attention_head_dim")?);
        let guidance_scale = config.or("guidance_embeds_scale", 0.1)?;
        let guidance_scale = config.or("guidance_embeds", false)?.then_some(guidance_scale);
        let time_scale = if is_video { None } else { config.positive("timestep_scale")? };
        let settings = Settings {
            channels,
            outputs: config.optional_size("out_channels")?.unwrap_or(channels),
            patch: if is_video { config.sizes("patch_size")? } else { vec![config.size("patch_size")?; 2] },
            side: config.size("sample_size")?,
            layers: config.size("num_layers")?,
            width,
            hidden: (config.positive("mlp_ratio")?.unwrap_or(2.5) * width as f64) as usize,
            head_features,
            cross_width: config.size("num_cross_attention_heads")? * cross_head_features,
            cross_head_features,
            caption_features: config.size("caption_channels")?,
            bias: config.or("attention_bias", false)?,
            normalizes_queries: config.optional::<String>("qk_norm")?.is_some(),
            epsilon: config.positive("norm_eps")?.unwrap_or(1e-6),
            position_scale: if is_video { None } else { config.positive("interpolation_scale")? },

            time_scale: time_scale.unwrap_or(1.0),
            guidance_scale,
        };
        settings.check(config, is_video)?;
        config.refuse_unread(if is_video { VIDEOS } else { PICTURES })?;
        Ok(settings)
    }

    pub fn is_video(&self) -> bool {
        self.patch.len() == 3
    }

    /// What the height and the width of a sample must be multiples of.
    pub fn grain(&self) -> [usize; 2] {
        [2, 1].map(|back| self.patch[self.patch.len() - back])
    }

    fn check(&self, config: &Config, is_video: bool) -> Result<()> {
        if config.size("cross_attention_dim")? != self.width {
            Err(config
                .invalid("cross_attention_dim", format_args!("must be the width of all the heads, {}", self.width)))
        } else if ![self.channels, 2 * self.channels].contains(&self.outputs) {
            Err(config.invalid("out_channels", "must be the `in_channels`, or twice that"))
        } else if !(1..=MAX_SIZE).contains(&self.hidden) {
            Err(config.invalid("mlp_ratio", format_args!("must give from 1 to {MAX_SIZE} features")))
        } else if is_video && !matches!(self.patch[..], [1, _, _]) {
            Err(config.unsupported("patch_size", "one frame, a height and a width"))
        } else if is_video && (self.head_features < 6 || !self.head_features.is_multiple_of(2)) {
            Err(config.invalid("attention_head_dim", "must be even and at least 6, to turn along three axes"))
        } else if self.position_scale.is_some() && !self.width.is_multiple_of(4) {
            Err(config.invalid("interpolation_scale", "needs a width that is a multiple of 4"))
        } else {
            Ok(())
        }
    }
}
