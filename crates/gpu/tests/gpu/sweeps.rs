//! Attention and its kin keep their scores out of memory, and still give what the processor gives.

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{Stage, keep};
use einloom_testing::{Dice, seeds};

use crate::driver;

const QUERIES: usize = 400;
const KEYS: usize = 433;
const FEATURES: usize = 12;

/// Queries, keys and values, with enough heads to keep the device busy.
fn operands(queries: usize, keys: usize) -> [Tensor; 3] {
    let heads = driver().description().limits.workgroups.div_ceil(8) * 2;
    let normal = |seed, rows| Key::new(seed).normal([heads, rows, FEATURES], DType::F32).contiguous().unwrap();
    [normal(0, queries), normal(1, keys), normal(2, keys)]
}

/// Holds a function against the processor's, to a share of each result or of one, and gives how many sweeps it takes.
#[track_caller]
fn sweeps(tolerance: f32, arguments: &[Tensor; 3], function: impl Fn(&[Tensor; 3]) -> Tensor) -> usize {
    let function = jit(function);
    let [(expected, _), (found, loops)] = [Device::Cpu, driver().description().device].map(|device| {
        Settings::new().device(device).scope(|| {
            let result = function.call(arguments).unwrap().to_f32_vec().unwrap();
            (result, function.describe(arguments, Stage::Loops).unwrap())
        })
    });
    let is_alike =
        |x: f32, y: f32| x == y || (x.is_nan() && y.is_nan()) || (x - y).abs() <= tolerance * y.abs().max(1.0);
    let wrong = found.iter().zip(&expected).position(|(&x, &y)| !is_alike(x, y) || x.is_finite() != y.is_finite());
    assert!(wrong.is_none(), "{:?}\n{loops}", wrong.map(|at| (at, found[at], expected[at])));
    loops.matches("repeat").count()
}

fn scores([queries, keys, _]: &[Tensor; 3]) -> Tensor {
    queries.matmul(&keys.t()) * 0.25
}

fn causal(scores: &Tensor, filler: f32) -> Tensor {
    let [query, key] = [-2, -1].map(|axis| Tensor::arange(scores.size(axis), DType::I32));
    key.le(query.unsqueeze(1)).select(scores, filler)
}

/// `x` with one value at some indices of its last axes.
fn with(x: &Tensor, [row, column]: [i32; 2], value: f32) -> Tensor {
    let [rows, columns] = [-2, -1].map(|axis| Tensor::arange(x.size(axis), DType::I32));
    (rows.unsqueeze(1).eq(row) & columns.eq(column)).select(value, x).contiguous().unwrap()
}

/// One sweep does the work. Two more wait for rows that are in doubt.
const ONLINE: usize = 3;

#[test]
fn anyones_attention_takes_one_pass_over_the_keys() {
    let arguments = operands(QUERIES, KEYS);
    assert_eq!(sweeps(1e-5, &arguments, |x| scores(x).softmax(-1).matmul(&x[2])), ONLINE);
    for filler in [f32::NEG_INFINITY, f32::MIN, -1e9] {
        assert_eq!(sweeps(1e-5, &arguments, |x| causal(&scores(x), filler).softmax(-1).matmul(&x[2])), ONLINE);
    }
}

#[test]
fn attention_takes_sweeps_with_each_of_its_options() {
    let [queries, keys, values] = operands(QUERIES, KEYS);
    let (heads, new) = (queries.size(0), AttentionOptions::new);
    let mask = Key::new(3).normal([QUERIES, 1], DType::F32).gt(-1) & Key::new(4).normal([KEYS], DType::F32).gt(0);
    let all = [
        new().causal(),
        new().window(70).soft_cap(3.0),
        new().causal().position(&Tensor::scalar(20)),
        new().bias(&Key::new(6).normal([QUERIES, KEYS], DType::F32)),
        new().mask(&mask).sinks(&Key::new(5).normal([heads], DType::F32)),
    ];
    let shared = [queries.clone(), keys.narrow(0, 0, heads / 2), values.narrow(0, 0, heads / 2)];
    let arguments = [[queries, keys, values], shared];
    let cases = all.iter().zip(arguments.iter().cycle());
    let counts = Vec::from_iter(cases.map(|(options, x)| sweeps(1e-5, x, |[q, k, v]| attention(q, k, v, options))));
    // At this size, storing the scores is about as quick where there are sinks, and the device's limits decide.
    assert!(counts[..4] == [ONLINE; 4], "{counts:?}");
}

#[test]
pub fn what_attention_hides_may_hold_anything() {
    let [queries, keys, values] = operands(QUERIES, KEYS);
    let arguments = [queries, with(&keys, [250, 3], f32::NAN), with(&values, [130, 7], f32::INFINITY)];
    assert!(sweeps(1e-5, &arguments, |[q, k, v]| attention(q, k, v, &AttentionOptions::new().causal())) > 0);
}

#[test]
fn rows_in_doubt_are_summed_as_they_were_written() {
    let [queries, keys, values] = operands(QUERIES, KEYS);
    // The scores climb by 60 twice, so the first key's weight is zero in the end, although neither step makes it so.
    let (level, flat) = (queries.ones_like(), keys.zeros_like());
    let climbing = with(&with(&flat, [100, 0], 240.0), [300, 0], 480.0);
    let cases = [
        [level.clone(), climbing, with(&values, [0, 1], f32::INFINITY)],
        // Only the weights' division keeps these sums finite.
        [level, flat, values.full_like(1e38)],
        [with(&queries, [5, 0], f32::INFINITY), keys.clone(), with(&values, [320, 2], f32::NAN)],
        [queries, with(&keys, [0, 0], f32::NEG_INFINITY), values],
    ];
    for arguments in &cases {
        assert_eq!(sweeps(2e-5, arguments, |x| scores(x).softmax(-1).matmul(&x[2])), ONLINE);
        let masked = |x: &[Tensor; 3]| causal(&scores(x), f32::NEG_INFINITY).softmax(-1).matmul(&x[2]);
        assert_eq!(sweeps(2e-5, arguments, masked), ONLINE);
    }
}

#[test]
fn other_folds_of_a_product_take_sweeps_too() {
    let arguments = operands(QUERIES, 2000);
    assert!(sweeps(1e-5, &arguments, |x| scores(x).logsumexp(-1)) > 0);
    assert_eq!(sweeps(1e-5, &arguments, |x| scores(x).min(-1) + scores(x).tanh().mean(-1)), 1);
    // What is taken off need not be the maximum.
    let off_the_least = |x: &[Tensor; 3]| (scores(x) - scores(x).min(keep(-1))).exp().sum(-1);
    sweeps(2e-5, &arguments, off_the_least);
}

#[test]
fn scores_that_are_needed_whole_are_stored() {
    let arguments = operands(QUERIES, QUERIES);
    assert_eq!(sweeps(1e-5, &arguments, |x| scores(x).softmax(-1)), 0);
    assert_eq!(sweeps(1e-5, &arguments, |x| scores(x).max(-1) + scores(x).max(-2)), 0);
    assert_eq!(sweeps(1e-5, &arguments, |x| (scores(x) + scores(x).t()).max(-1)), 0);
}

/// Scores under a mask, weights from those, and a fold or two of them, each drawn in one of several ways.
fn drawn(dice: &mut Dice, x: &[Tensor; 3]) -> Tensor {
    let ([_, keys, values], mut scores) = (x, scores(x));
    let [query, key] = [-2, -1].map(|axis| Tensor::arange(scores.size(axis), DType::I32));
    let (query, position) = (query.unsqueeze(1), keys.narrow(1, 0, 9).gt(0).cast(DType::I32).sum(..) % 50 + 100);
    let kept = [key.le(&query), key.ge(&query), key.le(&query + &position), key.lt(&position), key.gt(&query - 40)];
    for _ in 0..dice.below(3) {
        scores = dice.pick(&kept).select(&scores, dice.pick(&[f32::NEG_INFINITY, f32::NEG_INFINITY, -1e9]));
    }
    let peak = scores.max(keep(-1));
    let powers = (&scores - dice.pick(&[peak.clone(), peak.maximum(1), &peak + 3, peak.zeros_like() + 9])).exp();
    let total = powers.sum(keep(-1));
    let weights = match dice.below(5) {
        0 => &powers * (1.0 / &total),
        1 => (key % 3).ne(0).select(&powers / &total * 1.5, 0),
        2 => (&powers / &total).square(),
        _ => &powers / &total,
    };
    match dice.below(5) {
        0 => weights.matmul(values) + peak,
        1 => values.t().matmul(&weights.t()).tanh(),
        2 => powers.matmul(values) / total + weights.matmul(&keys.narrow(2, 0, 1)),
        3 => (&weights * values.narrow(2, 0, 1).t()).sum(-1) + weights.max(-1),
        _ => weights.matmul(values),
    }
}

#[test]
fn random_kin_of_attention_agree() {
    let counts = Vec::from_iter(seeds(6).map(|seed| {
        println!("seed {seed}");
        let dice = &mut Dice(seed);
        let keys = dice.pick(&[256, 391, 512]);
        let arguments = operands(dice.pick(&[keys, keys, 330]), keys).map(|x| {
            let cell = [x.size(1), FEATURES].map(|extent| dice.below(4 * extent) as i32 / 2);
            with(&x, cell, dice.pick(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]))
        });
        sweeps(2e-5, &arguments, |x| drawn(&mut Dice(!seed), x))
    }));
    assert!(counts.iter().any(|&count| count > 0));
    println!("{counts:?}");
}
