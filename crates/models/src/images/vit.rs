//! The vision transformer (Dosovitskiy et al., 2020).

use einloom::nn::{Activation, AttentionOptions};
use einloom::prelude::*;

use super::CHANNELS;
use crate::Result;
use crate::encoder::{self, SelfAttention};
use crate::source::{Config, Scope};

#[derive(Clone, Debug, Tree)]
pub struct Vit {
    #[tree(rename = "embeddings.patch_embeddings.projection")]
    patches: Conv,
    #[tree(rename = "embeddings.cls_token")]
    class: Tensor,
    #[tree(rename = "embeddings.position_embeddings")]
    positions: Tensor,
    #[tree(rename = "encoder.layer")]
    layers: Vec<Layer>,
    layernorm: LayerNorm,
    #[tree(static)]
    image: [usize; 2],
}

#[derive(Clone, Debug, Tree)]
struct Layer {
    layernorm_before: LayerNorm,
    #[tree(rename = "attention.attention")]
    attention: SelfAttention,
    #[tree(rename = "attention.output.dense")]
    projection: Linear,
    layernorm_after: LayerNorm,
    #[tree(rename = "intermediate.dense")]
    up: Linear,
    #[tree(rename = "output.dense")]
    down: Linear,
    #[tree(static)]
    activation: Activation,
}

impl Vit {
    /// From images to the features of the class token, of `(batch, features)`.
    #[track_caller]
    pub fn forward(&self, images: &Tensor) -> Tensor {
        let ([height, width], shape) = (self.image, images.shape());
        assert!(shape[2..] == self.image, "ImageModel: this ViT takes images of {height} by {width}, not {shape}");
        let patches = self.patches.forward(images).flatten(2).transpose(1, 2);
        let class = self.class.broadcast_to([images.size(0), 1, self.class.size(2)]);
        let x = Tensor::concatenate([&class, &patches], 1) + &self.positions;
        self.layernorm.forward(&self.layers.iter().fold(x, |x, layer| layer.forward(&x)).index(ix![.., 0]))
    }

    pub fn load(weights: &Scope<'_>, &Settings { ref encoder, image, patch }: &Settings) -> Result<Vit> {
        let (width, projection) = (encoder.width, weights.at("embeddings.patch_embeddings.projection"));
        let filters = projection.tensor("weight", [width, CHANNELS, patch[0], patch[1]])?;
        let steps = 1 + (image[0] / patch[0]) * (image[1] / patch[1]);
        Ok(Vit {
            patches: Conv::from_weights(
                filters,
                Some(projection.tensor("bias", [width])?),
                ConvOptions::new().stride(patch),
            ),
            class: weights.tensor("embeddings.cls_token", [1, 1, width])?,
            positions: weights.tensor("embeddings.position_embeddings", [1, steps, width])?,
            layers: weights.each("encoder.layer", encoder.layers, |_, layer| Layer::load(&layer, encoder))?,
            layernorm: weights.layer_norm("layernorm", width, encoder.epsilon)?,
            image,
        })
    }
}

impl Layer {
    fn forward(&self, x: &Tensor) -> Tensor {
        let attended = self.attention.forward(&self.layernorm_before.forward(x), &AttentionOptions::new());
        let x = x + self.projection.forward(&attended);
        &x + self.down.forward(&self.activation.forward(&self.up.forward(&self.layernorm_after.forward(&x))))
    }

    fn load(weights: &Scope<'_>, settings: &encoder::Settings) -> Result<Layer> {
        let &encoder::Settings { width, hidden, activation, epsilon, .. } = settings;
        Ok(Layer {
            layernorm_before: weights.layer_norm("layernorm_before", width, epsilon)?,
            attention: SelfAttention::load(&weights.at("attention.attention"), settings)?,
            projection: weights.linear("attention.output.dense", [width, width], true)?,
            layernorm_after: weights.layer_norm("layernorm_after", width, epsilon)?,
            up: weights.linear("intermediate.dense", [width, hidden], true)?,
            down: weights.linear("output.dense", [hidden, width], true)?,
            activation,
        })
    }
}

pub struct Settings {
    pub encoder: encoder::Settings,
    image: [usize; 2],
    patch: [usize; 2],
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let (image, patch) = (config.sides("image_size")?, config.sides("patch_size")?);
        if patch[0] > image[0] || patch[1] > image[1] {
            return Err(config.invalid("patch_size", "is larger than the `image_size`"));
        }
        Ok(Settings { encoder: encoder::Settings::read(config)?, image, patch })
    }
}
