//! The standard's `Attention`, and `FlexAttention`.

use einloom::{DType, Tensor};

use super::attending::{Attending, First, Stage};
use super::{merge_heads, nonzero, split_heads, spread_heads};
use crate::evaluate::{Call, Value};
use crate::fault::{refuse, require};
use crate::ops::wide;

pub(super) fn attention(call: &Call) -> Vec<Tensor> {
    let (is_merged, dtype) = (call.input(0).rank() == 3, call.input(0).dtype());
    let operand = |(input, heads)| match is_merged {
        true => split_heads(call.input(input), call.required(heads)),
        false => call.input(input).clone(),
    };
    let mut attending = Attending::new([(0, "q_num_heads"), (1, "kv_num_heads"), (2, "kv_num_heads")].map(operand));
    attending.follow([call.optional(4), call.optional(5)]);
    if let Some(lengths) = call.optional(6) {
        require!(call.optional(4).is_none(), "`nonpad_kv_seqlen` cannot go with past keys");
        let lengths = lengths.cast(DType::I32);
        attending.restrict(attending.before(&lengths));
        attending.first = First::Anywhere(lengths - attending.queries.size(2) as i32);
    }
    if let Some(mask) = call.optional(3) {
        // Keys beyond the end of the mask are hidden.
        let missing = [(0, attending.keys.size(2).saturating_sub(mask.size(-1)))];
        match mask.dtype() {
            DType::Bool => attending.restrict(mask.pad(&missing, false)),
            _ => attending.add(&mask.cast(dtype).pad(&missing, f64::NEG_INFINITY)),
        }
    }
    attending.behind = window(call, "left_window_size");
    attending.ahead = if call.or("is_causal", false) { Some(0) } else { window(call, "right_window_size") };
    (attending.scale, attending.soft_cap) = (call.get("scale"), nonzero(call, "softcap"));
    // A softmax of fewer bits than `f32` would only round more.
    if call.get("softmax_precision") == Some(DType::F64) {
        attending.queries = attending.queries.cast(DType::F64);
    }
    let mixed = attending.mixed().cast(dtype);
    let scores = call.wants(3).then(|| attending.scores(stage(call)).cast(dtype));
    let output = if is_merged { merge_heads(&mixed) } else { mixed };
    [output, attending.keys, attending.values].into_iter().chain(scores).collect()
}

fn window(call: &Call, name: &str) -> Option<usize> {
    let size: i64 = call.or(name, -1);
    require!(size >= -1, "`{name}` must be at least -1, not {size}");
    size.try_into().ok()
}

fn stage(call: &Call) -> Stage {
    match call.or::<i64>("qk_matmul_output_mode", 0) {
        0 => Stage::Scaled,
        1 => Stage::Capped,
        2 => Stage::Masked,
        3 => Stage::Weights,
        mode => refuse!("`qk_matmul_output_mode` must be from 0 to 3, not {mode}"),
    }
}

/// Attention whose scores and weights may each pass through a graph.
pub(super) fn flexible(call: &Call) -> Tensor {
    let mut attending = Attending::new(call.inputs().map(Tensor::clone));
    attending.scale = call.get("scale");
    let modified = |name, x: Tensor| {
        let Some(graph) = call.get(name) else { return x };
        match &call.run(graph, vec![Value::Tensor(x.clone())])[..] {
            [only] if only.tensor().has_same_shape(&x) => only.tensor().clone(),
            _ => refuse!("`{name}` must give one tensor of {}", x.shape()),
        }
    };
    let scores = attending.scores(Stage::Scaled);
    let scores = scores.cast(call.or("softmax_precision", scores.dtype()));
    let weights = modified("prob_mod", modified("score_mod", scores).softmax(-1));
    let values = spread_heads(&attending.values, weights.size(1));
    wide(&weights).matmul(&wide(&values)).cast(values.dtype())
}
