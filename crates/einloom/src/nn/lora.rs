//! Low-rank adaptation.

use std::collections::BTreeMap;

use super::Linear;
use crate::error::{OrMisuse, misuse, require};
use crate::tensor::open::check_inferred;
use crate::tree::mentions;
use crate::{Key, Tensor, Tree};

/// Low-rank updates to some matrices of any model: each `weight` becomes `weight + (alpha / rank) B A`.
///
/// It holds only the `A`s and `B`s, so differentiating, optimising and saving it leaves the model alone. Their paths
/// are the layer's, and then `lora_A.weight` or `lora_B.weight`.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{Activation, FeedForward, Lora};
///
/// let [first, second] = Key::new(0).split();
/// let model = FeedForward::new(&first, 16, 64, Activation::Relu);
/// let lora = Lora::new(&second, &model, &["up_proj"], 2, 4.0);
/// let x = Tensor::ones([16], DType::F32);
/// let gradients = grad(|lora: &Lora| lora.merged(&model).forward(&x).sum(..))(&lora);
/// assert!(gradients.leaves()[0].has_shape([2, 16]) && gradients.leaves()[1].has_shape([64, 2]));
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Lora {
    #[tree(flatten)]
    adapters: BTreeMap<String, Adapter>,
    #[tree(static)]
    scale: f64,
}

#[derive(Clone, Debug, Tree)]
struct Adapter {
    #[tree(rename = "lora_A")]
    down: Linear,
    #[tree(rename = "lora_B")]
    up: Linear,
}

impl Lora {
    /// Adapters for the matrices of `model` that have one of `targets` in their path as whole words, such as `q_proj`.
    /// Each `B` starts at zero, so they change nothing yet.
    ///
    /// # Panics
    /// If a target names no matrix.
    #[track_caller]
    pub fn new(key: &Key, model: &impl Tree, targets: &[&str], rank: usize, alpha: f64) -> Lora {
        require!("Lora", rank > 0 && alpha.is_finite(), "a rank of {rank} and an alpha of {alpha} give no scale");
        check_inferred(model).or_misuse("Lora");
        let mut matrices = Vec::new();
        model.for_each(|path, leaf| matrices.push((path.to_string(), leaf)));
        matrices.retain(|(path, leaf)| leaf.rank() == 2 && targets.iter().any(|target| mentions(path, target)));
        for target in targets {
            let found = matrices.iter().any(|(path, _)| mentions(path, target));
            require!("Lora", found, "no matrix has `{target}` in its path");
        }
        let adapters = matrices.iter().zip(0_u32..).map(|((path, weight), index)| {
            let down = Linear::new(&key.fold_in(index), weight.size(1), rank).without_bias();
            let up = Linear::from_weights(Tensor::zeros([weight.size(0), rank], down.weight().dtype()), None);
            (layer_of(path).to_owned(), Adapter { down, up })
        });
        Lora { adapters: adapters.collect(), scale: alpha / rank as f64 }
    }

    /// `model` with the updates added: to run in a training step, and to keep afterwards.
    ///
    /// A 16-bit matrix that is updated becomes `f32`, since it would round small updates away.
    ///
    /// # Panics
    /// Unless `model` has each matrix that the adapters were made for.
    #[track_caller]
    pub fn merged<M: Tree>(&self, model: &M) -> M {
        let mut unused = BTreeMap::from_iter(self.adapters.iter().map(|(layer, adapter)| (layer.as_str(), adapter)));
        let merged = model.map_with_path(|path, weight| {
            let path = path.to_string();
            let update = unused.get(layer_of(&path)).map(|adapter| adapter.update(self.scale));
            let Some(update) = update.filter(|update| update.has_same_shape(weight)) else { return weight.clone() };
            unused.remove(layer_of(&path));
            weight + update
        });
        if let Some((layer, adapter)) = unused.first_key_value() {
            misuse("Lora", format_args!("the model has no matrix of {} at `{layer}`", adapter.update(1.0).shape()));
        }
        merged
    }
}

impl Adapter {
    fn update(&self, scale: f64) -> Tensor {
        (self.up.weight() * scale).matmul(&self.down.weight())
    }
}

fn layer_of(path: &str) -> &str {
    path.strip_suffix(".weight").unwrap_or(path)
}
