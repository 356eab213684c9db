//! Losses.

use super::trailed;
use crate::error::{misuse, require};
use crate::{DType, Tensor};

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
        let (losses, dtype) = self.widely(predictions, targets);
        losses.cast(dtype)
    }

    /// The mean of [`each`](Loss::each). It is zero if every label is ignored.
    #[track_caller]
    pub fn mean(&self, predictions: &Tensor, targets: &Tensor) -> Tensor {
        let (losses, dtype) = self.widely(predictions, targets);
        self.counted(targets).map_or_else(|| losses.mean(..), |counted| average(&losses, &counted)).cast(dtype)
    }

    /// The mean of [`each`](Loss::each) under `weights`, numbers or bools that have its leading axes, such as one for
    /// each example. It is zero if they all are.
    #[track_caller]
    pub fn weighted_mean(&self, predictions: &Tensor, targets: &Tensor, weights: &Tensor) -> Tensor {
        let (losses, dtype) = self.widely(predictions, targets);
        let (shape, given) = (losses.shape(), weights.shape());
        require!(
            self.name(),
            shape.starts_with(given),
            "weights of {given} lack the leading axes of losses of {shape}"
        );
        let weights = trailed(&weights.cast(losses.dtype()), losses.rank());
        let weights = self.counted(targets).into_iter().fold(weights, |weights, counted| weights * counted);
        average(&losses, &weights).cast(dtype)
    }

    /// Each loss in the dtype that sums are taken in, and the dtype of the result.
    #[track_caller]
    fn widely(&self, predictions: &Tensor, targets: &Tensor) -> (Tensor, DType) {
        self.check(predictions, targets);
        let (x, dtype) = predictions.widened();
        let (wanted, zero) = (targets.cast(x.dtype()), x.literal(0.0));
        let losses = match self.0 {
            Kind::CrossEntropy { smoothing, .. } => {
                let losses = surprise(&x, targets, smoothing);
                self.counted(targets).into_iter().fold(losses, |losses, counted| counted.select(losses, &zero))
            }
            Kind::BinaryCrossEntropy => (x.literal(1.0) - wanted) * &x - x.log_sigmoid(),
            Kind::KlDivergence => {
                let absent = wanted.eq(&zero);
                let ratio = absent.select(x.literal(1.0), &wanted).log() - absent.select(zero, x.log_softmax(-1));
                (wanted * ratio).sum(-1)
            }
            Kind::SquaredError => (x - wanted).square(),
            Kind::AbsoluteError => (x - wanted).abs(),
            Kind::Huber(delta) => {
                let (error, delta, half) = (&x - wanted, x.literal(delta), x.literal(0.5));
                error.abs().le(&delta).select(error.square() * &half, (error.abs() - &delta * &half) * &delta)
            }
        };
        (losses, dtype)
    }

    /// Which targets are not ignored, if any may be.
    fn counted(&self, targets: &Tensor) -> Option<Tensor> {
        let Kind::CrossEntropy { ignored, .. } = self.0 else { return None };
        ignored.map(|label| targets.cast(DType::I64).ne(label))
    }

    #[track_caller]
    fn check(&self, predictions: &Tensor, targets: &Tensor) {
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
    let (is_label, labels) = (labels.one_hot(classes, DType::Bool), labels.as_labels(classes));
    let mut likelihoods = is_label.select(&logarithms, logits.literal(0.0)).sum(-1);
    if smoothing > 0.0 {
        likelihoods = likelihoods * (1.0 - smoothing) + logarithms.mean(-1) * smoothing;
    }
    let known = labels.ge(labels.literal(0.0)) & labels.lt(labels.literal(classes as f64));
    known.select(-likelihoods, logits.literal(f64::NAN))
}

/// A weighted mean, to which a weight of zero adds nothing, even if its loss is not finite.
fn average(losses: &Tensor, weights: &Tensor) -> Tensor {
    let (weights, zero) = (weights.cast(losses.dtype()).broadcast_to(losses.shape()), losses.literal(0.0));
    let total = weights.sum(..);
    (weights.eq(&zero).select(&zero, losses) * &weights).sum(..) / total.eq(&zero).select(losses.literal(1.0), &total)
}
