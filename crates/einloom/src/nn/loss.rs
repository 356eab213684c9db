//! Losses.

use crate::error::require;
use crate::{DType, Tensor};

/// The mean negative log-probability of integer `labels` of `(...)`, under `logits` of `(..., classes)`.
///
/// A label outside `0..classes` makes it NaN.
#[track_caller]
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Tensor {
    const OP: &str = "cross_entropy";
    require!(OP, labels.dtype().is_integer(), "the labels must be integers, not {}", labels.ty());
    let fits = logits.shape().split_last().is_some_and(|(_, rows)| labels.has_shape(rows));
    require!(OP, fits, "logits of {} need a label for each row of classes, not {}", logits.shape(), labels.shape());
    let ((logits, dtype), classes) = (logits.widened(), logits.size(-1));
    // A mask fuses with the softmax, in both passes, where a gather and its scatter would not.
    let (is_label, labels) = (labels.one_hot(classes, DType::Bool), labels.as_labels(classes));
    let likelihoods = is_label.select(logits.log_softmax(-1), logits.literal(0.0)).sum(-1);
    let known = labels.ge(labels.literal(0.0)) & labels.lt(labels.literal(classes as f64));
    -known.select(likelihoods, logits.literal(f64::NAN)).mean(..).cast(dtype)
}
