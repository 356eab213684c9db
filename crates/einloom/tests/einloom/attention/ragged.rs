//! Prompts and single steps in one call, against a call for each sequence.

use einloom::nn::{AttentionOptions, Heads, KvCache, MultiHeadAttention, Rotary, attention};
use einloom::prelude::*;

use super::{assert_near, normal, with_gradients};
use crate::checks::{NAN, elements};
use crate::finite_differences::{Dice, Draw, check_derivatives};
use crate::misuse::panics;

const TOKENS: usize = 40;

/// Four sequences, each with 6 pages of 8 positions.
fn table() -> Tensor {
    (Tensor::arange(24, DType::I32) * 7 % 24).reshape([4, 6])
}

fn ragged(options: AttentionOptions, first: [i32; 4], counts: [i32; 4]) -> AttentionOptions {
    options.causal().pages(&table()).position(&first.into()).ragged(&counts.into())
}

/// What `attend` gives for each sequence's part of `x`, along the axis of tokens, and then zeros.
fn apart(
    x: &Tensor,
    first: [i32; 4],
    counts: [i32; 4],
    mut attend: impl FnMut(&Tensor, AttentionOptions) -> Tensor,
) -> Tensor {
    let mut start = 0;
    let results = Vec::from_iter((0..4).filter(|&at| counts[at] > 0).map(|at| {
        let options = AttentionOptions::new().causal().pages(&table().narrow(0, at, 1)).position(&[first[at]].into());
        start += counts[at] as usize;
        attend(&x.narrow(-2, start - counts[at] as usize, counts[at] as usize).unsqueeze(0), options).squeeze(0)
    }));
    Tensor::concatenate(&results, -2).pad(&[(0, TOKENS - start), (0, 0)], 0)
}

#[test]
fn each_sequence_gets_what_it_would_alone() {
    let (inputs, sinks) =
        ([normal(0, [4, TOKENS, 3]), normal(1, [24, 2, 8, 3]), normal(2, [24, 2, 8, 2])], normal(3, [4]));
    let more = |options: AttentionOptions| options.window(20).soft_cap(3.0).sinks(&sinks);
    for (first, counts) in [([47, 3, 99, 0], [1, 30, 0, 2]), ([0, 5, 9, 30], [1; 4]), ([2, 0, 40, 1], [25, 2, 8, 5])] {
        let found = with_gradients(
            |[q, k, v]| attention(q, k, v, &ragged(more(AttentionOptions::new()), first, counts)),
            &inputs,
        );
        let alone = |[q, k, v]: &[Tensor; 3]| apart(q, first, counts, |q, options| attention(q, k, v, &more(options)));
        assert_near(&found, &with_gradients(alone, &inputs), &format!("{counts:?}"));
    }
}

#[test]
fn second_derivatives_match_finite_differences() {
    let dice = &mut Dice(0);
    let inputs = vec![dice.tensor(&[2, 4, 2]), dice.tensor(&[3, 1, 2, 2]), dice.tensor(&[3, 1, 2, 2])];
    let options = AttentionOptions::new()
        .causal()
        .pages(&[[2, 0], [1, -1]].into())
        .position(&[1, 1].into())
        .ragged(&[2, 1].into());
    check_derivatives("ragged", dice, inputs, |x| attention(&x[0], &x[1], &x[2], &options));
}

#[test]
fn a_layer_writes_each_token_to_its_page_and_new_counts_compile_nothing() {
    let layer = MultiHeadAttention::new(&Key::new(0), 16, Heads::new(4).shared(2)).rotary(Rotary::new(100.0));
    let step = jit_mut(|pool: &mut KvCache, [x, first, counts]: &[Tensor; 3]| {
        layer.forward_cached(x, pool, &AttentionOptions::new().causal().pages(&table()).position(first).ragged(counts))
    });
    let mut pools = [(); 2].map(|()| layer.cache(24, 8).map(|x| x.full_like(NAN)));
    for (seed, (first, counts)) in (0..).zip([([0; 4], [9, 1, 30, 0]), ([9, 1, 30, 0], [1, 17, 1, 3])]) {
        let (x, used) = (normal(seed, [TOKENS, 16]), counts.iter().sum::<i32>() as usize);
        let found = step.call(&mut pools[0], &[x.clone(), first.into(), counts.into()]).unwrap();
        let expected = apart(&x, first, counts, |x, options| layer.forward_cached(x, &mut pools[1], &options));
        assert_near(&found.narrow(0, 0, used), &expected.narrow(0, 0, used), "results");
        assert_near(&pools[0], &pools[1], "pools");
    }
    assert_eq!(step.why_recompiled(), None);
}

#[test]
fn a_sequence_that_overruns_gives_nan_and_is_not_written() {
    let (mut pool, ones) = (KvCache::new([24, 1, 8, 1], DType::F32), Tensor::ones([1, 6, 1], DType::F32));
    let mixed = pool.attend(&ones, &ones, &ones, &ragged(AttentionOptions::new(), [0, 47, -1, 0], [1, 2, 2, 0]));
    assert_near(&mixed.flatten(0), &[1., NAN, NAN, NAN, NAN, 0.].into(), "means");
    assert_eq!(elements(&pool.values().sum(..)), [1.0]);
}

#[test]
fn counts_that_do_not_fit_are_named() {
    let (queries, pool) = (normal(0, [1, 6, 1]), normal(1, [24, 1, 8, 1]));
    let attend = |options: &AttentionOptions| attention(&queries, &pool, &pool, options);
    let error = attend(&ragged(AttentionOptions::new(), [0; 4], [2; 4])).evaluate().unwrap_err().to_string();
    assert!(error.starts_with("attention: the sum of the counts of ragged queries: 8 is outside 0..=6"), "{error}");
    let alone = AttentionOptions::new().ragged(&[6].into());
    let message = "attention: ragged attention needs the options `causal`, `position` and `pages`";
    panics(message, || attention(&queries, &pool, &pool, &alone));
}
