//! Losses of classifiers.

use einloom::Tensor;

use super::activations::log_softmax;
use super::{Op, wide};
use crate::evaluate::Call;

pub(super) const OPS: &[Op] = &[
    Op::one("NegativeLogLikelihoodLoss", |call| loss(call, &wide(call.input(0)))).not_training(&[2]),
    Op::many("SoftmaxCrossEntropyLoss", cross_entropy).not_training(&[2]),
];

fn cross_entropy(call: &Call) -> Vec<Tensor> {
    let logarithms = log_softmax(&wide(call.input(0)), 1);
    vec![loss(call, &logarithms), logarithms.cast(call.input(0).dtype())]
}

fn loss(call: &Call, logarithms: &Tensor) -> Tensor {
    let labels = call.input(1).cast(einloom::DType::I64);
    let counts = call.get::<i64>("ignore_index").map_or_else(|| Tensor::scalar(true), |ignored| labels.ne(ignored));
    let labels = counts.select(&labels, 0).within("a label", 0..=(logarithms.size(1) as i64 - 1).max(0));
    let picked = logarithms.take_along_axis(&labels.unsqueeze(1), 1).squeeze(1);
    let weights = call.optional(2).map_or_else(|| picked.ones_like(), |weights| wide(weights).take(&labels, 0));
    let losses = counts.select(-picked * &weights, 0);
    let total: fn(Tensor, Tensor) -> Tensor = call.choice(
        "reduction",
        &[
            ("mean", |losses: Tensor, weights: Tensor| losses.sum(..) / weights.sum(..)),
            ("sum", |losses, _| losses.sum(..)),
            ("none", |losses, _| losses),
        ],
    );
    total(losses, counts.select(weights, 0)).cast(call.input(0).dtype())
}
