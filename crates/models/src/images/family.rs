//! Tells from a model's `config.json` which family of image models it is of.

use crate::Result;
use crate::source::Config;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    ResNet,
    Vit,
    DinoV2,
    Clip,
    /// Any network that timm has saved. Its `architecture` says which.
    Timm,
}

impl Family {
    pub fn read(config: &Config) -> Result<Family> {
        match config.optional::<String>("model_type")?.as_deref() {
            Some("resnet") => Ok(Family::ResNet),
            Some("vit") => Ok(Family::Vit),
            Some("dinov2") => Ok(Family::DinoV2),
            Some("clip") => Ok(Family::Clip),
            Some("timm_wrapper") => Ok(Family::Timm),
            None if config.keys().any(|key| key == "architecture") => Ok(Family::Timm),
            None => Err(config.invalid("model_type", "is missing")),
            Some(_) => Err(config.unsupported("model_type", "clip, dinov2, timm_wrapper, resnet or vit, for images")),
        }
    }

    /// The name under which a model with a classifier has the rest of its weights, if any.
    pub fn body(self) -> &'static str {
        match self {
            Family::ResNet => "resnet",
            Family::Vit => "vit",
            Family::DinoV2 => "dinov2",
            Family::Clip | Family::Timm => "",
        }
    }
}
