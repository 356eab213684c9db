//! The vision transformer (Dosovitskiy et al., 2020), and DINOv2's form of it (Oquab et al., 2023).

use einloom::nn::Activation;
use einloom::prelude::*;
use einloom::{Interpolation, ResizeOptions};

use super::patches::{self, Patching};
use super::stack;
use crate::Result;
use crate::source::{Config, MAX_SIZE, Scope};
use crate::transformer::{self, LayerNames, Names, Stack, Wanted, steps};

#[derive(Clone, Debug, Tree)]
pub struct Vit {
    #[tree(rename = "embeddings.patch_embeddings.projection")]
    patches: Conv,
    #[tree(rename = "embeddings.cls_token")]
    class: Tensor,
    /// It stood for hidden patches in DINOv2's training, and is kept only so that a saved model is whole.
    #[tree(rename = "embeddings.mask_token")]
    mask: Option<Tensor>,
    #[tree(rename = "embeddings.position_embeddings")]
    positions: Tensor,
    #[tree(flatten)]
    stack: Stack,
    #[tree(static)]
    patching: Patching,
    #[tree(static)]
    takes_any_size: bool,
}

impl Vit {
    /// From images to `(batch, steps, features)`: the class token, and then the patches row by row.
    #[track_caller]
    pub fn forward(&self, images: &Tensor, wanted: Wanted) -> Tensor {
        if !self.takes_any_size {
            self.patching.check("ViT", images);
        }
        let x = patches::tokens(&self.class, &self.patches.forward(images)) + self.positions(&images.shape()[2..]);
        self.stack.encode(&x, &steps(&x), None, wanted)
    }

    /// The positions that were learned, stretched over an `image` of this height and width.
    fn positions(&self, image: &[usize]) -> Tensor {
        let (grid, learned @ [rows, columns]) = (self.patching.grid(image), self.patching.grid(&self.patching.image));
        if grid == learned {
            return self.positions.clone();
        }
        let map = self.positions.slice(1, 1..).t().reshape([1, Tensor::INFER, rows, columns]);
        patches::tokens(&self.positions.slice(1, ..1), &map.resize(grid, &ResizeOptions::new(Interpolation::Cubic)))
    }

    pub fn load(weights: &Scope<'_>, settings: &Settings) -> Result<Vit> {
        let &Settings { ref stack, patching, has_mask, takes_any_size } = settings;
        let (width, tables) = (stack.width, weights.at("embeddings"));
        Ok(Vit {
            patches: patching.filters(width).load(&tables, "patch_embeddings.projection")?,
            class: tables.tensor("cls_token", [1, 1, width])?,
            mask: has_mask.then(|| tables.tensor("mask_token", [1, width])).transpose()?,
            positions: tables.tensor("position_embeddings", [1, patching.steps(), width])?,
            stack: Stack::load(weights, stack)?,
            patching,
            takes_any_size,
        })
    }
}

pub struct Settings {
    pub stack: transformer::Settings,
    pub patching: Patching,
    pub takes_any_size: bool,
    has_mask: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let patching = Patching::read(config)?;
        let names = names(["layernorm_before", "layernorm_after"], ["intermediate.dense", "output.dense"], None);
        let stack = stack::read(config, names, patching.steps())?;
        Ok(Settings { stack, patching, takes_any_size: false, has_mask: false })
    }

    pub fn of_dinov2(config: &Config) -> Result<Settings> {
        let defaults = [("hidden_size", 768), ("num_hidden_layers", 12), ("num_attention_heads", 12)];
        let config = config.clone().with_defaults(defaults).with_defaults([("image_size", 224), ("patch_size", 14)]);
        let hidden = (config.size("hidden_size")? as f64 * config.positive("mlp_ratio")?.unwrap_or(4.0)) as usize;
        if !(2..=MAX_SIZE).contains(&hidden) {
            return Err(config.invalid("mlp_ratio", format!("must give from 2 to {MAX_SIZE} features, not {hidden}")));
        }
        let config = config.with("intermediate_size", hidden).with_default("layer_norm_eps", 1e-6);
        let (patching, is_gated) = (Patching::read(&config)?, config.or("use_swiglu_ffn", false)?);
        let mlp = if is_gated { ["mlp.weights_in", "mlp.weights_out"] } else { ["mlp.fc1", "mlp.fc2"] };
        let names = names(["norm1", "norm2"], mlp, Some(["layer_scale1.lambda1", "layer_scale2.lambda1"]));
        let mut stack = stack::read(&config, names, patching.steps())?;
        if is_gated {
            // Three matrices in place of two hold about as many weights.
            stack.hidden = (2 * hidden / 3).next_multiple_of(8);
            (stack.activation, stack.names.layer.gate) = (Activation::Silu, Some(mlp[0]));
        }
        Ok(Settings { stack, patching, takes_any_size: true, has_mask: config.or("use_mask_token", true)? })
    }
}

fn names(norms: [&'static str; 2], [up, down]: [&'static str; 2], scales: Option<[&'static str; 2]>) -> Names {
    let [query, key, value] = ["attention.attention.query", "attention.attention.key", "attention.attention.value"];
    let (own, mlp) = ([query, key, value, "attention.output.dense", norms[0]], [up, down, norms[1]]);
    let layer = LayerNames { own, cross: None, mlp, gate: None, scales };
    Names {
        positions: None,
        relative: None,
        first_norm: None,
        layers: "encoder.layer",
        last_norm: Some("layernorm"),
        layer,
    }
}
