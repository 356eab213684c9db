//! The layers of a decoder whose state has a fixed size: linear attention, and the convolution in front of it.

use einloom::nn::gated_linear_attention;
use einloom::{ConvOptions, Tensor, Tree, keep, scan};

use super::{nonzero, refuse_any, split_heads, spread_heads, usual_scale};
use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::convolution::biased;
use crate::ops::{wide, widely};

/// Each is `(batch, heads of the state, readers, steps, features)`. Only the queries have several readers of a head.
#[derive(Clone, Tree)]
struct Steps {
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    log_decays: Option<Tensor>,
    /// With these, a step moves what its key recalls towards its value, rather than adding that.
    rates: Option<Tensor>,
}

pub(super) fn attention(call: &Call) -> Vec<Tensor> {
    refuse_any(call, &[], &["state_window"]);
    let (steps, past, dtype) = (Steps::of(call), call.optional(3), call.input(0).dtype());
    let shape = [steps.keys.size(0), steps.keys.size(1), steps.keys.size(-1), steps.values.size(-1)];
    let first = past.map_or_else(|| Tensor::zeros(shape, dtype), Tensor::clone);
    require!(first.has_shape(shape), "the past state must be of {shape:?}, not {}", first.shape());
    let state = first.cast(steps.keys.dtype()).unsqueeze(2);
    let (outputs, last, trail) = match steps.rates.is_none() && !call.wants(2) && steps.keys.size(-2) > 1 {
        true => steps.in_chunks(&state),
        false => steps.one_by_one(&state, call.wants(2)),
    };
    let outputs = outputs * nonzero(call, "scale").unwrap_or(usual_scale(&steps.queries));
    let states = [last].into_iter().chain(trail).map(|state| state.squeeze(-3).cast(first.dtype()));
    [outputs.moveaxis(-2, 1).flatten(2).cast(dtype)].into_iter().chain(states).collect()
}

impl Steps {
    fn of(call: &Call) -> Steps {
        let rules =
            [("gated_delta", [true; 2]), ("linear", [false; 2]), ("gated", [true, false]), ("delta", [false, true])];
        let (needed, given) = (call.choice("update_rule", &rules), [call.optional(4), call.optional(5)]);
        require!(
            given.map(|it| it.is_some()) == needed,
            "only a gated rule takes `decay`, a delta rule `beta`, and each must"
        );
        let heads = call.get("v_num_heads").filter(|&heads| heads > 0).unwrap_or_else(|| call.required("kv_num_heads"));
        let values = split_heads(call.input(2), heads);
        let queries = spread_heads(&split_heads(call.input(0), call.required("q_num_heads")), heads);
        let (batch, count, features) = (queries.size(0), queries.size(2), queries.size(3));
        require!(features > 0 && values.size(3) > 0, "a head must have features");
        let keys = spread_heads(&split_heads(call.input(1), call.input(1).size(-1) / features), heads);
        let shared = |x: Tensor, widths: &[usize]| {
            let suits = [x.size(0), x.size(2)] == [batch, count] && x.size(1) <= heads && widths.contains(&x.size(3));
            require!(suits, "heads of {} do not suit queries of {}", x.shape(), queries.shape());
            x.cast(wide(&queries).dtype()).unsqueeze(2)
        };
        Steps {
            queries: wide(&queries).reshape([batch, heads, queries.size(1) / heads, count, features]),
            keys: shared(keys, &[features]),
            log_decays: given[0].map(|decays| shared(split_heads(decays, heads), &[1, features])),
            rates: given[1].map(|rates| shared(split_heads(rates, rates.size(-1)), &[1])),
            values: shared(values.clone(), &[values.size(3)]),
        }
    }

    /// As [`one_by_one`](Self::one_by_one), by products of matrices, for steps without rates.
    fn in_chunks(&self, state: &Tensor) -> (Tensor, Tensor, Option<Tensor>) {
        let log_decays = self.log_decays.clone().unwrap_or_else(|| self.keys.narrow(-1, 0, 1).zeros_like());
        let (outputs, last) = gated_linear_attention(&self.queries, &self.keys, &self.values, &log_decays, Some(state));
        (outputs, last.narrow(2, 0, 1), None)
    }

    /// The outputs, the last state, and perhaps the state after each step.
    fn one_by_one(&self, state: &Tensor, keeps_trail: bool) -> (Tensor, Tensor, Option<Tensor>) {
        let (last, (outputs, trail)) = scan(state, &self.map(|x| x.moveaxis(-2, 0).unsqueeze(-2)), |state, step| {
            let (state, key) =
                (step.log_decays.iter().fold(state.clone(), |state, it| state * it.exp().t()), step.keys.t());
            let corrected = |value, rate| rate * (value - (&key * &state).sum(keep(-2)));
            let state = &state + &key * step.rates.iter().fold(step.values.clone(), corrected);
            (state.clone(), ((step.queries.t() * &state).sum(-2), keeps_trail.then_some(state)))
        });
        (outputs.moveaxis(0, -2), last, trail.map(|trail| trail.transpose(0, 1)))
    }
}

/// A filter for each channel, over its history and then its input. It also gives the next history.
pub(super) fn causal_convolution(call: &Call) -> Vec<Tensor> {
    let layouts = ["channels_last", "state_window", "state_length", "input_channels", "input_channel_offset"];
    refuse_any(call, &[], &[&layouts[..], &["state_update_capacity"]].concat());
    require!(call.or::<i64>("state_channels_last", -1) != 1, "`state_channels_last` is not supported");
    let ([x, filters], dilation) = (call.inputs(), call.or::<usize>("dilation", 1));
    require!(x.rank() == 3, "the input must be (batch, channels, steps), not {}", x.shape());
    let (channels, steps, taps) = (x.size(1), x.size(2), filters.size(-1));
    require!(
        filters.has_shape([channels, 1, taps]) && taps > 0,
        "filters of {} do not suit {}",
        filters.shape(),
        x.shape()
    );
    require!(dilation > 0, "`dilation` cannot be zero");
    let shape = [x.size(0), channels, (taps - 1).saturating_mul(dilation)];
    let history = call.optional(3).cloned().unwrap_or_else(|| Tensor::zeros(shape, x.dtype()));
    require!(history.has_shape(shape), "the past state must be of {shape:?}, not {}", history.shape());
    let is_gated = call.choice("activation", &[("none", false), ("silu", true), ("swish", true)]);
    let whole = Tensor::concatenate([&history, x], 2);
    let filtered = |whole: &Tensor| {
        let sums =
            biased(whole.conv(filters, &ConvOptions::new().dilation(dilation).groups(channels)), call.optional(2));
        if is_gated { sums.silu() } else { sums }
    };
    vec![if x.numel() == 0 { x.clone() } else { widely(&whole, filtered) }, whole.narrow(2, steps, shape[2])]
}
