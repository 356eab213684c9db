//! Ops that draw. They have the standard's distributions, and einloom's own numbers.

use einloom::{DType, Shape, Tensor};

use super::{Nature, Op, wide};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::one("RandomNormal", |call| normal(call, stated(call))).that(Nature::Draws),
    Op::one("RandomNormalLike", |call| normal(call, like(call))).that(Nature::Draws),
    Op::one("RandomUniform", |call| uniform(call, stated(call))).that(Nature::Draws),
    Op::one("RandomUniformLike", |call| uniform(call, like(call))).that(Nature::Draws),
    Op::one("Bernoulli", bernoulli).that(Nature::Draws),
    Op::one("Multinomial", multinomial).that(Nature::Draws),
    Op::many("Dropout", dropout).reading(&[2]).not_training(&[1]).that(Nature::Draws).since(7),
];

fn stated(call: &Call) -> (Shape, DType) {
    (call.required::<Vec<usize>>("shape").into(), call.or("dtype", DType::F32))
}

fn like(call: &Call) -> (Shape, DType) {
    (call.input(0).shape().clone(), call.or("dtype", call.input(0).dtype()))
}

fn normal(call: &Call, (shape, dtype): (Shape, DType)) -> Tensor {
    call.key().normal(shape, dtype) * call.or("scale", 1.0) + call.or("mean", 0.0)
}

fn uniform(call: &Call, (shape, dtype): (Shape, DType)) -> Tensor {
    let (low, high): (f64, f64) = (call.or("low", 0.0), call.or("high", 1.0));
    call.key().uniform(shape, dtype) * (high - low) + low
}

fn bernoulli(call: &Call) -> Tensor {
    let (shape, dtype) = like(call);
    call.key().bernoulli(shape, wide(call.input(0))).cast(dtype)
}

fn multinomial(call: &Call) -> Tensor {
    let logits = call.input(0);
    let shape = [logits.matrix_rows(), call.or("sample_size", 1), logits.matrix_cols()];
    call.key().categorical(&logits.unsqueeze(1).broadcast_to(shape), -1).cast(call.or("dtype", DType::I32))
}

fn dropout(call: &Call) -> Vec<Tensor> {
    let x = call.input(0);
    if !call.read_optional(2).unwrap_or(false) {
        return vec![x.clone(), Tensor::ones(x.shape(), if call.opset() < 10 { x.dtype() } else { DType::Bool })];
    }
    let ratio = call.optional(1).map_or_else(|| Tensor::scalar(0.5_f32), wide);
    require!(ratio.numel() == 1, "the ratio must be one number, not {}", ratio.shape());
    let share = 1 - ratio.reshape([]);
    let is_kept = call.key().bernoulli(x.shape(), &share);
    vec![is_kept.select(wide(x) / share, 0).cast(x.dtype()), is_kept]
}
