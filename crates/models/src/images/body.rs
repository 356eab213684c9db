//! Any family's network, up to where a classifier would start.

use einloom::prelude::*;

use super::clip::{self, ImageTower};
use super::mobilenet::{self, MobileNet};
use super::resnet::{self, ResNet};
use super::vit::{self, Vit};
use super::{CHANNELS, Family, harmless, timm};
use crate::Result;
use crate::source::harmless::{IMAGES, MODEL};
use crate::source::{Config, Weights};
use crate::transformer::Wanted;

#[derive(Clone, Debug, Tree)]
pub enum Body {
    ResNet(Box<ResNet>),
    MobileNet(Box<MobileNet>),
    Vit(Box<Vit>),
    Clip(Box<ImageTower>),
}

impl Body {
    /// From images to `(batch, features)`.
    #[track_caller]
    pub fn forward(&self, images: &Tensor) -> Tensor {
        match self {
            Body::ResNet(network) => network.forward(images).mean([2, 3]),
            Body::MobileNet(network) => network.forward(images).mean([2, 3]),
            Body::Vit(network) => network.forward(images, Wanted::First).squeeze(1),
            Body::Clip(tower) => tower.forward(images),
        }
    }

    /// As [`forward`](Self::forward) before the pooling.
    #[track_caller]
    pub fn local_features(&self, images: &Tensor) -> Tensor {
        match self {
            Body::ResNet(network) => network.forward(images),
            Body::MobileNet(network) => network.forward(images),
            Body::Vit(network) => network.forward(images, Wanted::All),
            Body::Clip(tower) => tower.tokens(images, Wanted::All),
        }
    }
}

/// All that a model's `config.json` says of its body. It is read whole before any weights are fetched.
pub enum Design {
    ResNet(resnet::Settings),
    MobileNet(mobilenet::Settings),
    Vit(Box<vit::Settings>),
    Clip(Box<clip::Settings>),
}

impl Design {
    pub fn read(config: &Config, family: Family) -> Result<Design> {
        config.require("num_channels", CHANNELS)?;
        let (design, unread): (_, &[&str]) = match family {
            Family::ResNet => (Design::ResNet(resnet::Settings::read(config)?), &[]),
            Family::Vit => (Design::Vit(vit::Settings::read(config)?.into()), &[]),
            Family::DinoV2 => (Design::Vit(vit::Settings::of_dinov2(config)?.into()), &[harmless::DINOV2]),
            Family::Timm => (timm::design(config)?, &[harmless::TIMM, harmless::CLASSES]),
            Family::Clip => return clip::Settings::read(config).map(|settings| Design::Clip(settings.into())),
        };
        config.refuse_unread(&[MODEL, &[IMAGES], unread].concat()).map(|()| design)
    }

    pub fn load(&self, weights: &Weights<'_>, family: Family) -> Result<Body> {
        let weights = weights.body(family.body());
        Ok(match self {
            Design::ResNet(settings) => Body::ResNet(ResNet::load(&weights, settings)?.into()),
            Design::MobileNet(settings) => Body::MobileNet(MobileNet::load(&weights, settings)?.into()),
            Design::Vit(settings) => Body::Vit(Vit::load(&weights, settings)?.into()),
            Design::Clip(settings) => Body::Clip(ImageTower::load(&weights, settings)?.into()),
        })
    }

    /// How many features the body gives.
    pub fn features(&self) -> usize {
        match self {
            Design::ResNet(settings) => settings.features(),
            Design::MobileNet(settings) => settings.features(),
            Design::Vit(settings) => settings.stack.width,
            Design::Clip(settings) => settings.features,
        }
    }
}
