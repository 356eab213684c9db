//! What an `AutoencoderDC`'s configuration says of its decoder.

use einloom::nn::Activation;

use crate::Result;
use crate::diffusion::level_sizes;
use crate::source::Config;

/// The encoder is not run.
const HARMLESS: &[&str] = &["encoder_* downsample_block_type"];

pub struct Settings {
    pub latents: usize,
    pub channels: usize,
    /// From the finest.
    pub levels: Vec<Level>,
    pub head_features: usize,
    /// Whether a picture is doubled before the convolution, rather than from its channels afterwards.
    pub interpolates: bool,
    pub has_shortcut: bool,
    pub last_activation: Activation,
    pub scale: f64,
}

pub struct Level {
    pub width: usize,
    pub depth: usize,
    pub form: Form,
}

pub enum Form {
    Convolutions(Activation),
    /// With the sides of the filters that gather tokens at coarser scales.
    Attention(Vec<usize>),
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let settings = Settings {
            latents: config.size("latent_channels")?,
            channels: config.optional_size("in_channels")?.unwrap_or(3),
            levels: levels(config)?,
            head_features: config.optional_size("attention_head_dim")?.unwrap_or(32),
            interpolates: match config.optional::<String>("upsample_block_type")?.as_deref() {
                None | Some("pixel_shuffle") => false,
                Some("interpolate") => true,
                Some(_) => return Err(config.unsupported("upsample_block_type", "pixel_shuffle or interpolate")),
            },
            has_shortcut: config.or("decoder_in_shortcut", true)?,
            last_activation: config.activation("decoder_conv_act_fn", Activation::Relu)?,
            scale: config.positive("scaling_factor")?.unwrap_or(1.0),
        };
        let Settings { latents, ref levels, head_features, has_shortcut, .. } = settings;
        // Shortcuts widen their input by repeating its channels.
        let repeats = levels.windows(2).all(|pair| (4 * pair[0].width).is_multiple_of(pair[1].width));
        if !repeats || (has_shortcut && !levels[levels.len() - 1].width.is_multiple_of(latents)) {
            let fault = "must each divide 4 times the one before, and end in a multiple of the `latent_channels`";
            return Err(config.invalid("decoder_block_out_channels", fault));
        } else if levels.iter().any(|level| matches!(level.form, Form::Attention(_)) && level.width < head_features) {
            return Err(config.invalid("attention_head_dim", "is wider than a level that attends"));
        }
        config.refuse_unread(HARMLESS)?;
        Ok(settings)
    }
}

fn levels(config: &Config) -> Result<Vec<Level>> {
    let widths = level_sizes(config, "decoder_block_out_channels")?;
    let names = |key, default: &str| {
        for_each_level(config, key, config.list(key)?.unwrap_or(vec![default.to_owned()]), &widths)
    };
    let depths =
        for_each_level(config, "decoder_layers_per_block", config.sizes("decoder_layers_per_block")?, &widths)?;
    let scales: Vec<Vec<u8>> =
        for_each_level(config, "decoder_qkv_multiscales", config.get("decoder_qkv_multiscales")?, &widths)?;
    let (types, activations) = (names("decoder_block_types", "ResBlock")?, names("decoder_act_fns", "silu")?);
    if names("decoder_norm_types", "rms_norm")?.iter().any(|name| name != "rms_norm") {
        return Err(config.unsupported("decoder_norm_types", "rms_norm"));
    } else if scales.iter().flatten().any(|side| side % 2 == 0) {
        return Err(config.invalid("decoder_qkv_multiscales", "must be odd"));
    }
    let level = |index: usize| {
        let form = match (types[index].as_str(), activations[index].as_str()) {
            ("EfficientViTBlock", _) => Form::Attention(scales[index].iter().map(|&side| side.into()).collect()),
            ("ResBlock", "silu") => Form::Convolutions(Activation::Silu),
            ("ResBlock", "relu") => Form::Convolutions(Activation::Relu),
            ("ResBlock", _) => return Err(config.unsupported("decoder_act_fns", "silu or relu")),
            _ => return Err(config.unsupported("decoder_block_types", "ResBlock or EfficientViTBlock")),
        };
        Ok(Level { width: widths[index], depth: depths[index], form })
    };
    (0..widths.len()).map(level).collect()
}

/// The `values` of a key, of which one may stand for all.
fn for_each_level<T: Clone>(config: &Config, key: &str, values: Vec<T>, widths: &[usize]) -> Result<Vec<T>> {
    match &values[..] {
        [only] => Ok(vec![only.clone(); widths.len()]),
        _ if values.len() == widths.len() => Ok(values),
        _ => Err(config.invalid(key, "must be as many as the `decoder_block_out_channels`")),
    }
}
