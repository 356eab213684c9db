//! ONNX Runtime's `Attention` and `MultiHeadAttention`, which differ in how their operands come.

use einloom::Tensor;

use super::attending::{Attending, Stage};
use super::{merge_heads, nonzero, refuse_any, split_heads};
use crate::evaluate::Call;
use crate::fault::{refuse, require};
use crate::ops::widely;

/// Queries, keys and values are parts of one product, and past keys and values are stacked.
pub(super) fn with_projection(call: &Call) -> Vec<Tensor> {
    refuse_any(call, &[], &["do_rotary", "past_present_share_buffer"]);
    let [x, weights] = call.inputs();
    let projected = widely(x, |x| call.optional(2).into_iter().fold(x.matmul(weights), |product, bias| product + bias));
    let parts = projected.split(&call.or("qkv_hidden_sizes", [projected.size(-1) / 3; 3]), -1);
    let mut attending = Attending::new([0, 1, 2].map(|part| split_heads(&parts[part], call.required("num_heads"))));
    if let Some(past) = call.optional(4) {
        attending.follow(past.chunk(0).map(|half| half.squeeze(0)).each_ref().map(Some));
    }
    configure(call, &mut attending, call.optional(3));
    let present = call.wants(1).then(|| Tensor::stack([&attending.keys, &attending.values], 0));
    [merge_heads(&attending.mixed())].into_iter().chain(present).collect()
}

pub(super) fn attention(call: &Call) -> Vec<Tensor> {
    refuse_any(call, &[(8, "past_sequence_length"), (9, "cache_indirection")], &[]);
    let mut attending = Attending::new(operands(call));
    let has_spare_keys = attending.keys.size(2) > attending.queries.size(2);
    attending.follow([call.optional(6), call.optional(7)]);
    configure(call, &mut attending, call.optional(4));
    // ONNX Runtime would show them to the last query alone.
    require!(!has_spare_keys || attending.ahead.is_none(), "`unidirectional` cannot take more new keys than queries");
    let mixed = merge_heads(&attending.mixed());
    let scores = call.wants(3).then(|| attending.scores(Stage::Masked).cast(mixed.dtype()));
    [mixed, attending.keys, attending.values].into_iter().chain(scores).collect()
}

/// The queries, keys and values, each with its bias.
fn operands(call: &Call) -> [Tensor; 3] {
    let (first, heads) = (call.input(0), call.required("num_heads"));
    // Of `(batch, steps, heads, operands, features)`.
    let unpacked = |packed: &Tensor| packed.transpose(1, 2).unstack(3);
    let operands = match (call.optional(1), call.optional(2)) {
        (None, _) => unpacked(first),
        (Some(packed), None) => [vec![split_heads(first, heads)], unpacked(packed)].concat(),
        (Some(keys), Some(values)) if keys.rank() == 4 => vec![split_heads(first, heads), keys.clone(), values.clone()],
        (Some(keys), Some(values)) => [first, keys, values].map(|x| split_heads(x, heads)).into(),
    };
    let Ok(mut operands) = <[Tensor; 3]>::try_from(operands) else {
        refuse!("its packed input does not complete the queries, keys and values")
    };
    if let Some(bias) = call.optional(3) {
        let biases = bias.split(&operands.each_ref().map(|x| x.size(1) * x.size(3)), 0);
        // Keys and values that are in heads already come from a cache, with their biases.
        let count = if call.optional(1).is_some_and(|keys| keys.rank() == 4) { 1 } else { 3 };
        for (x, bias) in operands.iter_mut().zip(biases).take(count) {
            *x = &*x + bias.reshape([x.size(1), 1, x.size(3)]);
        }
    }
    operands
}

fn configure(call: &Call, attending: &mut Attending, mask: Option<&Tensor>) {
    attending.scale = nonzero(call, "scale");
    // A lone query sees all keys.
    attending.ahead = (call.or("unidirectional", false) && attending.queries.size(2) > 1).then_some(0);
    if let Some(bias) = call.optional(5) {
        attending.add(bias);
    }
    // Padding is not hidden but marked down, so a sequence of nothing else still has weights.
    if let Some(mask) = mask {
        let penalty = call.or("mask_filter_value", -10_000.0) as f32;
        attending.add(&unpadded(attending, mask).select(0, Tensor::scalar(penalty)));
    }
}

/// Bools that say which keys are no padding.
fn unpadded(attending: &Attending, mask: &Tensor) -> Tensor {
    let batch = attending.queries.size(0);
    require!(mask.dtype().is_integer(), "the mask must hold integers, not be {}", mask.ty());
    match mask.shape()[..] {
        [count] if count == batch => attending.before(mask),
        [count] if count == 2 * batch => {
            let [ends, starts] = mask.chunk(0);
            attending.before(&ends) & !attending.before(&starts)
        }
        [_, _] => mask.gt(0).unsqueeze([1, 2]),
        [_, _, _] => mask.gt(0).unsqueeze(1),
        _ => refuse!("a mask of {} is not supported for a batch of {batch}", mask.shape()),
    }
}
