//! Brings an image to the size and the range of values that a model was trained on.

mod framing;
mod resample;
mod timm;
mod transformers;

use std::ops::Range;

use einloom::prelude::*;

use self::framing::Framing;
use self::resample::Filter;
pub use self::transformers::file;
use super::{CHANNELS, Family};
use crate::source::Config;
use crate::{Error, Result, Source};

/// A number for each channel.
type Colour = [f32; CHANNELS];

/// What a model's `preprocessor_config.json` or timm's `pretrained_cfg` asks for, with the results that those libraries
/// get from Pillow.
#[derive(Clone, Debug)]
pub struct Preprocessor {
    framing: Framing,
    filter: Filter,
    rescale: f64,
    mean: Colour,
    deviation: Colour,
}

impl Preprocessor {
    /// Reads the model's `preprocessor_config.json`, or for one of timm's, its `config.json`.
    pub fn load(source: &Source) -> Result<Preprocessor> {
        let model = source.config()?;
        match Family::read(&model)? {
            Family::Timm => timm::read(&model),
            family => transformers::read(source, &model, family),
        }
    }

    /// The height and the width that the model takes.
    pub fn size(&self) -> [usize; 2] {
        self.framing.size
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
        let (scaled, [rows, columns]) = self.framing.of([height, width]);
        // Each pass rounds, so their order matters. Pillow takes the height first if that saves much work.
        let [shorter, narrower] = [(height, scaled[0]), (width, scaled[1])].map(|(from, to)| from as i64 - to as i64);
        if shorter > (2 * narrower).max(0) {
            return Ok(self.stretch(&image.t(), [scaled[1], scaled[0]], [columns, rows])?.t());
        }
        self.stretch(image, scaled, [rows, columns])
    }

    /// These rows and columns of the image at its `scaled` size. Its width is scaled first.
    fn stretch(&self, image: &Tensor, scaled: [usize; 2], [rows, columns]: [Range<usize>; 2]) -> Result<Tensor> {
        let (height, width, mut pixels) = (image.size(1), image.size(2), Vec::new());
        for plane in image.to_vec::<u8>()?.chunks(height * width) {
            let turned = self.filter.stretch(plane, width, scaled[1], columns.clone());
            pixels.extend(self.filter.stretch(&turned, height, scaled[0], rows.clone()));
        }
        Ok(Tensor::from_vec([CHANNELS, rows.len(), columns.len()], pixels))
    }

    /// From pixels of `(..., 3, height, width)`, from 0 to 255, to the `f32` values that the model takes.
    #[track_caller]
    pub fn normalize(&self, images: &Tensor) -> Tensor {
        let [mean, deviation] = [self.mean, self.deviation].map(|values| Tensor::from_slice([CHANNELS, 1, 1], &values));
        (images.cast(DType::F32) * self.rescale - mean) / deviation
    }
}

/// The mean and the deviation under these `keys`, or else the `usual` ones.
fn statistics(config: &Config, keys: [&str; 2], usual: [Colour; 2]) -> Result<[Colour; 2]> {
    let colour = |key, usual| match config.list(key)?.as_deref() {
        None => Ok(usual),
        Some(&[all]) => Ok([all; CHANNELS]),
        Some(&[red, green, blue]) => Ok([red, green, blue]),
        Some(_) => Err(config.invalid(key, "must be one number, or one for each of three channels")),
    };
    Ok([colour(keys[0], usual[0])?, colour(keys[1], usual[1])?])
}
