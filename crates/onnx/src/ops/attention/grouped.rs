//! ONNX Runtime's `GroupQueryAttention`: a decoder's step, with its rotation and its cache.
//!
//! Each sequence fills the cache from the start, up to a length of its own. The cache grows only if the longest would
//! not fit, so that length alone is read on the host.

use einloom::{DType, Index, Tensor};

use super::attending::{Attending, First, Stage};
use super::rotary::Angles;
use super::{merge_heads, nonzero, refuse_any, split_heads};
use crate::evaluate::Call;
use crate::fault::{refuse, require};
use crate::ops::along;
use crate::ops::norms::Standardized;

pub(super) fn attention(call: &Call) -> Vec<Tensor> {
    let inputs = [(12, "k_scale"), (13, "v_scale"), (16, "query_seqlens")];
    refuse_any(call, &inputs, &["kv_cache_bit_width", "sliding_window_cache"]);
    let [queries, keys, values] = operands(call);
    let (batch, steps, longest) = (queries.size(0), queries.size(2), call.read::<usize>(6));
    let room = call.optional(3).map_or(0, |past| past.size(2));
    let fits = (steps..=room + keys.size(2)).contains(&longest);
    require!(fits, "a `total_sequence_length` of {longest} does not suit {steps} steps and a cache of {room}");

    // Only a first prompt may end in padding, and only keys that another layer has cached may be missing.
    let (is_prompt, capacity) = (steps == longest, room.max(longest));
    let shortest = if is_prompt { 0 } else { steps as i64 };
    let lengths = (call.input(5).reshape([batch]).cast(DType::I32) + 1)
        .within("a sequence's length, `seqlens_k` + 1", shortest..=capacity as i64);
    let first = if is_prompt { Tensor::zeros([batch], DType::I32) } else { &lengths - steps as i32 };
    let cached = match keys.size(2) {
        new if new == steps => &first,
        0 => &lengths,
        new => refuse!("{steps} queries do not go with {new} new keys"),
    };

    let [queries, keys] = prepared(call, [queries, keys], &first, is_prompt);
    let [keys, values] =
        [(3, keys), (4, values)].map(|(past, new)| appended(call.optional(past), &new, cached, capacity));
    let mut attending = Attending::new([queries, keys, values]);
    attending.first = if is_prompt { First::Zero } else { First::Within(first) };
    configure(call, &mut attending);
    if is_prompt || attending.ahead.is_none() {
        attending.restrict(attending.before(&lengths));
    }
    let mixed = merge_heads(&attending.mixed());
    let scores = call.wants(3).then(|| scores(call, &attending, &lengths).narrow(-1, 0, longest).cast(mixed.dtype()));
    [mixed, attending.keys, attending.values].into_iter().chain(scores).collect()
}

fn operands(call: &Call) -> [Tensor; 3] {
    let [heads, shared]: [usize; 2] = ["num_heads", "kv_num_heads"].map(|name| call.required(name));
    if call.optional(1).is_some() {
        return [(0, heads), (1, shared), (2, shared)].map(|(input, heads)| split_heads(call.input(input), heads));
    }
    let packed = split_heads(call.input(0), heads + 2 * shared);
    [(0, heads), (heads, shared), (heads + shared, shared)].map(|(start, count)| packed.narrow(1, start, count))
}

/// The queries and the new keys, normalised and then turned, if the node says so.
fn prepared(call: &Call, [queries, keys]: [Tensor; 2], first: &Tensor, is_prompt: bool) -> [Tensor; 2] {
    let angles = call.or("do_rotary", false).then(|| {
        let counted = |start: &Tensor| along(start, 0, 2) + Tensor::arange(queries.size(2), DType::I32);
        let positions = match call.optional(9) {
            // For a first prompt, ONNX Runtime reads only the first.
            Some(given) if is_prompt => counted(&given.flatten(0).narrow(0, 0, 1)),
            Some(given) => given.clone(),
            None => counted(first),
        };
        Angles::at(&positions, [call.input(7), call.input(8)], call.or("rotary_interleaved", false))
    });
    [(queries, 14, "q_norm_epsilon"), (keys, 15, "k_norm_epsilon")].map(|(x, gain, epsilon)| {
        let epsilon = call.or(epsilon, call.or("qk_norm_epsilon", 1e-6));
        let normalized =
            |x: Tensor, gain| Standardized::about_zero(&x, &[-1], epsilon).scaled(gain, None).cast(x.dtype());
        let x = call.optional(gain).into_iter().fold(x, normalized);
        angles.as_ref().filter(|_| x.size(2) > 0).map_or_else(|| x.clone(), |angles| angles.turn(&x))
    })
}

/// A cache of this `capacity`. Each sequence has its `cached` steps of the `past`, then the `new` ones, then zeros.
fn appended(past: Option<&Tensor>, new: &Tensor, cached: &Tensor, capacity: usize) -> Tensor {
    let filled = |x: &Tensor| x.pad(&[(0, capacity.saturating_sub(x.size(2))), (0, 0)], 0);
    let Some(past) = past.filter(|past| past.size(2) > 0) else { return filled(new) };
    let suits = past.rank() == 4 && [0, 1, 3].into_iter().all(|axis| past.size(axis) == new.size(axis));
    require!(suits && past.dtype() == new.dtype(), "a cache of {} cannot take steps of {}", past.ty(), new.ty());
    let kept = Tensor::arange(capacity, DType::I32).unsqueeze(1).lt(along(cached, 0, 4)).select(filled(past), 0);
    let [sequence, head, step] = [0, 1, 2].map(|axis| along(&Tensor::arange(new.size(axis), DType::I32), axis, 3));
    kept.at(Index::from_iter([sequence, head, along(cached, 0, 3) + step].map(|it| it.skipping().into()))).set(new)
}

fn configure(call: &Call, attending: &mut Attending) {
    let window: i64 = call.or("local_window_size", -1);
    require!(window == -1 || window > 0, "`local_window_size` must be positive or -1, not {window}");
    // The window counts the query's own key.
    attending.behind = (window - 1).try_into().ok();
    attending.ahead = call.or("causal", true).then_some(0);
    (attending.scale, attending.soft_cap) = (nonzero(call, "scale"), nonzero(call, "softcap"));
    let is_smooth = call.or::<i64>("smooth_softmax", 0) == 1;
    attending.sinks = call.optional(11).cloned().or_else(|| is_smooth.then(|| Tensor::zeros([1], DType::F32)));
    if let Some(bias) = call.optional(10) {
        attending.add(&bias.pad(&[(0, attending.keys.size(2).saturating_sub(bias.size(-1)))], 0));
    }
}

fn scores(call: &Call, attending: &Attending, lengths: &Tensor) -> Tensor {
    match call.or::<i64>("qk_output", 0) {
        1 => attending.before(lengths).select(attending.scores(Stage::Scaled), 0),
        2 => attending.scores(Stage::Weights),
        mode => refuse!("for a fourth output, `qk_output` must be 1 or 2, not {mode}"),
    }
}
