//! Sparse attention, recurrences and the CTC loss.

use einloom::nn::{AttentionOptions, Ctc, NativeSparse, attention, gated_delta_rule, rwkv7, selective_scan};

use super::row;

table![
    row("blocks", |[q, k, v, pattern]| attention(q, k, v, &AttentionOptions::new().blocks(pattern, [2, 3]))),
    row("native sparse", |[q, k, v, gates]| {
        NativeSparse::new().compression(2, 1).selection(2, 4).window(3).attend(q, k, v, gates, &AttentionOptions::new())
    }),
    row("delta rule", |[q, k, v, g, beta, state]| gated_delta_rule(q, k, v, g, beta, Some(state))),
    row("delta rule, by features", |[q, k, v, g, beta, state]| gated_delta_rule(q, k, v, g, beta, Some(state))),
    row("rwkv7", |[r, k, v, g, a, b, state]| rwkv7(r, k, v, g, [a, b], Some(state))),
    row("mamba2", |[x, delta, rate, b, c, state]| selective_scan(x, delta, rate, b, c, Some(state))),
    row("ctc", |[x, steps, labels, lengths]| {
        [Ctc::new().each(x, steps, labels, lengths), Ctc::new().mean(x, steps, labels, lengths)]
    }),
    row("ctc, with too few steps", |[x, steps, labels, lengths]| {
        Ctc::new().blank(2).zero_infinity().each(x, steps, labels, lengths)
    }),
];
