//! Decoding with a cache gives what one causal pass gives.

use std::cell::Cell;

use einloom::Stage;
use einloom::nn::*;
use einloom::prelude::*;
use einloom::settings::Settings;

use super::{assert_near, normal};
use crate::checks::{counting, elements};
use crate::misuse::panics;

const FEATURES: usize = 12;

fn block() -> TransformerBlock {
    let [first, second] = Key::new(0).split();
    let attention = MultiHeadAttention::new(&first, FEATURES, Heads::new(6).shared(2).features(8));
    let feed_forward = FeedForward::new(&second, FEATURES, 8, Activation::Relu);
    TransformerBlock::new(attention.rotary(Rotary::new(100.0)), feed_forward, RmsNorm::new(FEATURES))
}

#[test]
fn a_prompt_in_chunks_and_then_single_steps_equal_one_pass() {
    let (block, x) = (block(), normal(0, [2, 70, FEATURES]));
    for options in [AttentionOptions::new().causal(), AttentionOptions::new().causal().window(11)] {
        let (traces, mut cache) = (Cell::new(0), block.cache(2, 70));
        let step = jit_mut(|cache: &mut KvCache, (x, position): &(Tensor, Tensor)| {
            traces.update(|count| count + 1);
            block.forward_cached(x, cache, &options.clone().position(position))
        });
        let expected = block.forward(&x, &options, &mut Mode::eval()).contiguous().unwrap();
        // The last two go back, over what later steps have left in the cache.
        let spans = [(0, 19), (19, 19)].into_iter().chain((38..70).map(|at| (at, 1))).chain([(3, 19), (0, 1)]);
        for (at, steps) in spans {
            let found = step.call(&mut cache, &(x.narrow(1, at, steps), Tensor::scalar(at as i32))).unwrap();
            assert_near(&found, &expected.narrow(1, at, steps), &format!("{steps} from {at}"));
        }
        assert_eq!(traces.get(), 2);
    }
}

#[test]
fn sequences_of_unequal_length_decode_alike_with_pages_and_without() {
    let (block, x, causal) = (block(), normal(0, [2, 24, FEATURES]), AttentionOptions::new().causal());
    let expected = block.forward(&x, &causal, &mut Mode::eval()).contiguous().unwrap();
    let table = Tensor::from([[5, 0, 3], [1, 6, 2]].map(|row| [&row[..], &[-1; 5]].concat()).concat()).reshape([2, 8]);
    for (mut cache, options) in [(block.cache(2, 64), causal.clone()), (block.cache(7, 8), causal.pages(&table))] {
        let step = jit_mut(|cache: &mut KvCache, (x, position): &(Tensor, Tensor)| {
            block.forward_cached(x, cache, &options.clone().position(position))
        });
        let singles = (0..4).map(|step| ([20 + step, 6 + step], 1));
        for (starts, steps) in [([0, 0], 10), ([10, 3], 10)].into_iter().chain(singles) {
            let rows = |x: &Tensor| Tensor::stack([0, 1].map(|row| x.index(row).narrow(0, starts[row], steps)), 0);
            let found = step.call(&mut cache, &(rows(&x), Tensor::from(starts.map(|at| at as i32)))).unwrap();
            assert_near(&found, &rows(&expected), &format!("{steps} from {starts:?}"));
        }
    }
}

#[test]
fn a_sequence_that_overruns_gives_nan_and_keeps_its_cache() {
    let (x, plain) = (counting([2, 1, 3, 2]) + 1, AttentionOptions::new());
    let paged = |second: [i32; 2]| plain.clone().pages(&Tensor::from([[0, 1], second].concat()).reshape([2, 2]));
    let cases = [
        ([2, 1, 8, 2], &plain, 6),
        ([2, 1, 8, 2], &plain, -1),
        ([2, 1, 8, 2], &plain, i32::MAX),
        ([4, 1, 4, 2], &paged([2, 3]), 6),
        ([4, 1, 4, 2], &paged([2, 4]), 2),
        ([4, 1, 4, 2], &paged([-1, 3]), 4),
    ];
    for (shape, options, position) in cases {
        let mut cache = KvCache::new(shape, DType::F32);
        let mixed = elements(&cache.attend(&x, &x, &x, &options.clone().position(&Tensor::from([5, position]))));
        assert!(mixed[..6].iter().all(|value| value.is_finite()) && mixed[6..].iter().all(|value| value.is_nan()));
        let first_alone = [vec![0.0; 10], (1..=6).map(f64::from).collect(), vec![0.0; 16]].concat();
        assert_eq!([cache.keys(), cache.values()].map(elements), [first_alone.clone(), first_alone], "at {position}");
    }
    let (mut cache, late) = (KvCache::new([2, 1, 8, 2], DType::F32), plain.clone().position(&Tensor::scalar(6)));
    let error = Settings::new().check(true).scope(|| cache.attend(&x, &x, &x, &late).to_vec::<f32>().unwrap_err());
    assert!(error.to_string().contains("position: the index 6 is outside 0..=5"), "{error}");

    let (mut short, narrow) = (KvCache::new([2, 1, 2, 2], DType::F32), counting([2, 1, 3, 1]));
    panics("attention: 3 steps do not fit in 2 positions", || short.attend(&x, &x, &x, &plain));
    panics("KvCache: a cache of (2, 1, 2, 2) takes keys and values of", || short.attend(&x, &x, &narrow, &plain));
}

#[test]
fn a_narrow_cache_rounds_only_what_it_keeps() {
    let [q, k, v] = [0, 1, 2].map(|seed| normal(seed, [2, 7, 8]));
    let (mut cache, options) = (KvCache::new([2, 64, 8], DType::BF16), AttentionOptions::new().causal());
    let expected = attention(&q, &k.cast(DType::BF16), &v.cast(DType::BF16), &options);
    assert_near(&cache.attend(&q, &k, &v, &options.position(&Tensor::scalar(0))), &expected, "bf16");
}

#[test]
fn listed_rates_turn_as_those_of_a_base_do() {
    let (x, positions) = (normal(0, [3, 4]), Tensor::from([0, 5, 90]));
    let listed = Rotary::with_rates(vec![1.0, 0.1]);
    assert_near(&listed.forward(&x, &positions), &Rotary::new(100.0).forward(&x, &positions), "rates");
    panics("Rotary: 2 rates do not match the pairs of (3, 2)", || listed.forward(&counting([3, 2]), &positions));
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_step_copies_nothing_and_runs_no_loop_to_the_capacity() {
    let (causal, table) = (AttentionOptions::new().causal(), Tensor::arange(256, DType::I32).unsqueeze(0));
    let cases = [
        (1, [1, 3, 8192, 64], DType::F32, causal.clone()),
        (1, [1, 3, 8192, 64], DType::F16, causal.clone().window(100)),
        (128, [1, 3, 8192, 64], DType::F32, causal.clone()),
        (1, [256, 3, 32, 64], DType::F32, causal.pages(&table)),
    ];
    for (steps, shape, dtype, options) in cases {
        let step = jit_mut(|cache: &mut KvCache, (q, kv, position): &(Tensor, Tensor, Tensor)| {
            cache.attend(q, kv, kv, &options.clone().position(position))
        });
        let [q, kv] = [9, 3].map(|heads| Tensor::zeros([1, heads, steps, 64], DType::F32));
        let (cache, arguments) = (KvCache::new(shape, dtype), (q, kv, Tensor::scalar(50)));
        let [assignments, loops] =
            [Stage::Assignments, Stage::Loops].map(|stage| step.describe(&cache, &arguments, stage).unwrap());
        assert!(!loops.contains("copy("), "{loops}");
        // The cache's update, and then everything else for each head of keys.
        assert!(steps > 1 || step.kernel_count(&cache, &arguments).unwrap() <= 2, "{loops}");
        let long = |line: &&str| line.contains("< 8192") || line.contains("< 256") && line.contains("< 32");
        let nests = Vec::from_iter(assignments.lines().filter(long));
        assert!(nests.len() >= 4 && nests.iter().all(|nest| nest.contains("only if")), "{assignments}");
    }
}

#[test]
fn a_latent_cache_holds_each_vector_once() {
    let (queries, latents, causal) =
        (normal(0, [1, 3, 9, 5]), normal(1, [1, 1, 9, 5]), AttentionOptions::new().causal());
    let (expected, mut cache) =
        (attention(&queries, &latents, &latents, &causal), KvCache::latent([1, 1, 9, 5], DType::F32));
    for (at, steps) in [(0, 7), (7, 1), (8, 1)] {
        let options = causal.clone().position(&Tensor::scalar(at as i32));
        let found = cache.attend_latent(&queries.narrow(2, at, steps), &latents.narrow(2, at, steps), &options);
        assert_near(&found, &expected.narrow(2, at, steps), &format!("{steps} from {at}"));
    }
    assert_eq!(Vec::from_iter(cache.leaves().into_iter().map(elements)), [elements(&latents)]);
    panics("KvCache: a latent cache has no keys apart", || cache.clone().attend(&queries, &latents, &latents, &causal));
}
