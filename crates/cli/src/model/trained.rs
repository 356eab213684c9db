//! A model together with the preparation of its inputs, as checkpoints hold them.

use std::path::Path;

use anyhow::{Context, Result};
use einloom::data::{Form, Preparation};
use einloom::io::Checkpoint;
use einloom::prelude::*;
use serde::de::DeserializeOwned;

use super::{Blueprint, Model};

/// The name of the trained model in a run's folder.
pub const MODEL_FILE: &str = "model.safetensors";

/// The part of a checkpoint with the weights that have validated best, which are the ones to use.
pub const BEST: &str = "best";

const BLUEPRINT: &str = "blueprint";
const PREPARATION: &str = "preparation";

/// What `predict` and `export` work with.
pub struct Trained {
    pub model: Model,
    pub preparation: Preparation,
}

impl Blueprint {
    /// A checkpoint of `model` that [`Trained::open`] can read.
    pub fn checkpoint(&self, model: &Model, preparation: &Preparation) -> Result<Checkpoint> {
        let described = Checkpoint::new(model).with_metadata(BLUEPRINT, serde_json::to_string(self)?);
        Ok(described.with_metadata(PREPARATION, preparation.to_string()))
    }
}

impl Trained {
    /// Reads a run's folder, or either safetensors file in it.
    pub fn open(path: &Path) -> Result<Trained> {
        let path = if path.is_dir() { path.join(MODEL_FILE) } else { path.into() };
        let checkpoint = Checkpoint::open(&path)?;
        let described = || -> Result<Trained> {
            let preparation = preparation_in(&checkpoint)?;
            let model = stored::<Blueprint>(&checkpoint, BLUEPRINT)?.build(&Key::new(0), &preparation)?;
            Ok(Trained { model, preparation })
        };
        let mut trained = described().with_context(|| path.display().to_string())?;
        if checkpoint.has(BEST) {
            checkpoint.load(BEST, &mut trained.model)?;
        } else {
            checkpoint.load_model(&mut trained.model)?;
        }
        Ok(trained)
    }

    /// From a batch of prepared inputs to logits, or to numbers in the label's own units.
    pub fn forward(&self, inputs: &Tensor) -> Tensor {
        let outputs = self.model.infer(inputs);
        let is_regression = self.preparation.form() != Form::Text && self.preparation.classes().is_none();
        if is_regression { self.preparation.unscale(&outputs) } else { outputs }
    }

    /// The forward pass on batches of this size, with the weights as constants.
    pub fn to_stablehlo(&self, batch_size: usize) -> Result<String> {
        let example = self.preparation.input_type();
        let inputs = Tensor::zeros([&[batch_size], example.shape.extents()].concat(), example.dtype);
        Ok(jit(|inputs: &Tensor| self.forward(inputs)).to_stablehlo(&inputs)?)
    }
}

/// Whether `path` names something for [`Trained::open`].
pub fn is_checkpoint(path: &Path) -> bool {
    path.is_dir() || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("safetensors"))
}

/// How the data of a checkpoint's model was prepared.
pub fn preparation_in(checkpoint: &Checkpoint) -> Result<Preparation> {
    Ok(text(checkpoint, PREPARATION)?.parse()?)
}

/// The value that a checkpoint holds as JSON under `key`.
pub fn stored<T: DeserializeOwned>(checkpoint: &Checkpoint, key: &str) -> Result<T> {
    serde_json::from_str(text(checkpoint, key)?).with_context(|| format!("its `{key}` is malformed"))
}

fn text<'a>(checkpoint: &'a Checkpoint, key: &str) -> Result<&'a str> {
    checkpoint.metadata(key).with_context(|| format!("it has no `{key}`, which `einloom train` writes"))
}
