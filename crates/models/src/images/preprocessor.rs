//! Brings an image to the size and the range of values that a model was trained on.

use einloom::prelude::*;

use super::resample::Filter;
use super::{CHANNELS, Family};
use crate::source::{Config, harmless};
use crate::{Error, Result, Source};

pub const FILE: &str = "preprocessor_config.json";
/// The longest side that an image may be brought to.
const MAX_SIDE: usize = 1 << 13;
/// From this size on, the processor that ResNets use stretches an image rather than crop it.
const STRETCHED_FROM: usize = 384;

/// What a model's `preprocessor_config.json` asks for, with the results that `transformers` gets from Pillow.
#[derive(Clone, Debug)]
pub struct Preprocessor {
    scaling: Scaling,
    /// The middle part that is kept after scaling.
    size: [usize; 2],
    filter: Filter,
    rescale: f64,
    mean: [f32; CHANNELS],
    deviation: [f32; CHANNELS],
}

#[derive(Clone, Copy, Debug)]
enum Scaling {
    /// To this height and width.
    Stretch([usize; 2]),
    /// In proportion, until the shorter side is so long.
    Shorter(usize),
}

impl Preprocessor {
    /// Reads the model's `preprocessor_config.json`.
    pub fn load(source: &Source) -> Result<Preprocessor> {
        let model = source.config()?;
        let (family, config) = (Family::read(&model)?, Config::read(&source.file(FILE)?)?);
        let (class, older_class) =
            (config.optional::<String>("image_processor_type")?, config.optional("feature_extractor_type")?);
        let class_key = if class.is_some() { "image_processor_type" } else { "feature_extractor_type" };
        let crops = match class.or(older_class) {
            None => family == Family::ResNet,
            Some(class) if class.starts_with("ConvNext") => true,
            Some(class) if class.starts_with("ViT") => false,
            Some(_) => return Err(config.unsupported(class_key, "that of ConvNext or ViT")),
        };
        config.require("do_resize", true)?;
        config.require("do_center_crop", false)?;
        config.require("do_pad", false)?;
        config.require("default_to_square", !crops)?;

        let (scaling, size) = if crops { Scaling::with_crop(&config)? } else { Scaling::whole(&config)? };
        if size.iter().any(|&side| side > MAX_SIDE) {
            return Err(config.invalid("size", format!("must be at most {MAX_SIDE}")));
        } else if family == Family::Vit && size != model.sides("image_size")? {
            return Err(config.invalid("size", "is not the model's `image_size`"));
        }
        let filter = match config.or("resample", if crops { 3 } else { 2 })? {
            1 => Filter::Lanczos,
            2 => Filter::Bilinear,
            3 => Filter::Bicubic,
            _ => return Err(config.unsupported("resample", "1 (Lanczos), 2 (bilinear) or 3 (bicubic)")),
        };
        let factor = config.positive("rescale_factor")?.unwrap_or(1.0 / 255.0);
        let rescale = if config.or("do_rescale", true)? { factor } else { 1.0 };
        let given = (per_channel(&config, "image_mean")?, per_channel(&config, "image_std")?);
        let (mean, deviation) =
            if config.or("do_normalize", true)? { given } else { ([0.0; CHANNELS], [1.0; CHANNELS]) };
        if deviation.contains(&0.0) {
            return Err(config.invalid("image_std", "must not be 0"));
        }
        config.refuse_unread(harmless::PREPROCESSOR)?;
        Ok(Preprocessor { scaling, size, filter, rescale, mean, deviation })
    }

    /// The height and the width that the model takes.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Scales and crops a `u8` image of `(3, height, width)`, as [`einloom::data::read_image`] gives, to that size.
    pub fn resize(&self, image: &Tensor) -> Result<Tensor> {
        let (DType::U8, &[CHANNELS, height @ 1..=usize::MAX, width @ 1..=usize::MAX]) =
            (image.dtype(), &image.shape()[..])
        else {
            return Err(Error::input(format_args!(
                "an image must be u8({CHANNELS}, height, width), not {}",
                image.ty()
            )));
        };
        let scaled = match self.scaling {
            Scaling::Stretch(sides) => sides,
            Scaling::Shorter(length) => [height, width].map(|side| length * side / height.min(width)),
        };
        let [rows, columns] =
            [0, 1].map(|axis| (scaled[axis] - self.size[axis]) / 2..(scaled[axis] + self.size[axis]) / 2);
        let mut pixels = Vec::new();
        for plane in image.to_vec::<u8>()?.chunks(height * width) {
            let turned = self.filter.stretch(plane, width, scaled[1], columns.clone());
            pixels.extend(self.filter.stretch(&turned, height, scaled[0], rows.clone()));
        }
        Ok(Tensor::from_vec([CHANNELS, self.size[0], self.size[1]], pixels))
    }

    /// From pixels of `(..., 3, height, width)`, from 0 to 255, to the `f32` values that the model takes.
    #[track_caller]
    pub fn normalize(&self, images: &Tensor) -> Tensor {
        let [mean, deviation] = [self.mean, self.deviation].map(|values| Tensor::from_slice([CHANNELS, 1, 1], &values));
        (images.cast(DType::F32) * self.rescale - mean) / deviation
    }
}

impl Scaling {
    /// The way of ViT's processor.
    fn whole(config: &Config) -> Result<(Scaling, [usize; 2])> {
        let size = config.clone().with_default("size", 224).sides("size")?;
        Ok((Scaling::Stretch(size), size))
    }

    /// The way of ConvNext's processor, which ResNets use.
    fn with_crop(config: &Config) -> Result<(Scaling, [usize; 2])> {
        let side = match config.section("size") {
            Ok(Some(size)) => size.size("shortest_edge")?,
            _ => config.optional_size("size")?.unwrap_or(STRETCHED_FROM),
        };
        let share: f64 = config.or("crop_pct", 0.875)?;
        if side >= STRETCHED_FROM {
            Ok((Scaling::Stretch([side; 2]), [side; 2]))
        } else if (0.1..=1.0).contains(&share) {
            Ok((Scaling::Shorter((side as f64 / share) as usize), [side; 2]))
        } else {
            Err(config.unsupported("crop_pct", "from 0.1 to 1"))
        }
    }
}

fn per_channel(config: &Config, key: &str) -> Result<[f32; CHANNELS]> {
    match config.list(key)?.unwrap_or(vec![0.5])[..] {
        [all] => Ok([all; CHANNELS]),
        [red, green, blue] => Ok([red, green, blue]),
        _ => Err(config.invalid(key, "must be one number, or one for each of three channels")),
    }
}
