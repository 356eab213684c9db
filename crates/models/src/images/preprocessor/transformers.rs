//! Reads the settings of the image processors of `transformers`.

use super::framing::{Framing, Margin, Scaling, before_cropping};
use super::{Colour, Filter, Preprocessor, statistics};
use crate::images::body::Design;
use crate::images::{CHANNELS, Family};
use crate::source::{Config, harmless};
use crate::{Result, Source};

const FILE: &str = "preprocessor_config.json";
/// A processor of both images and texts saves this, with the settings for images as one part.
const JOINT_FILE: &str = "processor_config.json";
/// From this size on, the processor that ResNets use stretches an image rather than crop it.
const STRETCHED_FROM: usize = 384;
/// The mean and the deviation of the pixels that CLIP was trained on.
const CLIP: [Colour; 2] = [[0.481_454_66, 0.457_827_5, 0.408_210_73], [0.268_629_55, 0.261_302_6, 0.275_777_1]];

/// The classes of processor, each of which reads `size` in its own way.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Vit,
    /// ResNets use it.
    ConvNext,
    /// BiT's, which DINOv2 uses, is the same.
    Clip,
}

/// The name of the file that holds a model's settings for images.
pub fn file(source: &Source) -> &'static str {
    let is_joint = matches!(source.find(FILE), Ok(None)) && matches!(source.find(JOINT_FILE), Ok(Some(_)));
    if is_joint { JOINT_FILE } else { FILE }
}

pub fn read(source: &Source, model: &Config, family: Family) -> Result<Preprocessor> {
    let file = file(source);
    let config = Config::read(&source.file(file)?)?;
    let config = if file == JOINT_FILE { config.part("image_processor")? } else { config };
    let class = Class::read(&config, family)?;
    config.require("do_resize", true)?;
    config.require("do_pad", false)?;
    config.require("default_to_square", class == Class::Vit)?;
    let framing = class.framing(&config)?;
    check_size(framing.size, &config, model, family)?;

    let filter = match config.or("resample", if class == Class::Vit { 2 } else { 3 })? {
        1 => Filter::Lanczos,
        2 => Filter::Bilinear,
        3 => Filter::Bicubic,
        _ => return Err(config.unsupported("resample", "1 (Lanczos), 2 (bilinear) or 3 (bicubic)")),
    };
    let factor = config.positive("rescale_factor")?.unwrap_or(1.0 / 255.0);
    let rescale = if config.or("do_rescale", true)? { factor } else { 1.0 };
    let usual = if class == Class::Clip { CLIP } else { [[0.5; CHANNELS]; 2] };
    let given = statistics(&config, ["image_mean", "image_std"], usual)?;
    let [mean, deviation] = if config.or("do_normalize", true)? { given } else { [[0.0; CHANNELS], [1.0; CHANNELS]] };
    if deviation.contains(&0.0) {
        return Err(config.invalid("image_std", "must not be 0"));
    }
    config.refuse_unread(harmless::PREPROCESSOR)?;
    Ok(Preprocessor { framing, filter, rescale, mean, deviation })
}

/// Refuses a `size` that a transformer has no positions for, or no patch.
fn check_size(size: [usize; 2], config: &Config, model: &Config, family: Family) -> Result<()> {
    let (patching, takes_any_size) = match Design::read(model, family)? {
        Design::Vit(settings) => (settings.patching, settings.takes_any_size),
        Design::Clip(settings) => (settings.patching, false),
        Design::ResNet(_) | Design::MobileNet(_) => return Ok(()),
    };
    if !takes_any_size && size != patching.image {
        Err(config.invalid("size", "is not the model's `image_size`"))
    } else if patching.grid(&size).contains(&0) {
        Err(config.invalid("size", "is smaller than the model's `patch_size`"))
    } else {
        Ok(())
    }
}

impl Class {
    fn read(config: &Config, family: Family) -> Result<Class> {
        let (class, older_class) =
            (config.optional::<String>("image_processor_type")?, config.optional("feature_extractor_type")?);
        let key = if class.is_some() { "image_processor_type" } else { "feature_extractor_type" };
        Ok(match (class.or(older_class), family) {
            (None, Family::Vit) => Class::Vit,
            (None, Family::ResNet) => Class::ConvNext,
            (None, _) => Class::Clip,
            (Some(class), _) if class.starts_with("ViT") => Class::Vit,
            (Some(class), _) if class.starts_with("ConvNext") => Class::ConvNext,
            (Some(class), _) if class.starts_with("CLIP") || class.starts_with("Bit") => Class::Clip,
            (Some(_), _) => return Err(config.unsupported(key, "that of ViT, ConvNext, CLIP or BiT")),
        })
    }

    fn framing(self, config: &Config) -> Result<Framing> {
        let usual = if self == Class::ConvNext { STRETCHED_FROM } else { 224 };
        let config = &config.clone().with_defaults([("size", usual), ("crop_size", 224)]);
        let whole = |size| Framing::new(Scaling::Stretch(size), size, Margin::Down, config, "size");
        if self != Class::Clip {
            config.require("do_center_crop", false)?;
        }
        match (self, shorter_side(config)?) {
            (Class::Vit, _) => whole(config.sides("size")?),
            (Class::ConvNext, None) => Err(config.invalid("size.shortest_edge", "is missing")),
            (Class::ConvNext, Some(side @ STRETCHED_FROM..)) => whole([side; 2]),
            (Class::ConvNext, Some(side)) => {
                Framing::new(Scaling::Shorter(before_cropping(side, config)?), [side; 2], Margin::Down, config, "size")
            }
            (Class::Clip, side) => {
                config.require("use_square_size", false)?;
                let scaling = match (side, config.or("do_center_crop", true)?) {
                    (None, false) => return whole(config.sides("size")?),
                    (None, true) => Scaling::Stretch(config.sides("size")?),
                    (Some(side), true) => Scaling::Shorter(side),
                    (Some(_), false) => {
                        return Err(config.unsupported("do_center_crop", "true, for images of one size"));
                    }
                };
                Framing::new(scaling, config.sides("crop_size")?, Margin::Down, config, "crop_size")
            }
        }
    }
}

/// The `size`, unless that is a height and a width.
fn shorter_side(config: &Config) -> Result<Option<usize>> {
    match config.section("size") {
        Ok(Some(size)) => size.optional_size("shortest_edge"),
        _ => Ok(<[usize; 1]>::try_from(config.sizes("size")?).ok().map(|[side]| side)),
    }
}
