//! Limits on the size of gradients.

use super::parameters::pick;
use crate::distributed::Group;
use crate::tree::trained;
use crate::{DType, Tensor, Tree};

/// The Euclidean norm of all the trained leaves of `tree` together, in at least `f32`.
///
/// ```
/// # use einloom::prelude::*;
/// let gradients = (Tensor::from([3.0f32]), Tensor::from([0.0f32, 4.0]));
/// assert_eq!(einloom::optim::global_norm(&gradients).item::<f32>()?, 5.0);
/// # Ok::<(), einloom::Error>(())
/// ```
pub fn global_norm(tree: &impl Tree) -> Tensor {
    sum_of_squares(tree).sqrt()
}

fn sum_of_squares(tree: &impl Tree) -> Tensor {
    let squares = pick(tree.leaves(), &trained(tree)).into_iter().map(|leaf| leaf.widened().0.abs().square().sum(..));
    squares.fold(Tensor::zeros([], DType::F32), |total, square| total + square)
}

/// The limits that are set.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Clipping {
    pub value: Option<f64>,
    pub norm: Option<f64>,
    /// The ranks that have the other parts of the gradients.
    pub sharers: Option<Group>,
}

impl Clipping {
    pub fn apply(&self, mut gradients: Vec<Tensor>) -> Vec<Tensor> {
        /// PyTorch's guard against a norm of zero.
        const EPSILON: f64 = 1e-6;
        if let Some(limit) = self.value {
            gradients = gradients.map(|gradient| gradient.clamp(-limit, limit));
        }
        if let Some(limit) = self.norm {
            let squares = self.sharers.iter().fold(sum_of_squares(&gradients), |own, group| group.sum(&own));
            let scale = (limit / (squares.sqrt() + EPSILON)).minimum(1.0);
            gradients = gradients.map(|gradient| gradient * scale.cast(gradient.dtype()));
        }
        gradients
    }
}
