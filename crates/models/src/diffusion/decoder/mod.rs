//! The decoders of autoencoders, which turn the small samples that SANA draws into pixels.

mod compression;
mod wan;

use einloom::prelude::*;

use self::compression::Compression;
use self::wan::Wan;
use crate::source::{Config, Weights};
use crate::{Result, Source};

/// The decoding half of DC-AE, or for videos of Wan's autoencoder. Its leaves have the names that `diffusers` saves.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "AutoencoderDC", alias = "AutoencoderKLWan", alias = "VAE")]
pub struct LatentDecoder {
    #[tree(flatten)]
    network: Network,
}

#[derive(Clone, Debug, Tree)]
enum Network {
    Pictures { decoder: Box<Compression> },
    Videos(Box<Wan>),
}

pub(super) enum Settings {
    Pictures(compression::Settings),
    Videos(wan::Settings),
}

impl LatentDecoder {
    /// Loads the `vae` of a pipeline, or one that was saved alone.
    pub fn load(source: &Source) -> Result<LatentDecoder> {
        let source = super::network(source, "vae")?;
        let (settings, weights) = (Settings::read(&source.config()?)?, Weights::open(&source)?);
        let network = match &settings {
            Settings::Pictures(it) => {
                Network::Pictures { decoder: Compression::load(&weights.root().at("decoder"), it)?.into() }
            }
            Settings::Videos(it) => Network::Videos(Wan::load(&weights.root(), it)?.into()),
        };
        Ok(LatentDecoder { network })
    }

    /// From latents, at the scale that they are drawn at, to pixels from about -1 to 1. Both are
    /// `(batch, channels, height, width)`, with frames before the height in a video.
    pub fn forward(&self, latents: &Tensor) -> Tensor {
        let mut past = Vec::new();
        let pieces = Vec::from_iter(self.pieces(latents).iter().map(|piece| self.continued(piece, &mut past)));
        Tensor::concatenate(&pieces, 2)
    }

    /// As [`forward`](Self::forward), a picture or a frame at a time, since the features are far larger than the pixels.
    pub(super) fn decode(&self, latents: &Tensor) -> Result<Tensor> {
        let program = jit(|(piece, past): &(Tensor, Vec<Tensor>)| {
            let mut past = past.clone();
            (self.continued(piece, &mut past), past)
        });
        let mut pictures = Vec::new();
        for latents in latents.unstack(0) {
            let (mut pieces, mut past) = (Vec::new(), Vec::new());
            for piece in self.pieces(&latents.unsqueeze(0)) {
                let pixels;
                (pixels, past) = program.call(&(piece, past))?;
                pieces.push(pixels);
            }
            pictures.push(Tensor::concatenate(&pieces, 2));
        }
        Ok(Tensor::concatenate(&pictures, 0))
    }

    /// Each frame of videos, or pictures whole.
    fn pieces(&self, latents: &Tensor) -> Vec<Tensor> {
        match self.network {
            Network::Pictures { .. } => vec![latents.clone()],
            Network::Videos(_) => latents.split(&vec![1; latents.size(2)], 2),
        }
    }

    fn continued(&self, piece: &Tensor, past: &mut Vec<Tensor>) -> Tensor {
        match &self.network {
            Network::Pictures { decoder } => decoder.forward(piece),
            Network::Videos(decoder) => decoder.forward(piece, past),
        }
    }
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        match config.get::<String>("_class_name")?.as_str() {
            "AutoencoderDC" => compression::Settings::read(config).map(Settings::Pictures),
            "AutoencoderKLWan" => wan::Settings::read(config).map(Settings::Videos),
            _ => Err(config.unsupported("_class_name", "AutoencoderDC or AutoencoderKLWan")),
        }
    }

    pub fn is_video(&self) -> bool {
        matches!(self, Settings::Videos(_))
    }

    /// Those of the latents.
    pub fn channels(&self) -> usize {
        match self {
            Settings::Pictures(settings) => settings.latents,
            Settings::Videos(settings) => settings.latents,
        }
    }

    /// How many frames, and how many pixels along a side, a latent stands for.
    pub fn zoom(&self) -> [usize; 2] {
        match self {
            Settings::Pictures(settings) => [1, 1 << (settings.levels.len() - 1)],
            Settings::Videos(settings) => settings.zoom(),
        }
    }
}
