//! Cuts an image into the tokens of a transformer.

use einloom::prelude::*;

use super::CHANNELS;
use crate::Result;
use crate::filters::Filters;
use crate::source::Config;

/// The height and the width of the images that a model was trained on, and of their patches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Patching {
    pub image: [usize; 2],
    pub patch: [usize; 2],
}

impl Patching {
    pub fn read(config: &Config) -> Result<Patching> {
        let patching = Patching { image: config.sides("image_size")?, patch: config.sides("patch_size")? };
        if patching.grid(&patching.image).contains(&0) {
            return Err(config.invalid("patch_size", "is larger than the `image_size`"));
        }
        Ok(patching)
    }

    /// The rows and the columns of whole patches in an `image` of this height and width.
    pub fn grid(&self, image: &[usize]) -> [usize; 2] {
        [0, 1].map(|axis| image[axis] / self.patch[axis])
    }

    /// The class token, and the patches of an image as in training.
    pub fn steps(&self) -> usize {
        1 + self.grid(&self.image).iter().product::<usize>()
    }

    /// The layer that gives each patch its features.
    pub fn filters(&self, width: usize) -> Filters {
        Filters::new([CHANNELS, width], &self.patch, ConvOptions::new().stride(self.patch))
    }

    /// Panics unless `images` have the size of those in training.
    #[track_caller]
    pub fn check(&self, family: &str, images: &Tensor) {
        let ([height, width], shape) = (self.image, images.shape());
        assert!(shape[2..] == self.image, "this {family} takes images of {height} by {width}, not {shape}");
    }
}

/// From `patches` of `(batch, features, rows, columns)` to `(batch, steps, features)`, with the `class` token first.
pub fn tokens(class: &Tensor, patches: &Tensor) -> Tensor {
    let class = class.broadcast_to([patches.size(0), 1, patches.size(1)]);
    Tensor::concatenate([&class, &patches.flatten(2).transpose(1, 2)], 1)
}
