//! Turns images into vectors.

use einloom::prelude::*;

use super::body::{Body, Design};
use super::{Family, check_images};
use crate::source::Weights;
use crate::{Result, Source};

/// A model of images without its classifier, if it had one: DINOv2, CLIP's tower for images, a ViT, a ResNet or a
/// MobileNetV2. Its leaves have the names that `transformers` or timm saves for such a model.
///
/// ```no_run
/// use einloom_models::{ImageEncoder, Preprocessor, Source};
///
/// let source = Source::open("facebook/dinov2-small")?;
/// let (encoder, preprocessor) = (ImageEncoder::load(&source)?, Preprocessor::load(&source)?);
/// let image = preprocessor.resize(&einloom::data::read_image("cat.jpg")?)?;
/// let vectors = encoder.forward(&preprocessor.normalize(&image.unsqueeze(0)));
/// assert_eq!(vectors.size(1), encoder.features());
/// # Ok::<(), einloom_models::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
#[doc(alias = "DINOv2")]
pub struct ImageEncoder {
    #[tree(flatten)]
    body: Body,
    #[tree(static)]
    features: usize,
}

impl ImageEncoder {
    /// Loads a model, and leaves out any classifier.
    pub fn load(source: &Source) -> Result<ImageEncoder> {
        let config = source.config()?;
        let family = Family::read(&config)?;
        let design = Design::read(&config, family)?;
        Ok(ImageEncoder { body: design.load(&Weights::open(source)?, family)?, features: design.features() })
    }

    /// The length of an image's vector.
    pub fn features(&self) -> usize {
        self.features
    }

    /// From [normalised](super::Preprocessor::normalize) images of `(batch, 3, height, width)` to `(batch, features)`: a
    /// transformer's class token, which CLIP projects, or the mean of a convolutional network's last maps.
    #[track_caller]
    pub fn forward(&self, images: &Tensor) -> Tensor {
        check_images("ImageEncoder", images);
        self.body.forward(images)
    }

    /// What `transformers` calls the last hidden state. A transformer gives `(batch, steps, width)`, with the class token
    /// and then the patches row by row. A convolutional network gives maps of `(batch, features, height, width)`.
    #[track_caller]
    pub fn local_features(&self, images: &Tensor) -> Tensor {
        check_images("ImageEncoder", images);
        self.body.local_features(images)
    }
}
