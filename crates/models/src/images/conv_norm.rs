//! What convolutional networks are made of: a convolution with a batch norm after it.

use einloom::prelude::*;

use crate::Result;
use crate::named::Named;
use crate::source::Scope;

#[derive(Clone, Debug, Tree)]
pub struct ConvNorm {
    #[tree(flatten)]
    convolution: Named<Conv>,
    #[tree(flatten)]
    norm: Named<BatchNorm>,
}

/// Square filters, with the padding that leaves an image its size but for the stride.
#[derive(Clone, Copy)]
pub struct Filters {
    inputs: usize,
    outputs: usize,
    size: usize,
    stride: usize,
    groups: usize,
}

impl Filters {
    pub fn new(inputs: usize, outputs: usize, size: usize) -> Filters {
        Filters { inputs, outputs, size, stride: 1, groups: 1 }
    }

    pub fn stride(self, stride: usize) -> Filters {
        Filters { stride, ..self }
    }

    pub fn groups(self, groups: usize) -> Filters {
        Filters { groups, ..self }
    }
}

impl ConvNorm {
    pub fn forward(&self, x: &Tensor) -> Tensor {
        BatchNorm::clone(&self.norm).forward(&self.convolution.forward(x), &Mode::eval())
    }

    /// The first of `layers`, and then each of the others after an `activation`.
    pub fn chain(layers: &[ConvNorm], x: &Tensor, activation: impl Fn(&Tensor) -> Tensor) -> Tensor {
        layers[1..].iter().fold(layers[0].forward(x), |x, layer| layer.forward(&activation(&x)))
    }

    pub fn load(weights: &Scope<'_>, [convolution, norm]: [impl AsRef<str>; 2], filters: Filters) -> Result<ConvNorm> {
        let Filters { inputs, outputs, size, stride, groups } = filters;
        let convolution = Named::load(convolution.as_ref(), |name| {
            let weight = weights.at(name).tensor("weight", [outputs, inputs / groups, size, size])?;
            Ok(Conv::from_weights(weight, None, ConvOptions::new().stride(stride).padding(size / 2).groups(groups)))
        })?;
        let norm = Named::load(norm.as_ref(), |name| weights.filled(name, BatchNorm::new(outputs)))?;
        Ok(ConvNorm { convolution, norm })
    }
}
