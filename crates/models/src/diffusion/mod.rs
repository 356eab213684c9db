//! Models that make pictures by taking noise away, a step at a time, from the folders of `diffusers`.

mod decoder;
mod design;
mod diffuser;
mod drawing;
mod grid;
mod layers;
mod sana;
mod scheduler;
mod unet;
mod wish;

pub use self::decoder::LatentDecoder;
pub use self::diffuser::Diffuser;
pub use self::drawing::Drawing;
pub use self::grid::save_grid;
pub use self::sana::SanaTransformer;
pub use self::scheduler::{NoiseSchedule, Sampler};
pub use self::unet::UNet;
pub use self::wish::Wish;
use crate::source::{CONFIG, Config};
use crate::{Result, Source};

/// Each level halves or doubles a picture, and none is 2¹⁶ across.
const MAX_LEVELS: usize = 16;

/// The files of the network that a pipeline keeps under `name`.
fn network(pipeline: &Source, name: &str) -> Result<Source> {
    Ok(pipeline.part(name, CONFIG)?.with_weights_in("diffusion_pytorch_model"))
}

/// A size for each level.
fn level_sizes(config: &Config, key: &str) -> Result<Vec<usize>> {
    let sizes = Some(config.sizes(key)?).filter(|sizes| (1..=MAX_LEVELS).contains(&sizes.len()));
    sizes.ok_or_else(|| config.invalid(key, format_args!("must be from 1 to {MAX_LEVELS} sizes")))
}
