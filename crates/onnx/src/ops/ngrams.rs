//! Counts of n-grams in rows of integers.

use einloom::{DType, Tensor, ix};

use super::Op;
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[Op::one("TfIdfVectorizer", vectorize)];

fn vectorize(call: &Call) -> Tensor {
    let (x, places) = (call.input(0), call.required::<Vec<usize>>("ngram_indexes"));
    let rows = if x.rank() == 1 { x.unsqueeze(0) } else { x.clone() }.cast(DType::I64);
    let pool = Tensor::from(call.required::<Vec<i64>>("pool_int64s"));
    let mut bounds = call.required::<Vec<usize>>("ngram_counts");
    bounds.push(pool.numel());
    let wanted = call.required("min_gram_length")..=call.required("max_gram_length");
    let mut counts = vec![Tensor::zeros([rows.matrix_rows(), 0], DType::F32)];
    for (length, bounds) in (1..).zip(bounds.windows(2)) {
        let grams = pool.slice(0, bounds[0] as isize..bounds[1] as isize).reshape([Tensor::INFER, length]);
        let skips = if length == 1 { 0 } else { call.required::<usize>("max_skip_count").min(rows.size(1)) };
        let found = (1..=skips + 1).filter(|_| wanted.contains(&length)).map(|step| occurrences(&rows, &grams, step));
        counts.push(found.fold(Tensor::zeros([rows.size(0), grams.size(0)], DType::F32), |all, more| all + more));
    }
    let counts = Tensor::concatenate(&counts, 1);
    require!(places.len() == counts.size(1), "`ngram_indexes` has no place for each n-gram of the pool");
    let width = places.iter().max().map_or(0, |last| last + 1);
    let places = Tensor::from(Vec::from_iter(places.into_iter().map(|place| place as i64)));
    let counts = Tensor::zeros([rows.size(0), width], DType::F32).at(ix![.., &places]).add(counts);
    let weights = call.get::<Vec<f64>>("weights").map_or_else(|| Tensor::scalar(1.0), Tensor::from).cast(DType::F32);
    let measure: fn(Tensor, Tensor) -> Tensor = call.choice(
        "mode",
        &[
            ("TF", |counts: Tensor, _: Tensor| counts),
            ("IDF", |counts, weights| counts.minimum(1) * weights),
            ("TFIDF", |counts, weights| counts * weights),
        ],
    );
    measure(counts, weights).reshape([&x.shape()[..x.rank() - 1], &[width]].concat())
}

/// How often each row holds each of `grams`, with its items `step` apart.
fn occurrences(rows: &Tensor, grams: &Tensor, step: usize) -> Tensor {
    let starts = rows.size(1).saturating_sub((grams.size(1) - 1) * step);
    let matches = grams.unstack(1).into_iter().enumerate().map(|(place, items)| {
        rows.narrow(1, (place * step).min(rows.size(1)), starts).unsqueeze(1).eq(items.unsqueeze(1))
    });
    matches.fold(Tensor::scalar(true), |all, next| all & next).cast(DType::F32).sum(-1)
}
