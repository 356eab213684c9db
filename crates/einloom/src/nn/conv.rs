//! Convolutional layers, over `(batch, channels, spatial...)` in any number of dimensions.

use super::init::default_weights;
use super::{INFER, check_bias, deferred, per_channel};
use crate::error::require;
use crate::{ConvOptions, Key, Tensor, Tree};

/// Learned filters that slide over their input, plus a bias for each.
///
/// ```
/// # use einloom::prelude::*;
/// let conv = Conv::new(&Key::new(0), 3, 16, [3, 3], ConvOptions::new().stride(2).padding(Padding::Same));
/// assert!(conv.forward(&Tensor::zeros([8, 3, 32, 32], DType::F32)).has_shape([8, 16, 16, 16]));
/// ```
#[derive(Clone, Debug, Tree)]
#[doc(alias = "Conv1d", alias = "Conv2d", alias = "Conv3d")]
pub struct Conv {
    weight: Tensor,
    bias: Option<Tensor>,
    #[tree(static)]
    options: ConvOptions,
}

impl Conv {
    /// A layer with random weights. The filters' `size` has an extent for each spatial axis. The `inputs` may be
    /// [`INFER`].
    #[track_caller]
    pub fn new<const RANK: usize>(
        key: &Key,
        inputs: usize,
        outputs: usize,
        size: [usize; RANK],
        options: ConvOptions,
    ) -> Conv {
        if inputs == INFER {
            let (key, groups) = (key.clone(), options.group_count());
            return deferred(move |[each]| Conv::new(&key, each * groups, outputs, size, options.clone()));
        }
        let groups = groups("Conv", inputs, outputs, &options);
        let (weight, bias) = default_weights(key, &[&[outputs, inputs / groups], &size[..]].concat(), outputs);
        Conv::from_weights(weight, Some(bias), options)
    }

    /// A layer with a weight of `(outputs, inputs / groups, spatial...)`, and perhaps a bias of `(outputs)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>, options: ConvOptions) -> Conv {
        check_filters("Conv", &weight);
        check_bias("Conv", bias.as_ref(), weight.size(0));
        Conv { weight, bias, options }
    }

    /// This layer without its bias.
    pub fn without_bias(self) -> Conv {
        Conv { bias: None, ..self }
    }

    /// The filters, of `(outputs, inputs / groups, spatial...)`.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// The bias, of `(outputs)`.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// From `(batch, inputs, spatial...)` to `(batch, outputs, spatial...)`, by [`Tensor::conv`].
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        biased(x.conv(&self.weight, &self.options), self.bias())
    }
}

/// The transpose of a [`Conv`], whose stride enlarges its input.
///
/// ```
/// # use einloom::prelude::*;
/// let enlarge = einloom::nn::ConvTranspose::new(&Key::new(0), 16, 3, [2, 2], ConvOptions::new().stride(2));
/// assert!(enlarge.forward(&Tensor::zeros([8, 16, 7, 7], DType::F32)).has_shape([8, 3, 14, 14]));
/// ```
#[derive(Clone, Debug, Tree)]
pub struct ConvTranspose {
    weight: Tensor,
    bias: Option<Tensor>,
    #[tree(static)]
    options: ConvOptions,
}

impl ConvTranspose {
    /// A layer with random weights. The filters' `size` has an extent for each spatial axis. The `inputs` may be
    /// [`INFER`].
    #[track_caller]
    pub fn new<const RANK: usize>(
        key: &Key,
        inputs: usize,
        outputs: usize,
        size: [usize; RANK],
        options: ConvOptions,
    ) -> ConvTranspose {
        if inputs == INFER {
            let (key, groups) = (key.clone(), options.group_count());
            return deferred(move |[each]| ConvTranspose::new(&key, each * groups, outputs, size, options.clone()));
        }
        let groups = groups("ConvTranspose", inputs, outputs, &options);
        let (weight, bias) = default_weights(key, &[&[inputs, outputs / groups], &size[..]].concat(), outputs);
        ConvTranspose::from_weights(weight, Some(bias), options)
    }

    /// A layer with a weight of `(inputs, outputs / groups, spatial...)`, and perhaps a bias of `(outputs)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>, options: ConvOptions) -> ConvTranspose {
        check_filters("ConvTranspose", &weight);
        check_bias("ConvTranspose", bias.as_ref(), weight.size(1).saturating_mul(options.group_count()));
        ConvTranspose { weight, bias, options }
    }

    /// This layer without its bias.
    pub fn without_bias(self) -> ConvTranspose {
        ConvTranspose { bias: None, ..self }
    }

    /// The filters, of `(inputs, outputs / groups, spatial...)`.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// The bias, of `(outputs)`.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// From `(batch, inputs, spatial...)` to `(batch, outputs, spatial...)`, by [`Tensor::conv_transpose`].
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        biased(x.conv_transpose(&self.weight, &self.options), self.bias())
    }
}

fn biased(filtered: Tensor, bias: Option<&Tensor>) -> Tensor {
    bias.into_iter().fold(filtered, |filtered, bias| &filtered + per_channel(bias, &filtered))
}

/// The number of groups, which must divide the channels.
#[track_caller]
fn groups(layer: &str, inputs: usize, outputs: usize, options: &ConvOptions) -> usize {
    let groups = options.group_count();
    let divides = groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
    require!(layer, divides, "{inputs} inputs and {outputs} outputs do not both make {groups} groups");
    groups
}

#[track_caller]
fn check_filters(layer: &str, weight: &Tensor) {
    let fits = weight.rank() > 2 && !weight.shape()[2..].contains(&0);
    require!(layer, fits, "a weight of {} needs spatial axes after its first two, and none empty", weight.shape());
}
