//! What a `UNet2DModel`'s configuration says.

use einloom::nn::Activation;

use crate::Result;
use crate::diffusion::layers::Waves;
use crate::diffusion::level_sizes;
use crate::source::Config;

/// Dropout matters in training alone, and only learned embeddings of time, which are refused, count the times.
const HARMLESS: &[&str] = &["dropout num_train_timesteps"];

pub struct Settings {
    /// The channels, the height and the width of a picture.
    pub shape: [usize; 3],
    pub levels: Vec<Level>,
    /// The residual blocks in a level on the way down.
    pub depth: usize,
    /// Whether the middle attends, if there is one.
    pub middle: Option<bool>,
    pub waves: Waves,
    pub time_features: usize,
    /// Without it, there is one head.
    pub head_features: Option<usize>,
    pub groups: usize,
    pub epsilon: f64,
    pub activation: Activation,
    /// The zeros above and to the left of a picture that is halved.
    pub margin: usize,
}

/// One resolution.
pub struct Level {
    pub width: usize,
    pub attends_down: bool,
    pub attends_up: bool,
}

impl Settings {
    pub fn read(config: Config) -> Result<Settings> {
        let config = config.with_default("attention_head_dim", 8).with_default("mid_block_type", "UNetMidBlock2D");
        config.require("_class_name", "UNet2DModel")?;
        config.require("center_input_sample", false)?;
        config.require("time_embedding_type", "positional")?;
        config.require("resnet_time_scale_shift", "default")?;
        config.require("mid_block_type", "UNetMidBlock2D")?;
        config.require("mid_block_scale_factor", 1)?;
        ["downsample_type", "upsample_type"].iter().try_for_each(|key| config.require(key, "conv"))?;

        let (channels, [height, width]) =
            (config.optional_size("in_channels")?.unwrap_or(3), config.sides("sample_size")?);
        if config.optional_size("out_channels")?.unwrap_or(3) != channels {
            return Err(config.unsupported("out_channels", "the `in_channels`"));
        }
        let levels = levels(&config)?;
        let (first, middle_attends) = (levels[0].width, config.or("add_attention", true)?);
        let zero_or_one = |key, default| match config.or(key, default)? {
            number @ (0 | 1) => Ok(number),
            _ => Err(config.unsupported(key, "0 or 1")),
        };
        let shift = zero_or_one("freq_shift", 0)?;
        let settings = Settings {
            shape: [channels, height, width],
            levels,
            depth: config.optional_size("layers_per_block")?.unwrap_or(2),
            middle: config.optional::<String>("mid_block_type")?.map(|_| middle_attends),
            waves: Waves { count: first / 2, shift, cosines_first: config.or("flip_sin_to_cos", true)? },
            time_features: config.optional_size("time_embedding_dim")?.unwrap_or(4 * first),
            head_features: config.optional_size("attention_head_dim")?,
            groups: config.optional_size("norm_num_groups")?.unwrap_or(32),
            epsilon: config.positive("norm_eps")?.unwrap_or(1e-5),
            activation: config.activation("act_fn", Activation::Silu)?,
            margin: zero_or_one("downsample_padding", 1)?,
        };
        settings.check_division(&config)?;
        config.refuse_unread(HARMLESS)?;
        Ok(settings)
    }

    /// What the sides of a picture must be multiples of.
    pub fn grain(&self) -> usize {
        1 << (self.levels.len() - 1)
    }

    fn check_division(&self, config: &Config) -> Result<()> {
        let divides = |part: usize| self.levels.iter().all(|level| level.width.is_multiple_of(part));
        let fault = "must divide each of the `block_out_channels`";
        if !divides(self.groups) {
            Err(config.invalid("norm_num_groups", fault))
        } else if !self.head_features.is_none_or(divides) {
            Err(config.invalid("attention_head_dim", fault))
        } else if self.waves.count <= self.waves.shift || !self.levels[0].width.is_multiple_of(2) {
            Err(config.unsupported("block_out_channels", "a list whose first is even, and over twice the `freq_shift`"))
        } else if !self.shape[1..].iter().all(|side| side.is_multiple_of(self.grain())) {
            Err(config.invalid("sample_size", format_args!("must be a multiple of {}", self.grain())))
        } else {
            Ok(())
        }
    }
}

fn levels(config: &Config) -> Result<Vec<Level>> {
    let widths = level_sizes(config, "block_out_channels")?;
    let attends = |key: &str, plain: &str| -> Result<Vec<bool>> {
        let types: Vec<String> = config.get(key)?;
        if types.len() != widths.len() {
            return Err(config.invalid(key, "must be as many as the `block_out_channels`"));
        } else if types.iter().any(|name| name.strip_prefix("Attn").unwrap_or(name) != plain) {
            return Err(config.unsupported(key, format_args!("a list of {plain} and Attn{plain}")));
        }
        Ok(types.iter().map(|name| name != plain).collect())
    };
    let (down, up) = (attends("down_block_types", "DownBlock2D")?, attends("up_block_types", "UpBlock2D")?);
    let levels = widths.iter().zip(down).zip(up.into_iter().rev());
    Ok(levels.map(|((&width, attends_down), attends_up)| Level { width, attends_down, attends_up }).collect())
}
