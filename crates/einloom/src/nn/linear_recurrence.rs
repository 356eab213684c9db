//! Recurrences whose state is a matrix that decays and gains an outer product at each step.
//!
//! A [`scan`] carries the state from one chunk of steps to the next. Within a chunk, neighbouring blocks of steps are
//! merged in pairs, so a key reaches a later query through matrix products, with the decay between them split at the
//! border of their blocks. Decays are only ever multiplied, so none is too strong: nothing overflows or cancels.

use crate::error::{CallerLine, misuse, require};
use crate::{DType, Shape, Tensor, checkpoint, keep, scan};

/// Reverse mode keeps a state for each chunk, so fewer steps in one would take too much memory.
const SHORTEST_CHUNK: usize = 8;
/// The work for each step grows with its chunk.
const LONGEST_CHUNK: usize = 64;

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
    let [steps, features] = fit.operand("keys", keys, |_| true, "(..., steps, features)");
    fit.operand("queries", queries, |last| last == [steps, features], &format!("(..., {steps}, {features})"));
    let [_, outputs] = fit.operand("values", values, |[rows, _]| rows == steps, &format!("(..., {steps}, outputs)"));
    let decays_fit = |last| last == [steps, features] || last == [steps, 1];
    fit.operand("log decays", log_decays, decays_fit, &format!("(..., {steps}, {features} or 1)"));
    let state = fit.state(initial, [features, outputs]);

    let _line = CallerLine::hold();
    let (outputs, state) = in_chunks([queries, keys, values, log_decays], &state, Clone::clone);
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
    fit.operand("deltas", deltas, |last| last == [steps, 1], &format!("(..., {steps}, 1)"));
    let [_, states] = fit.operand("writes", writes, |[rows, _]| rows == steps, &format!("(..., {steps}, states)"));
    fit.operand("reads", reads, |last| last == [steps, states], &format!("(..., {steps}, {states})"));
    fit.operand("rates", rates, |last| last == [1, states] || last == [1, 1], &format!("(..., 1, {states} or 1)"));
    let state = fit.state(initial, [states, channels]);

    let _line = CallerLine::hold();
    let (outputs, state) = in_chunks([inputs, deltas, writes, reads], &state, |[inputs, deltas, writes, reads]| {
        [reads.clone(), writes.clone(), deltas * inputs, deltas * rates]
    });
    (outputs.cast(inputs.dtype()), state)
}

/// Runs the recurrence along `sequences`. `attending` turns a chunk of each into queries, keys, values and log decays,
/// and zeros into steps that leave the state as it is.
fn in_chunks(
    sequences: [&Tensor; 4],
    initial: &Tensor,
    attending: impl Fn(&[Tensor; 4]) -> [Tensor; 4],
) -> (Tensor, Tensor) {
    let steps = sequences[0].size(-2);
    // Working within a chunk pays only where the state has about as many columns to share the cost.
    let length = steps.min(initial.size(-1).clamp(SHORTEST_CHUNK, LONGEST_CHUNK)).next_power_of_two();
    let count = steps.div_ceil(length);
    let chunks = sequences.map(|sequence| {
        let padded = sequence.pad(&[(0, count * length - steps), (0, 0)], 0);
        split_rows(&padded, count, length).moveaxis(-3, 0)
    });
    let step = checkpoint(|(state, chunk): &(Tensor, [Tensor; 4])| {
        advance(state, attending(&chunk.each_ref().map(|part| part.cast(state.dtype()))))
    });
    let (state, outputs) = scan(initial, &chunks, |state, chunk| step(&(state.clone(), chunk.clone())));
    (merge_rows(&outputs.moveaxis(0, -3)).narrow(-2, 0, steps), state)
}

/// The state after a chunk, and the chunk's outputs.
fn advance(state: &Tensor, [queries, keys, values, log_decays]: [Tensor; 4]) -> (Tensor, Tensor) {
    // Each step starts as a block of its own. Queries carry the decay since their block's start, keys the decay up to
    // its end, and outputs what their own block gives them.
    let mut decays = log_decays.exp();
    let mut outputs = (&queries * &keys).sum(keep(-1)) * &values;
    let (mut queries, mut keys) = (queries * &decays, keys);
    while let pairs @ 1.. = decays.size(-2) / 2 {
        let [q, k, v, d, o] = [&queries, &keys, &values, &decays, &outputs].map(|x| Pairs::of(x, pairs));
        outputs = joined(&o.earlier, &(o.later + q.later.matmul(&k.earlier.t()).matmul(&v.earlier)));
        queries = joined(&q.earlier, &(q.later * &d.earlier));
        keys = joined(&(k.earlier * &d.later), &k.later);
        decays = (d.earlier * d.later).squeeze(-2);
    }
    (decays.t() * state + keys.t().matmul(&values), outputs + queries.matmul(state))
}

/// The rows of a matrix as pairs of blocks, each half of `(..., pairs, rows, columns)`.
struct Pairs {
    earlier: Tensor,
    later: Tensor,
}

impl Pairs {
    fn of(x: &Tensor, pairs: usize) -> Pairs {
        let [earlier, later] = split_rows(x, pairs, x.size(-2) / pairs).chunk(-2);
        Pairs { earlier, later }
    }
}

/// The matrix whose [`Pairs`] these are.
fn joined(earlier: &Tensor, later: &Tensor) -> Tensor {
    merge_rows(&Tensor::concatenate(Tensor::broadcast_all([earlier, later]), -2))
}

/// From `(..., rows, columns)` to `(..., groups, rows of each, columns)`.
fn split_rows(x: &Tensor, groups: usize, each: usize) -> Tensor {
    x.reshape([&x.shape()[..x.rank() - 2], &[groups, each, x.size(-1)]].concat())
}

/// The inverse of [`split_rows`].
fn merge_rows(x: &Tensor) -> Tensor {
    x.reshape([&x.shape()[..x.rank() - 3], &[x.size(-3) * x.size(-2), x.size(-1)]].concat())
}

/// Checks an op's operands in turn, and gathers the leading axes and the dtype of its state.
struct Fit {
    op: &'static str,
    batch: Shape,
    dtype: DType,
}

impl Fit {
    fn new(op: &'static str) -> Fit {
        Fit { op, batch: Shape::scalar(), dtype: DType::F32 }
    }

    /// The last two extents of `x`, of which `fits` must hold. `due` describes them.
    #[track_caller]
    fn operand(&mut self, name: &str, x: &Tensor, fits: impl Fn([usize; 2]) -> bool, due: &str) -> [usize; 2] {
        let Fit { op, batch, dtype } = self;
        require!(op, x.dtype().is_float(), "the {name} must be real floats, not {}", x.ty());
        let Some((leading, &last)) = x.shape().split_last_chunk().filter(|&(_, &last)| fits(last)) else {
            misuse(op, format_args!("the {name} must be {due}, not {}", x.shape()));
        };
        let Ok(wider) = batch.broadcast(&leading.into()) else {
            misuse(op, format_args!("the leading axes of the {name}, of {}, do not broadcast with {batch}", x.shape()));
        };
        (*batch, *dtype) = (wider, if x.dtype() == DType::F64 { DType::F64 } else { *dtype });
        last
    }

    /// The state to start from.
    #[track_caller]
    fn state(mut self, initial: Option<&Tensor>, [rows, columns]: [usize; 2]) -> Tensor {
        let initial = initial.cloned().unwrap_or_else(|| Tensor::zeros([rows, columns], self.dtype));
        self.operand("state", &initial, |last| last == [rows, columns], &format!("(..., {rows}, {columns})"));
        initial.cast(self.dtype).broadcast_to([&self.batch[..], &[rows, columns]].concat())
    }
}
