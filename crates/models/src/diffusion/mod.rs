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
use crate::source::CONFIG;
use crate::{Result, Source};

/// The files of the network that a pipeline keeps under `name`.
fn network(pipeline: &Source, name: &str) -> Result<Source> {
    Ok(pipeline.part(name, CONFIG)?.with_weights_in("diffusion_pytorch_model"))
}

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/diffusion.md")]
mod manual {}
