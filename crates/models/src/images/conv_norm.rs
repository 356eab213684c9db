//! What convolutional networks are made of: a convolution with a batch norm after it.

use einloom::prelude::*;

use crate::Result;
use crate::filters::Filters;
use crate::named::Named;
use crate::source::Scope;

#[derive(Clone, Debug, Tree)]
pub struct ConvNorm {
    #[tree(flatten)]
    convolution: Named<Conv>,
    #[tree(flatten)]
    norm: Named<BatchNorm>,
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
        let outputs = filters.outputs;
        let convolution = Named::load(convolution.as_ref(), |name| filters.without_bias().load(weights, name))?;
        let norm = Named::load(norm.as_ref(), |name| weights.filled(name, BatchNorm::new(outputs)))?;
        Ok(ConvNorm { convolution, norm })
    }
}
