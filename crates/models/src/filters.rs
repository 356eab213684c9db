//! Describes a convolution, and loads it.

use einloom::prelude::*;

use crate::Result;
use crate::source::Scope;

/// The sizes of a convolution.
pub struct Filters {
    pub inputs: usize,
    pub outputs: usize,
    pub size: Vec<usize>,
    pub options: ConvOptions,
    groups: usize,
    bias: bool,
}

impl Filters {
    pub fn new([inputs, outputs]: [usize; 2], size: &[usize], options: ConvOptions) -> Filters {
        Filters { inputs, outputs, size: size.to_vec(), options, groups: 1, bias: true }
    }

    /// Square ones, which keep the size of a picture but for any stride.
    pub fn square(channels: [usize; 2], side: usize) -> Filters {
        Filters::new(channels, &[side, side], ConvOptions::new().padding(side / 2))
    }

    pub fn stride(self, stride: usize) -> Filters {
        Filters { options: self.options.stride(stride), ..self }
    }

    pub fn groups(self, groups: usize) -> Filters {
        Filters { groups, ..self }
    }

    pub fn without_bias(self) -> Filters {
        Filters { bias: false, ..self }
    }

    pub fn load(self, weights: &Scope<'_>, name: &str) -> Result<Conv> {
        let weights = weights.at(name);
        let filters =
            weights.tensor("weight", [&[self.outputs, self.inputs / self.groups], &self.size[..]].concat())?;
        let bias = self.bias.then(|| weights.tensor("bias", [self.outputs])).transpose()?;
        Ok(Conv::from_weights(filters, bias, self.options.groups(self.groups)))
    }
}
