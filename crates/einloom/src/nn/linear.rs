//! The fully connected layer.

use super::init::default_weights;
use super::matrix::Matrix;
use super::packed::Packed;
use super::{INFER, Narrowed, Quantized, WeightFormat, check_bias, deferred};
use crate::error::require;
use crate::{Key, Result, Tensor, Tree};

/// `x @ weight.T + bias`, over the last axis.
#[derive(Clone, Debug, Tree)]
pub struct Linear {
    weight: Matrix,
    bias: Option<Tensor>,
}

impl Linear {
    /// A layer with random `f32` weights. The `inputs` may be [`INFER`].
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, outputs: usize) -> Linear {
        if inputs == INFER {
            let key = key.clone();
            return deferred(move |[inputs]| Linear::new(&key, inputs, outputs));
        }
        let (weight, bias) = default_weights(key, &[outputs, inputs], outputs);
        Linear::from_weights(weight, Some(bias))
    }

    /// A layer with a weight of `(outputs, inputs)`, and perhaps a bias of `(outputs)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor, bias: Option<Tensor>) -> Linear {
        require!("Linear", weight.rank() == 2, "the weight must be (outputs, inputs), not {}", weight.shape());
        check_bias("Linear", bias.as_ref(), weight.size(0));
        Linear { weight: Matrix::Plain(weight), bias }
    }

    /// A [packed](Self::packed) layer with exactly this weight, of `(outputs, inputs)`, and perhaps a bias of `(outputs)`.
    #[track_caller]
    pub fn from_quantized(weight: &Quantized, bias: Option<Tensor>) -> Result<Linear> {
        let weight = Matrix::from_quantized(weight)?;
        check_bias("Linear", bias.as_ref(), weight.shape()[0]);
        Ok(Linear { weight, bias })
    }

    /// A [packed](Self::packed) layer with exactly these narrow floats, of `(outputs, inputs)`, and perhaps a bias of `(outputs)`.
    #[track_caller]
    pub fn from_narrowed(weight: &Narrowed, bias: Option<Tensor>) -> Result<Linear> {
        let shape = weight.codes().shape();
        require!("Linear", shape.rank() == 2, "the weight must be (outputs, inputs), not {shape}");
        check_bias("Linear", bias.as_ref(), shape[0]);
        Ok(Linear { weight: Matrix::Packed(Packed::from_narrowed(weight)?), bias })
    }

    /// This layer without its bias.
    pub fn without_bias(self) -> Linear {
        Linear { bias: None, ..self }
    }

    /// This layer for inference: its weight is stored now, in `format`, in the order that products read it.
    ///
    /// The packed weight is not trained, but gradients still reach the input and the bias.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// use einloom::nn::WeightFormat;
    ///
    /// let (layer, x) = (Linear::new(&Key::new(0), 64, 10), Tensor::ones([64], DType::F32));
    /// let small = layer.packed(WeightFormat::Int8)?;
    /// assert!((small.forward(&x) - layer.forward(&x)).abs().max(..).item::<f32>()? < 0.01);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn packed(&self, format: WeightFormat) -> Result<Linear> {
        Ok(Linear { weight: self.weight.packed(format)?, bias: self.bias.clone() })
    }

    /// The features that it takes.
    pub fn inputs(&self) -> usize {
        self.weight.shape()[1]
    }

    /// The features that it gives.
    pub fn outputs(&self) -> usize {
        self.weight.shape()[0]
    }

    /// The weight, of `(outputs, inputs)`. A packed one is widened to `f32`.
    pub fn weight(&self) -> Tensor {
        self.weight.to_plain()
    }

    /// The bias, of `(outputs)`.
    pub fn bias(&self) -> Option<&Tensor> {
        self.bias.as_ref()
    }

    /// From `(..., inputs)` to `(..., outputs)`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        if let Matrix::Plain(weight) = &self.weight {
            weight.pair("Linear", 1, x, -1);
        }
        let [outputs, inputs] = self.weight.shape();
        require!(
            "Linear",
            x.shape().last() == Some(&inputs),
            "a weight of ({outputs}, {inputs}) takes {inputs} features on the last axis, not {}",
            x.shape()
        );
        let product = self.weight.times("Linear", x);
        self.bias.iter().fold(product, |product, bias| product + bias)
    }
}
