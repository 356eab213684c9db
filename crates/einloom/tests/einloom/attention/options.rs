//! Each option, alone and with others, against softmax under a mask that is written out cell by cell.

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;

use super::{assert_near, normal};
use crate::checks::{assert_close, counting, floats, on_reference};
use crate::misuse::panics;

const BATCH: usize = 2;
const HEADS: usize = 4;
const QUERIES: usize = 5;
const KEYS: usize = 9;
const POSITIONS: [i32; BATCH] = [4, 1];
const NAMES: [&str; 10] =
    ["causal", "window", "mask", "bias", "groups", "cap", "sinks", "segments", "position", "blocks"];

/// Queries, keys, values, a bias and sinks.
type Inputs = [Tensor; 5];

fn is_unmasked(query: usize, key: usize) -> bool {
    !(query + 2 * key).is_multiple_of(3)
}

fn is_kept(rows: usize, columns: usize) -> bool {
    (rows + columns) % 3 != 1
}

fn segment(sequence: usize, step: usize) -> i32 {
    ((step + sequence) / 3) as i32
}

fn table<T: einloom::Element>(rows: usize, columns: usize, cell: impl Fn(usize, usize) -> T) -> Tensor {
    Tensor::from_slice([rows, columns], &Vec::from_iter((0..rows * columns).map(|at| cell(at / columns, at % columns))))
}

fn with_options(names: &[&str], [q, k, v, bias, sinks]: &Inputs) -> Tensor {
    let options = names.iter().fold(AttentionOptions::new().scale(0.7), |options, &name| match name {
        "causal" => options.causal(),
        "window" => options.window(3),
        "mask" => options.mask(&table(QUERIES, KEYS, is_unmasked)),
        "bias" => options.bias(bias),
        "cap" => options.soft_cap(1.5),
        "sinks" => options.sinks(sinks),
        "segments" => options.segments(&table(BATCH, QUERIES, segment), &table(BATCH, KEYS, segment)),
        "position" => options.position(&Tensor::from(POSITIONS)),
        "blocks" => options.blocks(&table(3, 3, is_kept), [2, 4]),
        _ => options,
    });
    attention(q, k, v, &options)
}

fn plainly(names: &[&str], [q, k, v, bias, sinks]: &Inputs) -> Tensor {
    let has = |name| names.contains(&name);
    let visible = table(BATCH * QUERIES, KEYS, |row, key| {
        let (sequence, query) = (row / QUERIES, row % QUERIES);
        let first = if has("position") { POSITIONS[sequence] as usize } else { 0 };
        let rules = [
            ("causal", key <= first + query),
            ("window", key.abs_diff(first + query) < 3),
            ("mask", is_unmasked(query, key)),
            ("segments", segment(sequence, query) == segment(sequence, key)),
            ("blocks", is_kept(query / 2, key / 4)),
            ("position", key < first + QUERIES),
        ];
        rules.into_iter().all(|(name, allows)| allows || !has(name))
    });
    let [k, v] = [k, v].map(|x| x.repeat(HEADS / x.size(1), 1));
    let scores = q.matmul(&k.t()) * 0.7;
    let scores = if has("cap") { (scores / 1.5).tanh() * 1.5 } else { scores };
    let scores = if has("bias") { scores + bias } else { scores };
    let scores = visible.reshape([BATCH, 1, QUERIES, KEYS]).select(scores, f32::NEG_INFINITY);
    // Without sinks, one so low that only a query that sees no key gives it weight.
    let sinks = if has("sinks") { sinks.clone() } else { sinks.full_like(-1e4f32) };
    let sinks = sinks.reshape([HEADS, 1, 1]).broadcast_to([BATCH, HEADS, QUERIES, 1]);
    Tensor::concatenate([&scores, &sinks], -1).softmax(-1).narrow(-1, 0, KEYS).matmul(&v)
}

#[test]
fn values_and_gradients_match_plain_softmax() {
    let mixtures: [&[&str]; 7] = [
        &NAMES,
        &NAMES[..9],
        &["window", "groups", "blocks"],
        &["causal", "window", "groups", "cap"],
        &["window", "position", "sinks"],
        &["causal", "segments", "bias"],
        &["mask", "position", "groups"],
    ];
    let [q, k, v, bias, sinks, cotangent] = [
        normal(0, [BATCH, HEADS, QUERIES, 3]),
        normal(1, [BATCH, HEADS, KEYS, 3]),
        normal(2, [BATCH, HEADS, KEYS, 2]),
        normal(3, [HEADS, QUERIES, KEYS]),
        normal(4, [HEADS]),
        normal(5, [BATCH, HEADS, QUERIES, 2]),
    ];
    for names in NAMES.chunks(1).chain(mixtures) {
        let [k, v] = [&k, &v].map(|x| x.narrow(1, 0, if names.contains(&"groups") { 2 } else { HEADS }));
        let inputs = [q.clone(), k, v, bias.clone(), sinks.clone()];
        let both = |function: fn(&[&str], &Inputs) -> Tensor| {
            let passes = jit(|inputs: &Inputs| {
                let (value, pull_back) = einloom::vjp(|inputs| function(names, inputs), inputs);
                (value, pull_back(&cotangent))
            });
            passes.call(&inputs).unwrap()
        };
        assert_near(&both(with_options), &on_reference(|| both(plainly)), &names.join(", "));
    }
}

#[test]
fn leading_axes_broadcast_around_grouped_heads() {
    let (options, none) = (AttentionOptions::new(), Tensor::zeros([2, 0, 3], DType::F32));
    let [q, k, v] = [normal(0, [2, 1, 6, 4, 3]), normal(1, [3, 2, 5, 3]), normal(2, [5, 2])];
    let expected = (q.matmul(&k.repeat(3, 1).t()) / 3f64.sqrt()).softmax(-1).matmul(&v);
    assert_near(&attention(&q, &k, &v, &options), &expected, "broadcast");
    assert_close(&attention(&counting([2, 1, 3]), &none, &none, &options), &[0; 6]);
    assert!(attention(&none, &counting([4, 3]), &counting([4, 7]), &options).has_shape([2, 0, 7]));
}

#[test]
fn options_that_do_not_fit_are_named() {
    let (x, ids, plain) = (counting([2, 4, 3]), Tensor::from([0, 0, 1]), AttentionOptions::new);
    let (three, wide) = (counting([3, 4, 3]), Tensor::scalar(0i64));
    panics("attention: queries of (3, 4, 3), keys of (2, 4, 3)", || attention(&three, &x, &x, &plain()));
    panics("attention: a window must be at least 1 wide", || plain().window(0));
    panics("attention: a soft cap must be positive and finite, not 0", || plain().soft_cap(0.0));
    panics("attention: a position must be i32, not i64", || plain().position(&wide));
    panics("attention: a table of pages must be i32 of (batch, entries)", || plain().pages(&ids));
    let [sinks, segments, position] =
        [plain().sinks(&floats([0.; 3])), plain().segments(&ids, &ids), plain().position(&ids)];
    panics("attention: sinks must be floats that broadcast to (2)", || attention(&x, &x, &x, &sinks));
    panics("attention: segment ids must be integers of (..., 4)", || attention(&x, &x, &x, &segments));
    panics("attention: the batch of the position, (3), is not the start", || attention(&x, &x, &x, &position));
}
