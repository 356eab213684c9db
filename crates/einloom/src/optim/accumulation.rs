//! Gradients that are gathered over several calls, for one step.

use std::sync::Arc;

use super::parameters::{Parameter, PerParameter};
use crate::{Tensor, Tree};

/// The gradients since the last step.
#[derive(Clone, Debug, Tree)]
pub(super) struct Accumulator {
    count: Tensor,
    pub sum: PerParameter<Tensor>,
    #[tree(static)]
    capacity: i32,
}

impl Accumulator {
    pub fn new(parameters: &Arc<Vec<Parameter>>, capacity: i32) -> Accumulator {
        Accumulator { count: Tensor::scalar(0), sum: PerParameter::new(parameters, Parameter::zeros), capacity }
    }

    pub fn add(&mut self, gradients: &[Tensor]) {
        self.count += 1;
        self.sum.values.iter_mut().zip(gradients).for_each(|(sum, gradient)| *sum += gradient);
    }

    pub fn is_full(&self) -> Tensor {
        self.count.ge(self.capacity)
    }

    pub fn means(&self) -> Vec<Tensor> {
        self.sum.values.map(|sum| sum / &self.count)
    }
}
