//! Losses.

use crate::error::{misuse, require};
use crate::ops::trailed;
use crate::{DType, Shape, Tensor};

/// The mean of [`Loss::cross_entropy`], for `logits` of `(..., classes)` and integer `labels` of `(...)`.
#[track_caller]
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Tensor {
    Loss::cross_entropy().mean(logits, labels)
}

/// A measure of how far predictions are from their targets. For 16-bit floats it works in `f32`.
///
/// ```
/// # use einloom::prelude::*;
/// let (predictions, targets) = (Tensor::from([1.0f32, 5.0, 9.0]), Tensor::from([2.0f32, 2.0, 2.0]));
/// let loss = Loss::absolute_error();
/// assert_eq!(loss.each(&predictions, &targets).to_vec::<f32>()?, [1.0, 3.0, 7.0]);
/// assert_eq!(loss.weighted_mean(&predictions, &targets, &Tensor::from([true, true, false])).item::<f32>()?, 2.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loss(Kind);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    CrossEntropy { smoothing: f64, ignored: Option<i64> },
    BinaryCrossEntropy,
    KlDivergence,
    SquaredError,
    AbsoluteError,
    Huber(f64),
}

/// The losses. But for cross entropy, each takes predictions and targets of one shape.
impl Loss {
    /// The negative log-probability of integer labels of `(...)`, under logits of `(..., classes)`.
    ///
    /// A label outside `0..classes` gives NaN, unless it is the one to [`ignore`](Loss::ignore).
    pub fn cross_entropy() -> Loss {
        Loss(Kind::CrossEntropy { smoothing: 0.0, ignored: None })
    }

    /// Makes cross entropy spread this share of each label's probability evenly over all classes.
    #[track_caller]
    pub fn smoothing(self, smoothing: f64) -> Loss {
        require!("smoothing", (0.0..=1.0).contains(&smoothing), "the share must be from 0 to 1, not {smoothing}");
        let Kind::CrossEntropy { ignored, .. } = self.0 else { misuse("smoothing", "only cross entropy has labels") };
        Loss(Kind::CrossEntropy { smoothing, ignored })
    }

    /// Makes cross entropy zero wherever the label is this one, and leaves those places out of means.
    #[track_caller]
    pub fn ignore(self, label: i64) -> Loss {
        let Kind::CrossEntropy { smoothing, .. } = self.0 else { misuse("ignore", "only cross entropy has labels") };
        Loss(Kind::CrossEntropy { smoothing, ignored: Some(label) })
    }

    /// The cross entropy of each target, a bool or a probability, under the sigmoid of its logit.
    pub fn binary_cross_entropy() -> Loss {
        Loss(Kind::BinaryCrossEntropy)
    }

    /// `sum(target * log(target / softmax(logits)))` over the last axis, to which a target of zero adds nothing.
    pub fn kl_divergence() -> Loss {
        Loss(Kind::KlDivergence)
    }

    /// The square of each error.
    #[doc(alias = "mse")]
    pub fn squared_error() -> Loss {
        Loss(Kind::SquaredError)
    }

    /// The magnitude of each error.
    #[doc(alias = "l1")]
    pub fn absolute_error() -> Loss {
        Loss(Kind::AbsoluteError)
    }

    /// Half the square of each error up to a magnitude of `delta`, and a straight line from there on.
    #[track_caller]
    pub fn huber(delta: f64) -> Loss {
        require!("huber", delta > 0.0 && delta.is_finite(), "delta must be positive and finite, not {delta}");
        Loss(Kind::Huber(delta))
    }
}

/// Their values.
impl Loss {
    /// The loss of each element, or of each row of classes.
    #[track_caller]
    pub fn each(&self, predictions: &Tensor, targets: &Tensor) -> Tensor {
        let (losses, _, dtype) = self.widely(predictions, targets, None);
        losses.cast(dtype)
    }

    /// The mean of [`each`](Loss::each). It is zero if every label is ignored.
    #[track_caller]
    pub fn mean(&self, predictions: &Tensor, targets: &Tensor) -> Tensor {
        self.average(predictions, targets, None)
    }

    /// The mean of [`each`](Loss::each) under `weights`, numbers or bools that have its leading axes, such as one for
    /// each example. It is zero if they all are.
    #[track_caller]
    pub fn weighted_mean(&self, predictions: &Tensor, targets: &Tensor, weights: &Tensor) -> Tensor {
        self.average(predictions, targets, Some(weights))
    }

    #[track_caller]
    fn average(&self, predictions: &Tensor, targets: &Tensor, weights: Option<&Tensor>) -> Tensor {
        let (losses, weights, dtype) = self.widely(predictions, targets, weights);
        let Some(weights) = weights else { return losses.mean(..).cast(dtype) };
        let total = weights.broadcast_to(losses.shape()).sum(..);
        ((&losses * weights).sum(..) / total.eq(total.literal(0.0)).select(total.literal(1.0), &total)).cast(dtype)
    }

    /// Each loss in the dtype that sums are taken in, its weight unless all count alike, and the dtype of the result.
    #[track_caller]
    fn widely(
        &self,
        predictions: &Tensor,
        targets: &Tensor,
        weights: Option<&Tensor>,
    ) -> (Tensor, Option<Tensor>, DType) {
        let rank = self.check(predictions, targets, weights);
        let (x, dtype) = predictions.widened();
        let factors = weights.cloned().into_iter().chain(self.counted(targets));
        let weights = factors.map(|factor| trailed(&factor.cast(x.dtype()), rank)).reduce(|left, right| left * right);
        // What has no weight is zeroed on the way in too, or a NaN in it would come back as one in the gradient.
        let weighty = |values: Tensor| match &weights {
            Some(weights) => trailed(weights, values.rank()).eq(x.literal(0.0)).select(values.literal(0.0), &values),
            None => values,
        };
        let losses = weighty(self.between(&weighty(x.clone()), &weighty(targets.clone())));
        (losses, weights, dtype)
    }

    #[track_caller]
    fn between(&self, x: &Tensor, targets: &Tensor) -> Tensor {
        let (wanted, zero) = (targets.cast(x.dtype()), x.literal(0.0));
        match self.0 {
            Kind::CrossEntropy { smoothing, .. } => surprise(x, targets, smoothing),
            Kind::BinaryCrossEntropy => (x.literal(1.0) - wanted) * x - x.log_sigmoid(),
            Kind::KlDivergence => {
                let absent = wanted.eq(&zero);
                let ratio = absent.select(x.literal(1.0), &wanted).log() - absent.select(zero, x.log_softmax(-1));
                (wanted * ratio).sum(-1)
            }
            Kind::SquaredError => (x - wanted).square(),
            Kind::AbsoluteError => (x - wanted).abs(),
            Kind::Huber(delta) => {
                let (error, delta, half) = (x - wanted, x.literal(delta), x.literal(0.5));
                error.abs().le(&delta).select(error.square() * &half, (error.abs() - &delta * &half) * &delta)
            }
        }
    }

    /// Which targets are not ignored, if any may be.
    fn counted(&self, targets: &Tensor) -> Option<Tensor> {
        let Kind::CrossEntropy { ignored, .. } = self.0 else { return None };
        ignored.map(|label| targets.cast(DType::I64).ne(label))
    }

    /// Checks that the operands fit, and gives the rank of the losses.
    #[track_caller]
    fn check(&self, predictions: &Tensor, targets: &Tensor, weights: Option<&Tensor>) -> usize {
        let (name, shape, given) = (self.name(), predictions.shape(), targets.shape());
        require!(name, !predictions.dtype().is_complex(), "is not defined on {}", predictions.ty());
        if let Kind::CrossEntropy { .. } = self.0 {
            require!(name, targets.dtype().is_integer(), "the labels must be integers, not {}", targets.ty());
            let fits = shape.split_last().is_some_and(|(_, rows)| targets.has_shape(rows));
            require!(name, fits, "logits of {shape} need a label for each row of classes, not {given}");
        } else {
            // Broadcasting `(batch, 1)` against `(batch)` would compare every pair, and train on in silence.
            require!(name, shape == given, "predictions of {shape} need targets of the same shape, not {given}");
        }
        let sums_classes = matches!(self.0, Kind::CrossEntropy { .. } | Kind::KlDivergence);
        require!(name, !sums_classes || shape.rank() > 0, "a scalar has no axis of classes");
        let losses = Shape::from(&shape[..shape.rank() - usize::from(sums_classes)]);
        if let Some(given) = weights.map(Tensor::shape) {
            require!(name, losses.starts_with(given), "weights of {given} lack the leading axes of losses of {losses}");
        }
        losses.rank()
    }

    fn name(&self) -> &'static str {
        match self.0 {
            Kind::CrossEntropy { .. } => "cross_entropy",
            Kind::BinaryCrossEntropy => "binary_cross_entropy",
            Kind::KlDivergence => "kl_divergence",
            Kind::SquaredError => "squared_error",
            Kind::AbsoluteError => "absolute_error",
            Kind::Huber(_) => "huber",
        }
    }
}

/// The cross entropy of each row.
fn surprise(logits: &Tensor, labels: &Tensor, smoothing: f64) -> Tensor {
    let (classes, logarithms) = (logits.size(-1), logits.log_softmax(-1));
    // A mask fuses with the softmax, in both passes, where a gather and its scatter would not.
    let (is_label, labels) = (labels.skipping().one_hot(classes, DType::Bool), labels.as_labels(classes));
    let mut likelihoods = is_label.select(&logarithms, logits.literal(0.0)).sum(-1);
    if smoothing > 0.0 {
        likelihoods = likelihoods * (1.0 - smoothing) + logarithms.mean(-1) * smoothing;
    }
    let known = labels.ge(labels.literal(0.0)) & labels.lt(labels.literal(classes as f64));
    known.select(-likelihoods, logits.literal(f64::NAN))
}
