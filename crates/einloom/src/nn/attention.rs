//! Scaled dot-product attention.

use einloom_core::Shape;

use crate::error::{misuse, require};
use crate::{DType, Tensor, keep};

/// What [`attention`] may look at, and how it scales. By default every query sees every key.
#[derive(Clone, Debug, Default)]
pub struct AttentionOptions {
    mask: Option<Tensor>,
    bias: Option<Tensor>,
    causal: bool,
    scale: Option<f64>,
}

impl AttentionOptions {
    /// The defaults.
    pub fn new() -> AttentionOptions {
        AttentionOptions::default()
    }

    /// Lets a query see a key only where these bools, which broadcast to `(..., queries, keys)`, are true.
    pub fn mask(self, mask: &Tensor) -> AttentionOptions {
        AttentionOptions { mask: Some(mask.clone()), ..self }
    }

    /// Adds these numbers, which broadcast to `(..., queries, keys)`, to the scaled scores.
    pub fn bias(self, bias: &Tensor) -> AttentionOptions {
        AttentionOptions { bias: Some(bias.clone()), ..self }
    }

    /// Lets query `i` see only the keys up to `i`.
    pub fn causal(self) -> AttentionOptions {
        AttentionOptions { causal: true, ..self }
    }

    /// Multiplies the scores by this, rather than by `1 / sqrt(features)`.
    pub fn scale(self, scale: f64) -> AttentionOptions {
        AttentionOptions { scale: Some(scale), ..self }
    }
}

/// For each query, the mean of the values, weighted by the softmax of its products with their keys.
///
/// It takes `(..., queries, features)`, `(..., keys, features)` and `(..., keys, outputs)`, whose leading axes
/// broadcast, and gives `(..., queries, outputs)`. A query that may see no key gives zeros, and passes no gradient.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{AttentionOptions, attention};
///
/// let (ones, values) = (Tensor::ones([2, 1], DType::F32), Tensor::from([2.0f32, 4.0]).unsqueeze(1));
/// let means = attention(&ones, &ones, &values, &AttentionOptions::new().causal());
/// assert_eq!(means.to_vec::<f32>()?, [2.0, 3.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, options: &AttentionOptions) -> Tensor {
    check_shapes([queries, keys, values].map(Tensor::shape), options);
    let [(queries, dtype), (keys, _), (values, _)] = [queries, keys, values].map(Tensor::widened);
    let scale = options.scale.unwrap_or((queries.size(-1).max(1) as f64).sqrt().recip());
    let mut scores = queries.matmul(&keys.t()) * scale;
    if let Some(bias) = &options.bias {
        scores += bias;
    }
    let [never, zero, one] = [f64::NEG_INFINITY, 0.0, 1.0].map(|value| scores.literal(value));
    let causal = options.causal.then(|| Tensor::at_or_below_diagonal(queries.size(-2), keys.size(-2), 0));
    for mask in options.mask.iter().chain(&causal) {
        scores = mask.select(scores, &never);
    }
    // This is softmax, but for a row without a finite score, where that would give NaN.
    let peak = scores.peak(OP, keep(-1));
    let blind = peak.eq(&never);
    let weights = (scores - blind.select(zero, peak)).exp();
    (&weights / blind.select(one, weights.sum(keep(-1)))).matmul(&values).cast(dtype)
}

const OP: &str = "attention";

#[track_caller]
fn check_shapes([queries, keys, values]: [&Shape; 3], options: &AttentionOptions) {
    let given = format_args!("queries of {queries}, keys of {keys} and values of {values}");
    let ([query_batch @ .., rows, features], [key_batch @ .., columns, key_features], [value_batch @ .., count, _]) =
        (&queries[..], &keys[..], &values[..])
    else {
        misuse(OP, format_args!("{given} must each have at least two axes"));
    };
    require!(OP, features == key_features, "{given}: queries and keys must have the same features");
    require!(OP, columns == count, "{given}: there must be a value for each key");
    let batch = Shape::from(query_batch).broadcast(&key_batch.into());
    let Ok(batch) = batch.and_then(|batch| batch.broadcast(&value_batch.into())) else {
        misuse(OP, format_args!("{given}: their leading axes do not broadcast"));
    };
    let scores = Shape::from([&batch[..], &[*rows, *columns]].concat());
    for (name, extra) in [("mask", &options.mask), ("bias", &options.bias)] {
        let Some(extra) = extra else { continue };
        let fits = extra.shape().broadcast(&scores).is_ok_and(|both| both == scores);
        require!(OP, fits, "a {name} of {} does not broadcast to the scores, of {scores}", extra.shape());
        let is_mask = extra.dtype() == DType::Bool;
        require!(
            OP,
            is_mask == (name == "mask"),
            "a mask holds bools and a bias numbers, but the {name} is {}",
            extra.ty()
        );
    }
}
