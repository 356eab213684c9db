//! Reads timm's `pretrained_cfg`.

use super::framing::{Framing, Margin, Scaling, before_cropping};
use super::{Colour, Filter, Preprocessor, statistics};
use crate::Result;
use crate::images::timm::PRETRAINED;
use crate::images::{CHANNELS, harmless};
use crate::source::Config;

/// The mean and the deviation of ImageNet's pixels.
const IMAGENET: [Colour; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];

pub fn read(model: &Config) -> Result<Preprocessor> {
    // The first files had no such object, and are refused rather than given its defaults.
    model.get::<serde::de::IgnoredAny>(PRETRAINED)?;
    let config = model.part(PRETRAINED)?.with_default("input_size", [CHANNELS, 224, 224]);
    config.require("custom_load", false)?;
    let [CHANNELS, height, width] = config.sizes("input_size")?[..] else {
        return Err(config.unsupported("input_size", "3 channels, a height and a width"));
    };
    let scaled = [before_cropping(height, &config)?, before_cropping(width, &config)?];
    let scaling = match config.or("crop_mode", "center".to_owned())?.as_str() {
        "center" if height == width => Scaling::Shorter(scaled[0]),
        "squash" => Scaling::Stretch(scaled),
        _ => return Err(config.unsupported("crop_mode", "squash, or for a square `input_size`, center")),
    };
    let filter = match config.or("interpolation", "bicubic".to_owned())?.as_str() {
        "bilinear" => Filter::Bilinear,
        "bicubic" => Filter::Bicubic,
        "lanczos" => Filter::Lanczos,
        _ => return Err(config.unsupported("interpolation", "bilinear, bicubic or lanczos")),
    };
    let [mean, deviation] = statistics(&config, ["mean", "std"], IMAGENET)?;
    if deviation.contains(&0.0) {
        return Err(config.invalid("std", "must not be 0"));
    }
    let framing = Framing::new(scaling, [height, width], Margin::Even, &config, "input_size")?;
    config.refuse_unread(harmless::TIMM_PREPROCESSING)?;
    Ok(Preprocessor { framing, filter, rescale: 1.0 / 255.0, mean, deviation })
}
