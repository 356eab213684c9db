//! Recurrences whose state is a matrix that decays and gains outer products at each step.
//!
//! A scan carries the state from one chunk of steps to the next. Within a chunk, what a step writes reaches those
//! that read it later through matrix products, without passing through the state.

mod chunks;
mod decays;
mod fit;
mod triangles;

use self::chunks::in_chunks;
use self::decays::Decays;
use self::fit::Fit;
use self::triangles::{lower_times, substituted};
use crate::Tensor;
use crate::error::CallerLine;

/// Linear attention that forgets: the outputs and the last state of this recurrence, from `initial` or else zeros.
///
/// ```text
/// state[f, o]   = exp(log_decays[t, f]) * state[f, o] + keys[t, f] * values[t, o]
/// outputs[t, o] = sum over f of queries[t, f] * state[f, o]
/// ```
///
/// | Operand | Shape, whose leading axes broadcast |
/// |---|---|
/// | `queries`, `keys` | `(..., steps, features)`. Neither is scaled |
/// | `values`, and the outputs | `(..., steps, outputs)` |
/// | `log_decays` | `(..., steps, features)`, or `(..., steps, 1)`. At most zero; `-inf` forgets everything |
/// | The state | `(..., features, outputs)`. For 16-bit floats it is `f32` |
///
/// ```
/// # use einloom::prelude::*;
/// let (ones, values) = (Tensor::ones([3, 1], DType::F32), Tensor::from([[1f32], [2.], [4.]]));
/// let log_decays = Tensor::from([[0.], [0.], [f32::NEG_INFINITY]]);
/// let (outputs, _state) = einloom::nn::gated_linear_attention(&ones, &ones, &values, &log_decays, None);
/// assert_eq!(outputs.to_vec::<f32>()?, [1., 3., 4.]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "GLA", alias = "retention")]
#[track_caller]
pub fn gated_linear_attention(
    queries: &Tensor,
    keys: &Tensor,
    values: &Tensor,
    log_decays: &Tensor,
    initial: Option<&Tensor>,
) -> (Tensor, Tensor) {
    let mut fit = Fit::new("gated_linear_attention");
    let [_, features, outputs] = fit.attention([queries, keys, values, log_decays]);
    let state = fit.state(initial, [features, outputs]);

    let _line = CallerLine::hold();
    let (outputs, state) = in_chunks([queries, keys, values, log_decays], &state, |state, [q, k, v, g]| {
        Decays::new(&g).advance(state, &q, &[[&k, &v]])
    });
    (outputs.cast(values.dtype()), state)
}

/// The gated delta rule, which moves what the state holds for each key towards that key's value: the outputs and the last
/// state of this recurrence, from `initial` or else zeros.
///
/// ```text
/// state[f, o]   = exp(log_decays[t, f]) * state[f, o]
/// error[o]      = values[t, o] - sum over f of keys[t, f] * state[f, o]
/// state[f, o]   = state[f, o] + keys[t, f] * strengths[t] * error[o]
/// outputs[t, o] = sum over f of queries[t, f] * state[f, o]
/// ```
///
/// The `strengths`, β in the papers, are `(..., steps, 1)`, and the other operands are those of [`gated_linear_attention`].
/// Models give it keys of unit length. With a decay for each feature it is Kimi's delta attention.
///
/// ```
/// # use einloom::prelude::*;
/// let (ones, values) = (Tensor::ones([3, 1], DType::F32), Tensor::from([[8f32], [2.], [4.]]));
/// let strengths = Tensor::from([[1f32], [0.5], [1.]]);
/// let (outputs, _state) = einloom::nn::gated_delta_rule(&ones, &ones, &values, &ones.zeros_like(), &strengths, None);
/// assert_eq!(outputs.to_vec::<f32>()?, [8., 5., 4.]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "DeltaNet", alias = "KDA")]
#[track_caller]
pub fn gated_delta_rule(
    queries: &Tensor,
    keys: &Tensor,
    values: &Tensor,
    log_decays: &Tensor,
    strengths: &Tensor,
    initial: Option<&Tensor>,
) -> (Tensor, Tensor) {
    let mut fit = Fit::new("gated_delta_rule");
    let [steps, features, outputs] = fit.attention([queries, keys, values, log_decays]);
    fit.exactly("strengths", strengths, [steps, 1]);
    let state = fit.state(initial, [features, outputs]);

    let _line = CallerLine::hold();
    let (outputs, state) =
        in_chunks([queries, keys, values, log_decays, strengths], &state, |state, [q, k, v, g, beta]| {
            let decays = Decays::new(&g);
            let corrections = substituted(&(decays.scores(&k, &k) * -&beta), &(beta * (v - decays.read(state, &k))));
            decays.advance(state, &q, &[[&k, &corrections]])
        });
    (outputs.cast(values.dtype()), state)
}

/// RWKV-7's recurrence, whose state passes through a diagonal matrix plus one of rank one: the outputs and the last state,
/// from `initial` or else zeros.
///
/// ```text
/// found[o]      = sum over f of a[t, f] * state[f, o]
/// state[f, o]   = exp(log_decays[t, f]) * state[f, o] + b[t, f] * found[o] + keys[t, f] * values[t, o]
/// outputs[t, o] = sum over f of receptances[t, f] * state[f, o]
/// ```
///
/// The receptances, `a` and `b` are `(..., steps, features)`, and the other operands are those of [`gated_linear_attention`].
/// In the model, `a` is minus the removal key, of unit length, and `b` is that key times the rates of learning in context.
#[doc(alias = "wkv7", alias = "DPLR")]
#[track_caller]
pub fn rwkv7(
    receptances: &Tensor,
    keys: &Tensor,
    values: &Tensor,
    log_decays: &Tensor,
    [a, b]: [&Tensor; 2],
    initial: Option<&Tensor>,
) -> (Tensor, Tensor) {
    let mut fit = Fit::new("rwkv7");
    let [steps, features, outputs] = fit.attention([receptances, keys, values, log_decays]);
    fit.exactly("vectors `a`", a, [steps, features]);
    fit.exactly("vectors `b`", b, [steps, features]);
    let state = fit.state(initial, [features, outputs]);

    let _line = CallerLine::hold();
    let (outputs, state) =
        in_chunks([receptances, keys, values, log_decays, a, b], &state, |state, [r, k, v, g, a, b]| {
            let decays = Decays::new(&g);
            let before = decays.before_each_step();
            let found = substituted(
                &before.scores(&a, &b),
                &(before.read(state, &a) + lower_times(&before.scores(&a, &k), &v)),
            );
            decays.advance(state, &r, &[[&k, &v], [&b, &found]])
        });
    (outputs.cast(values.dtype()), state)
}

/// Mamba's selective state-space scan: the outputs and the last state of this recurrence, from `initial` or else zeros.
///
/// ```text
/// state[s, c]   = exp(deltas[t] * rates[s]) * state[s, c] + deltas[t] * writes[t, s] * inputs[t, c]
/// outputs[t, c] = sum over s of reads[t, s] * state[s, c]
/// ```
///
/// | Operand | In the papers | Shape, whose leading axes broadcast |
/// |---|---|---|
/// | `inputs`, and the outputs | x, y | `(..., steps, channels)` |
/// | `deltas` | Δ | `(..., steps, 1)`. At least zero |
/// | `rates` | A | `(..., 1, states)`, or `(..., 1, 1)`. Finite, and at most zero |
/// | `writes`, `reads` | B, C | `(..., steps, states)` |
/// | The state | h | `(..., states, channels)`. For 16-bit floats it is `f32` |
///
/// Mamba-2 has a leading axis of heads, with one rate for each. In Mamba, each channel is a head of its own.
#[doc(alias = "Mamba", alias = "SSM", alias = "SSD")]
#[track_caller]
pub fn selective_scan(
    inputs: &Tensor,
    deltas: &Tensor,
    rates: &Tensor,
    writes: &Tensor,
    reads: &Tensor,
    initial: Option<&Tensor>,
) -> (Tensor, Tensor) {
    let mut fit = Fit::new("selective_scan");
    let [steps, channels] = fit.operand("inputs", inputs, |_| true, "(..., steps, channels)");
    fit.exactly("deltas", deltas, [steps, 1]);
    let [_, states] = fit.operand("writes", writes, |[rows, _]| rows == steps, &format!("(..., {steps}, states)"));
    fit.exactly("reads", reads, [steps, states]);
    fit.operand("rates", rates, |last| last == [1, states] || last == [1, 1], &format!("(..., 1, {states} or 1)"));
    let state = fit.state(initial, [states, channels]);

    let _line = CallerLine::hold();
    let (outputs, state) =
        in_chunks([inputs, deltas, writes, reads], &state, |state, [inputs, deltas, writes, reads]| {
            Decays::new(&(&deltas * rates)).advance(state, &reads, &[[&writes, &(deltas * inputs)]])
        });
    (outputs.cast(inputs.dtype()), state)
}
