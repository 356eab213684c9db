//! Gradient state in the manner of PyTorch. There is no tape: a tensor that requires a gradient just keeps the graph
//! that made it, which `backward` differentiates like any other function.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use einloom_graph::Op;

use super::graph::{Graph, Scalars, replay};
use super::tracing::TraceId;
use super::{Tensor, evaluate};
use crate::error::require;
use crate::{Error, ErrorKind, Result, value_and_grad};

/// A tensor's part in [`Tensor::backward`].
#[derive(Clone, Default)]
pub(super) enum Tracking {
    #[default]
    Off,
    /// It was computed from a variable, and keeps its operands.
    Derived,
    /// Gradients add up here.
    Variable(Arc<Mutex<Option<Tensor>>>),
}

/// Gradient state, for people who come from PyTorch. [`grad`](crate::grad) under [`jit`](crate::jit) is faster.
///
/// ```
/// # use einloom::prelude::*;
/// let mut weight = Tensor::scalar(0f32).requires_grad();
/// for _ in 0..20 {
///     (&weight - 3.0).square().backward()?;
///     weight = (&weight - 0.25 * weight.grad().unwrap()).requires_grad();
/// }
/// assert!((weight.item::<f32>()? - 3.0).abs() < 1e-4);
/// # Ok::<(), einloom::Error>(())
/// ```
impl Tensor {
    /// A new *variable* with this value, no history and no gradient yet. Its clones share its gradient.
    ///
    /// What is computed from a variable keeps its graph, but is no variable itself, even after `weight -= step`. So a
    /// step of training ends by making new variables. [`jit_mut`](crate::jit_mut) refuses tracked tensors.
    #[track_caller]
    #[must_use = "this gives a new tensor, and leaves the old one as it is"]
    pub fn requires_grad(&self) -> Tensor {
        require!("requires_grad", self.dtype().real().is_float(), "{} has no gradient", self.ty());
        let mut variable = self.detach();
        Arc::get_mut(&mut variable.node).expect("the node is new").tracking = Tracking::Variable(Arc::default());
        variable
    }

    /// Whether this tensor is a variable, or was computed from one.
    pub fn is_tracked(&self) -> bool {
        !matches!(self.node.tracking, Tracking::Off)
    }

    /// The same value, with no history: no gradient passes through it, from `backward` or from a transform.
    #[doc(alias = "stop_gradient")]
    pub fn detach(&self) -> Tensor {
        match self.evaluated() {
            Some(array) => Tensor::from_array(array.clone()),
            None => Tensor::record(Op::StopGradient, &[self]).expect("any tensor can be detached").remove(0),
        }
    }

    /// Computes this float scalar, and adds its gradient to the [`grad`](Tensor::grad) of each variable behind it.
    ///
    /// The forward pass is computed along with the gradients, so read the loss afterwards. Within a transform, this is
    /// an error.
    ///
    /// # Panics
    /// If it is not a float scalar, depends on no variable, or depends on one through an op without a derivative.
    #[track_caller]
    pub fn backward(&self) -> Result<()> {
        if TraceId::current().is_some() || self.node.depends_on.is_some() {
            return Err(Error::new(ErrorKind::Trace, "`backward` cannot be traced: use `grad` inside a transform"));
        }
        require!("backward", self.rank() == 0 && self.dtype().is_float(), "{} is not a float scalar", self.ty());
        require!("backward", self.is_tracked(), "the tensor depends on nothing that `requires_grad`");
        let history = Graph::behind(&[self], |tensor, _| matches!(tensor.node.tracking, Tracking::Derived));
        let (program, inputs) = history.program(&[], &[self], Scalars::Arguments);
        evaluate(&Vec::from_iter(&inputs))?;

        let variables = Vec::from_iter(inputs.iter().filter(|input| input.is_tracked()));
        let function = |stand_ins: &Vec<Tensor>| {
            let mut stand_ins = stand_ins.iter();
            let arguments =
                inputs.iter().flat_map(|input| if input.is_tracked() { stand_ins.next() } else { Some(input) });
            replay(&program, arguments.cloned().collect()).remove(0)
        };
        let (value, gradients) = value_and_grad(function)(&variables.iter().map(|input| input.detach()).collect());
        evaluate(&Vec::from_iter(gradients.iter().chain([&value])))?;
        self.settle(value.array()?.clone());

        let mut totals = Vec::new();
        for (mut total, gradient) in variables.iter().filter_map(|variable| variable.total()).zip(gradients) {
            let sum = total.take().into_iter().fold(gradient, |gradient, earlier| earlier + gradient);
            totals.push(total.insert(sum).clone());
        }
        evaluate(&Vec::from_iter(&totals))
    }

    /// The sum of the gradients that `backward` has given this variable. `None` if it has had none, or is not a variable.
    pub fn grad(&self) -> Option<Tensor> {
        self.total()?.clone()
    }

    /// Forgets this variable's gradient.
    pub fn zero_grad(&self) {
        drop(self.total().and_then(|mut total| total.take()));
    }

    fn total(&self) -> Option<MutexGuard<'_, Option<Tensor>>> {
        let Tracking::Variable(total) = &self.node.tracking else { return None };
        Some(total.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_of_training_keeps_nothing_of_the_one_before() {
        let mut weight = Tensor::from([1f32, 2.0]).requires_grad();
        let mut earlier = Vec::new();
        for _ in 0..10 {
            let loss = weight.square().sum(..);
            loss.backward().unwrap();
            assert!(earlier.iter().all(|node| std::sync::Weak::strong_count(node) == 0));
            let gradient = weight.grad().unwrap();
            earlier.extend([&weight, &loss, &gradient].map(|tensor| Arc::downgrade(&tensor.node)));
            weight = (&weight - 0.1 * gradient).requires_grad();
        }
    }
}
