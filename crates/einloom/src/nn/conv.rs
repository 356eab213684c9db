//! The convolutional layer.

use crate::error::{OrMisuse, require};
use crate::{ConvOptions, Key, PerAxis, Tensor, Tree, Window};

/// Learned filters that slide over images of `(batch, channels, height, width)`, plus a bias for each.
///
/// ```
/// # use einloom::prelude::*;
/// let conv = Conv2d::new(&Key::new(0), 3, 16, 3, ConvOptions::new().stride(2).padding(Padding::Same));
/// assert!(conv.forward(&Tensor::zeros([8, 3, 32, 32], DType::F32)).has_shape([8, 16, 16, 16]));
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Conv2d {
    weight: Tensor,
    bias: Option<Tensor>,
    #[tree(static)]
    options: ConvOptions,
}

impl Conv2d {
    /// A layer with random `f32` weights, whose filters have one `size` or `[height, width]`.
    #[track_caller]
    pub fn new(
        key: &Key,
        inputs: usize,
        outputs: usize,
        size: impl Into<PerAxis<usize>>,
        options: ConvOptions,
    ) -> Conv2d {
        let (size, groups) = (Window::new(size).sizes(2).or_misuse("Conv2d"), options.group_count());
        let divides = groups > 0 && inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        require!("Conv2d", divides, "{inputs} inputs and {outputs} outputs do not both make {groups} groups");
        let (weight, bias) = super::initial_weights(key, outputs, &[inputs / groups, size[0], size[1]]);
        Conv2d { weight, bias: Some(bias), options }
    }

    /// A layer with a weight of `(outputs, inputs / groups, height, width)`, and perhaps a bias of `(outputs)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>, options: ConvOptions) -> Conv2d {
        super::check_weights("Conv2d", 4, &weight, bias.as_ref());
        Conv2d { weight, bias, options }
    }

    /// This layer without its bias.
    pub fn without_bias(self) -> Conv2d {
        Conv2d { bias: None, ..self }
    }

    /// The filters, of `(outputs, inputs / groups, height, width)`.
    pub fn weight(&self) -> &Tensor {
        &self.weight
    }

    /// The bias, of `(outputs)`.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// From `(batch, inputs, height, width)` to `(batch, outputs, height, width)`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let filtered = x.conv(&self.weight, &self.options);
        self.bias.iter().fold(filtered, |filtered, bias| filtered + bias.reshape([bias.numel(), 1, 1]))
    }
}
