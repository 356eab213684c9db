//! Random draws, each from the key whose words are the first operand.

use einloom::DType::{F32, F64};
use einloom::{Key, Tensor};

use super::row;

fn key(words: &Tensor) -> Key {
    Key::from_words(words)
}

table![
    row("split", |[words]| key(words).split_stacked(3)),
    row("fold_in", |[words, n]| key(words).fold_in(n)),
    row("uniform", |[words]| key(words).uniform([2, 2], F32)),
    row("normal", |[words]| key(words).normal([4], F64)),
    row("truncated_normal", |[words]| key(words).truncated_normal([4], F32, -2, 2)),
    row("truncated by tensors", |[words, low, high]| key(words).truncated_normal([2, 2], F64, low, high)),
    row("exponential", |[words]| key(words).exponential([4], F32)),
    row("gumbel", |[words]| key(words).gumbel([4], F64)),
    row("bernoulli", |[words]| key(words).bernoulli([16], 0.3)),
    row("bernoulli by a tensor", |[words, p]| key(words).bernoulli([8, 2], p)),
    row("integers -3..10", |[words]| key(words).integers([6], -3..10)),
    row("integers -2000000000..2000000000", |[words]| key(words).integers([6], -2_000_000_000..2_000_000_000)),
    row("integers 0..256", |[words]| key(words).integers([6], 0..=u8::MAX)),
    row("integers 0..4294967296", |[words]| key(words).integers::<u32>([6], ..)),
    row("integers 5..3000000000", |[words]| key(words).integers([6], 5..3_000_000_000_u64)),
    row("integers 1..4611686018427387904", |[words]| key(words).integers([6], 1..1_u64 << 62)),
    row("categorical", |[words, logits]| key(words).categorical(logits, 0)),
    row("choice", |[words, weights]| key(words).choice([4, 5], weights)),
    row("choice_distinct", |[words, weights]| key(words).choice_distinct(3, weights)),
    row("permutation", |[words]| key(words).permutation(7)),
    row("shuffle", |[words, x]| key(words).shuffle(x, 1)),
];
