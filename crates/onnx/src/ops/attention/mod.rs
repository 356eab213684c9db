//! Attention in its many spellings, and the ops that stand beside it in a decoder.

mod attending;
mod grouped;
mod linear;
mod multi_head;
mod rotary;
mod standard;

use einloom::Tensor;

use super::Op;
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::many("Attention", standard::attention).not_training(&[3, 4, 5]),
    Op::one("ai.onnx.preview.FlexAttention", standard::flexible),
    Op::many("com.microsoft.Attention", multi_head::with_projection).not_training(&[4]),
    Op::many("com.microsoft.MultiHeadAttention", multi_head::attention).not_training(&[6, 7]),
    Op::many("com.microsoft.GroupQueryAttention", grouped::attention).reading(&[6]).not_training(&[3, 4, 7, 8]),
    Op::one("RotaryEmbedding", rotary::standard).not_training(&[1, 2]),
    Op::one("com.microsoft.RotaryEmbedding", rotary::by_positions).not_training(&[2, 3]),
    Op::many("LinearAttention", linear::attention),
    Op::many("com.microsoft.LinearAttention", linear::attention),
    Op::many("CausalConvWithState", linear::causal_convolution),
    Op::many("com.microsoft.CausalConvWithState", linear::causal_convolution),
];

/// From `(batch, steps, heads * features)` to `(batch, heads, steps, features)`.
fn split_heads(x: &Tensor, heads: usize) -> Tensor {
    let divides = x.rank() == 3 && heads > 0 && x.size(2).is_multiple_of(heads);
    require!(divides, "{} is not (batch, steps, features) for {heads} heads", x.shape());
    x.reshape([x.size(0), x.size(1), heads, x.size(2) / heads]).transpose(1, 2)
}

fn merge_heads(x: &Tensor) -> Tensor {
    x.transpose(1, 2).flatten(2)
}

/// `x` with each of its heads repeated, until there are at least so many.
fn spread_heads(x: &Tensor, heads: usize) -> Tensor {
    let own = x.size(1);
    require!(own > 0 && own.max(heads).is_multiple_of(own.min(heads)), "{own} heads cannot be paired with {heads}");
    if own < heads { x.repeat(heads / own, 1) } else { x.clone() }
}

/// A number among the attributes, for which zero stands for none.
fn nonzero(call: &Call, name: &str) -> Option<f64> {
    call.get(name).filter(|&factor| factor != 0.0)
}

fn usual_scale(queries: &Tensor) -> f64 {
    (queries.size(-1).max(1) as f64).sqrt().recip()
}

/// Leaves the op if its node has one of these inputs, or has one of these integer attributes and that is not zero.
fn refuse_any(call: &Call, inputs: &[(usize, &str)], attributes: &[&str]) {
    for (position, name) in inputs {
        require!(call.optional(*position).is_none(), "the input `{name}` is not supported");
    }
    for name in attributes {
        require!(!call.or(name, false), "`{name}` is not supported");
    }
}
