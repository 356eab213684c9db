//! Models that classify images, or turn them into vectors.

mod body;
mod classifier;
mod clip;
mod conv_norm;
mod family;
mod harmless;
mod mobilenet;
mod patches;
mod preprocessor;
mod resnet;
mod stack;
mod timm;
mod unnumbered;
mod vectors;
mod vit;

pub use self::classifier::ImageModel;
pub use self::clip::Clip;
pub(crate) use self::family::Family;
pub use self::preprocessor::Preprocessor;
pub use self::vectors::ImageEncoder;

/// Red, green and blue.
const CHANNELS: usize = 3;

/// Panics unless `images` are a batch that a `model` can take.
#[track_caller]
fn check_images(model: &str, images: &einloom::Tensor) {
    let fits = images.rank() == 4 && images.size(1) == CHANNELS;
    assert!(fits, "{model}: the images must be (batch, {CHANNELS}, height, width), not {}", images.shape());
}
